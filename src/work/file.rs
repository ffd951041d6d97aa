//! One work file: the records in it, and where their fields are.

use std::collections::HashMap;
use std::ops::Range;

use docket_contracts::repo::WorkKind;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use super::Flaw;
use super::layout::Role;
use super::yaml::{self, Fields};
use crate::operation::canonical::content_hash;
use crate::operation::scrub::cleaned;

pub const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_ID_BYTES: usize = 200;
/// Each may take an id's bytes and a finding, for two bytes of the file.
const MAX_DEPENDENCIES: usize = 10_000;

/// A workplan or a task as it is written, with secrets scrubbed.
pub struct Record {
    pub kind: WorkKind,
    pub id: String,
    /// How many records before it in the file have the same id.
    pub occurrence: u64,
    pub uuid: Option<String>,
    pub title: String,
    pub status: String,
    pub priority: Option<String>,
    pub parent_id: Option<String>,
    pub depends_on: Vec<String>,
    pub blocking_reason: Option<String>,
    /// The lines of its `id`, its `status` and its dependencies.
    pub lines: [usize; 3],
    /// The bytes of its fields.
    pub block: Range<usize>,
}

#[derive(Default)]
pub struct WorkFile {
    pub content_hash: String,
    pub records: Vec<Record>,
    /// Of a file that is all YAML.
    pub settings: Fields,
    /// The first reason that some or all of it cannot be read.
    pub flaw: Option<Flaw>,
    /// The lines of the records that have no id.
    pub without_id: Vec<usize>,
    dependency_count: usize,
}

/// A file's text, and where it starts after any byte order mark.
pub fn decode(bytes: &[u8]) -> Result<(&str, usize), Flaw> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count() + 1;
        Flaw::at(line, "the file is binary, or its text is not UTF-8; save it as UTF-8")
    })?;
    if text.contains('\0') {
        return Err(Flaw::at(1, "the file is binary, or its text is UTF-16; save it as UTF-8"));
    }
    Ok((text, text.len() - text.trim_start_matches('\u{feff}').len()))
}

impl WorkFile {
    pub fn unreadable(why: impl Into<String>) -> Self {
        Self { flaw: Some(Flaw::at(1, why)), ..Self::default() }
    }

    pub fn parse(role: Role, bytes: &[u8]) -> Self {
        let mut file = Self { content_hash: content_hash(bytes), ..Self::default() };
        if let Err(flaw) = decode(bytes).and_then(|(text, start)| file.read(role, text, start)) {
            file.flaw = Some(flaw);
        }
        let mut seen = HashMap::<String, u64>::new();
        for record in &mut file.records {
            let count = seen.entry(record.id.clone()).or_default();
            (record.occurrence, *count) = (*count, *count + 1);
        }
        file
    }

    fn read(&mut self, role: Role, text: &str, start: usize) -> Result<(), Flaw> {
        if role == Role::Settings {
            return yaml::parse(&text[start..]).map(|fields| self.settings = fields);
        }
        let mut lines = Lines { text, offset: 0, line: 1 };
        let Some((block, body)) = front_matter(text, start)? else {
            self.without_id.extend((role == Role::Workplan).then_some(1));
            return Ok(());
        };
        let kind = if role == Role::Workplan { WorkKind::Workplan } else { WorkKind::Task };
        let Some(mut head) = self.record(role, kind, &mut lines, block)? else { return Ok(()) };
        if role != Role::Workplan {
            self.records.push(head);
            return Ok(());
        }

        let (first_heading, blocks) = task_blocks(text, body);
        if head.title.is_empty() {
            head.title = cleaned(first_heading.unwrap_or_default());
        }
        let workplan = head.id.clone();
        let in_full = |id: &mut String| {
            *id = if id.contains('-') { std::mem::take(id) } else { format!("{workplan}-{id}") }
        };
        self.records.push(head);
        for (heading, block) in blocks {
            match self.record(role, WorkKind::Task, &mut lines, block) {
                Ok(Some(mut task)) => {
                    task.depends_on.iter_mut().chain([&mut task.id]).for_each(in_full);
                    let title = heading.map_or(task.title, cleaned);
                    self.records.push(Record { title, parent_id: Some(workplan.clone()), ..task });
                }
                Ok(None) => {}
                Err(flaw) => drop(self.flaw.get_or_insert(flaw)),
            }
        }
        Ok(())
    }

    fn record(
        &mut self,
        role: Role,
        kind: WorkKind,
        lines: &mut Lines,
        block: Range<usize>,
    ) -> Result<Option<Record>, Flaw> {
        let above = lines.at(block.start) - 1;
        let fields = yaml::parse(&lines.text[block.clone()])
            .map_err(|flaw| Flaw { line: above + flaw.line, ..flaw })?;
        let Some(id) = fields.text("id") else {
            self.without_id.push(above);
            return Ok(None);
        };
        let dependencies = if role == Role::Workplan { "depends_on" } else { "dependencies" };
        let lines =
            ["id", "status", dependencies].map(|key| above + fields.get(key).map_or(0, |field| field.line));
        if id.len() > MAX_ID_BYTES || id.contains(char::is_control) {
            return Err(Flaw::at(lines[0], format!("an id is one line of at most {MAX_ID_BYTES} bytes")));
        }
        let depends_on = fields.list(dependencies);
        self.dependency_count += depends_on.len();
        if self.dependency_count > MAX_DEPENDENCIES {
            return Err(Flaw::at(
                lines[2],
                format!("the file is over the limit of {MAX_DEPENDENCIES} dependencies"),
            ));
        }
        let text = |key| fields.text(key).map(cleaned);
        Ok(Some(Record {
            kind,
            id: id.to_owned(),
            occurrence: 0,
            uuid: fields.text(role.uuid_field(kind == WorkKind::Task)).map(str::to_owned),
            title: text("title").unwrap_or_default(),
            status: text("status").unwrap_or_default(),
            priority: text("priority"),
            parent_id: text("parent_task_id"),
            depends_on: depends_on.into_iter().map(cleaned).collect(),
            blocking_reason: text("blocking_reason"),
            lines,
            block,
        }))
    }
}

/// Gives the line of each of a rising series of offsets, in one pass.
struct Lines<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl Lines<'_> {
    fn at(&mut self, offset: usize) -> usize {
        self.line += memchr::memchr_iter(b'\n', &self.text.as_bytes()[self.offset..offset]).count();
        self.offset = offset;
        self.line
    }
}

/// The bytes between the two `---` lines, and where the body starts.
fn front_matter(text: &str, start: usize) -> Result<Option<(Range<usize>, usize)>, Flaw> {
    let lines = text[start..].split_inclusive('\n').scan(start, |end, line| {
        *end += line.len();
        Some((*end - line.len()..*end, line.trim_end()))
    });
    let mut lines = lines.skip_while(|(_, line)| line.is_empty());
    match lines.next() {
        Some((opening, "---")) => {
            let (closing, _) = lines
                .find(|(_, line)| matches!(*line, "---" | "..."))
                .ok_or_else(|| Flaw::at(1, "the front matter has no closing `---`"))?;
            Ok(Some((opening.end..closing.start, closing.end)))
        }
        Some((_, line)) if line.starts_with("---\r") => {
            Err(Flaw::at(1, "its lines end in CR alone; save it with LF or CRLF"))
        }
        _ => Ok(None),
    }
}

type TaskBlock<'a> = (Option<&'a str>, Range<usize>);

/// The body's first heading, and the inside of each `task` block with the heading above it.
fn task_blocks(text: &str, body: usize) -> (Option<&str>, Vec<TaskBlock<'_>>) {
    let (mut first, mut heading, mut in_heading, mut quoted, mut blocks) =
        (None, None, None::<Range<usize>>, 0, Vec::new());
    for (event, range) in Parser::new(&text[body..]).into_offset_iter() {
        let range = body + range.start..body + range.end;
        match event {
            Event::Start(Tag::BlockQuote(_)) => quoted += 1,
            Event::End(TagEnd::BlockQuote(_)) => quoted -= 1,
            _ if quoted > 0 => {}
            Event::Start(Tag::Heading { .. }) => in_heading = Some(0..0),
            Event::End(TagEnd::Heading(_)) => {
                heading = in_heading.take().map(|words| &text[words]);
                first = first.or(heading);
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info)))
                if info.split_whitespace().next().is_some_and(|it| it.eq_ignore_ascii_case("task")) =>
            {
                let fenced = &text[range.clone()];
                let (start, last_line) = (
                    fenced.find('\n').map_or(fenced.len(), |at| at + 1),
                    fenced.trim_end().rfind('\n').map_or(0, |at| at + 1),
                );
                let is_closed =
                    last_line >= start && fenced[last_line..].trim_start().starts_with(&fenced[..3]);
                blocks.push((
                    heading,
                    range.start + start..if is_closed { range.start + last_line } else { range.end },
                ));
            }
            _ => {
                in_heading = in_heading
                    .map(|words| if words.is_empty() { range } else { words.start..words.end.max(range.end) })
            }
        }
    }
    (first, blocks)
}
