//! Changes the bytes of the fields that an edit names, and no others.

use std::ops::Range;
use std::sync::LazyLock;

use docket_projections::repo::Edit;
use regex::Regex;

use super::Flaw;
use super::file::{WorkFile, decode};
use super::layout::Role;
use super::yaml::{self, Field, Fields, Node};
use crate::operation::scrub::cleaned;

/// Makes every edit.
pub fn apply(role: Role, bytes: &[u8], edits: &[Edit]) -> Result<Vec<u8>, Flaw> {
    edit_where(role, bytes, edits, |_, _| true)
}

/// Brings the edits into another version of the file, such as the work tree's. A field that has
/// been changed there is left as it is, and so is a version that cannot be read.
pub fn carry(role: Role, bytes: &[u8], edits: &[Edit]) -> Vec<u8> {
    edit_where(role, bytes, edits, |edit, current| current.map(cleaned) == edit.old)
        .unwrap_or_else(|_| bytes.to_vec())
}

fn edit_where(
    role: Role,
    bytes: &[u8],
    edits: &[Edit],
    applies: impl Fn(&Edit, Option<&str>) -> bool,
) -> Result<Vec<u8>, Flaw> {
    let ((text, start), before) = (decode(bytes)?, WorkFile::parse(role, bytes));
    let newline = if text.find('\n').is_some_and(|end| text[..end].ends_with('\r')) { "\r\n" } else { "\n" };
    let records = before
        .records
        .iter()
        .map(|record| (Some((record.id.clone(), record.occurrence)), record.block.clone()));
    let blocks = records.chain((role == Role::Settings).then_some((None, start..text.len())));

    let (mut edited, mut done, mut changed) = (String::with_capacity(text.len() + 64), 0, Vec::new());
    for (index, (record, block)) in blocks.enumerate() {
        let mut fields = text[block.clone()].to_owned();
        for edit in edits.iter().filter(|edit| edit.record == record) {
            let in_file =
                |flaw: Flaw| Flaw { line: text[..block.start].matches('\n').count() + flaw.line, ..flaw };
            let parsed = yaml::parse(&fields).map_err(in_file)?;
            if applies(edit, parsed.text(&edit.field)) {
                fields =
                    set(&fields, &parsed, (&edit.field, edit.new.as_deref()), newline).map_err(in_file)?;
            }
        }
        edited.extend([&text[done..block.start], &fields]);
        done = block.end;
        changed.extend((record.is_some() && fields != text[block]).then_some((index, fields)));
    }
    edited += &text[done..];

    // What is right within a block may still move where Markdown takes the block to end.
    let after = WorkFile::parse(role, edited.as_bytes());
    let meaning = |block: &str| yaml::parse(block).ok().map(|fields| without_lines(&Node::Map(fields)));
    let is_misread = |(index, fields): &(usize, String)| {
        after.records.len() != before.records.len()
            || meaning(&edited[after.records[*index].block.clone()]) != meaning(fields)
    };
    match changed.into_iter().find(is_misread) {
        Some((index, _)) => Err(Flaw::at(
            before.records[index].lines[0],
            "its block would not read back as changed; check its indentation and line endings",
        )),
        None => Ok(edited.into()),
    }
}

/// Sets one field, then reads the result to make sure that nothing else has changed.
fn set(
    text: &str,
    before: &Fields,
    (key, value): (&str, Option<&str>),
    newline: &str,
) -> Result<String, Flaw> {
    let line_starts: Vec<usize> =
        std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
    let start_of = |field: &Field| line_starts.get(field.line - 1).copied().unwrap_or(text.len());
    let indent = before.0.first().map_or("", |first| &text[start_of(first)..]);
    let indent = &indent[..indent.len() - indent.trim_start_matches(' ').len()];
    let cannot = || {
        Flaw::at(
            before.get(key).map_or(1, |it| it.line),
            format!("`{key}` is written in a way that cannot be changed by itself"),
        )
    };

    let edited = match before.0.iter().position(|field| field.key == key) {
        Some(index) => {
            let (start, end) =
                (start_of(&before.0[index]), before.0.get(index + 1).map_or(text.len(), start_of));
            let old =
                value_span(text.get(start..end).ok_or_else(cannot)?, &before.0[index].value, indent.len())
                    .ok_or_else(cannot)?;
            let (old, space) = (
                start + old.start..start + old.end,
                if text[..start + old.start].ends_with(':') { " " } else { "" },
            );
            let quote = text[old.clone()].chars().next();
            // A folded value's first line may end in a comment.
            let header = text[old.clone()].lines().next().filter(|line| line.starts_with(['>', '|']));
            let comment =
                header.and_then(|line| Some(&line[line.find([' ', '\t'])?..])).filter(|it| it.contains('#'));
            [&text[..old.start], space, &written(value, quote), comment.unwrap_or_default(), &text[old.end..]]
                .concat()
        }
        None if text.is_empty() || text.ends_with('\n') => {
            format!("{text}{indent}{key}: {}{newline}", written(value, None))
        }
        None => format!("{text}{newline}{indent}{key}: {}", written(value, None)),
    };

    let after = yaml::parse(&edited).map_err(|_| cannot())?;
    let others = |fields: &Fields| {
        fields
            .0
            .iter()
            .filter(|it| it.key != key)
            .map(|it| (it.key.clone(), without_lines(&it.value)))
            .collect::<Vec<_>>()
    };
    let is_set = after
        .get(key)
        .is_some_and(|field| field.value == value.map_or(Node::Null, |value| Node::Text(value.into())));
    if is_set && others(&after) == others(before) { Ok(edited) } else { Err(cannot()) }
}

fn without_lines(node: &Node) -> Node {
    match node {
        Node::List(items) => Node::List(items.iter().map(without_lines).collect()),
        Node::Map(Fields(fields)) => Node::Map(Fields(
            fields
                .iter()
                .map(|it| Field { key: it.key.clone(), line: 0, value: without_lines(&it.value) })
                .collect(),
        )),
        other => other.clone(),
    }
}

/// Where the value is in the lines of one field, without the comments around it.
fn value_span(field: &str, value: &Node, indent: usize) -> Option<Range<usize>> {
    static QUOTED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?s)^(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')"#).expect("it is valid"));
    static GAP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(?:\s|#[^\n]*)*").expect("it is valid"));
    let after_colon = field.find(':')? + 1;
    let start = after_colon + GAP.find(&field[after_colon..])?.end();
    let rest = &field[start..];
    let len = match value {
        _ if rest.is_empty() => return Some(after_colon..after_colon),
        Node::Text(text)
            if !text.is_empty()
                && rest.starts_with(&**text)
                && QUOTED.find(rest).is_none_or(|it| it.len() <= text.len()) =>
        {
            text.len()
        }
        Node::Null => rest.find(char::is_whitespace).unwrap_or(rest.len()),
        _ if rest.starts_with(['"', '\'']) => QUOTED.find(rest)?.len(),
        // It runs over several lines, up to the comments that belong to the next field.
        _ => {
            let is_ours = |line: &&str| {
                !line.trim().is_empty()
                    && !line.find('#').is_some_and(|at| at <= indent && line[..at].trim().is_empty())
            };
            let last = rest.split_inclusive('\n').rfind(is_ours)?;
            last.as_ptr().addr() - rest.as_ptr().addr() + last.trim_end().len()
        }
    };
    Some(start..start + len)
}

/// A value on one line, in the quotes that the old one had if they will do.
fn written(value: Option<&str>, old_first: Option<char>) -> String {
    static PLAIN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\pL(?:[\pL\pN _./'-]*[\pL\pN.])?$").expect("it is valid"));
    let Some(value) = value else { return "null".into() };
    let needs_escape = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    // Other YAML readers would take these for something other than text.
    let is_keyword =
        ["null", "true", "false", "yes", "no", "on", "off", "y", "n"].contains(&&*value.to_ascii_lowercase());
    match old_first {
        Some('\'') if !value.contains(needs_escape) => format!("'{}'", value.replace('\'', "''")),
        _ if old_first != Some('"')
            && PLAIN.is_match(value)
            && !is_keyword
            && uuid::Uuid::try_parse(value).is_err() =>
        {
            value.into()
        }
        _ => {
            let escaped = value.chars().map(|letter| match letter {
                '"' | '\\' => format!("\\{letter}"),
                '\n' => r"\n".into(),
                _ if needs_escape(letter) => format!("\\u{:04x}", letter as u32),
                _ => letter.into(),
            });
            format!("\"{}\"", escaped.collect::<String>())
        }
    }
}
