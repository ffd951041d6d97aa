//! A block of YAML fields. Every value is text, so a date or a number stays as it is written.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use saphyr_parser::{Event, Parser, ScalarStyle, ScanError};

use super::Flaw;

const MAX_DEPTH: usize = 32;
/// Anchors and aliases may copy this many times the text's own size.
const MAX_EXPANSION: usize = 4;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Node {
    #[default]
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Fields),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub key: String,
    /// Of the key, from 1.
    pub line: usize,
    pub value: Node,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(pub Vec<Field>);

impl Fields {
    pub fn get(&self, key: &str) -> Option<&Field> {
        self.0.iter().find(|field| field.key == key)
    }

    /// None if it is absent, empty or not text.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.value.text()
    }

    /// A list, or one text with commas.
    pub fn list(&self, key: &str) -> Vec<&str> {
        match self.get(key).map(|field| &field.value) {
            Some(Node::List(items)) => items.iter().filter_map(Node::text).collect(),
            Some(Node::Text(text)) => {
                text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        let Self::Text(text) = self else { return None };
        Some(text.trim()).filter(|text| !text.is_empty())
    }

    fn depth(&self) -> usize {
        match self {
            Self::Null | Self::Text(_) => 0,
            Self::List(items) => 1 + items.iter().map(Self::depth).max().unwrap_or(0),
            Self::Map(Fields(fields)) => 1 + fields.iter().map(|it| it.value.depth()).max().unwrap_or(0),
        }
    }

    /// About as many bytes as it takes to write.
    fn size(&self) -> usize {
        2 + match self {
            Self::Null => 0,
            Self::Text(text) => text.len(),
            Self::List(items) => items.iter().map(Self::size).sum(),
            Self::Map(Fields(fields)) => fields.iter().map(|it| it.key.len() + it.value.size()).sum(),
        }
    }
}

pub fn parse(text: &str) -> Result<Fields, Flaw> {
    // The parser takes a NUL for the end of its input.
    if let Some(at) = text.find('\0') {
        return Err(Flaw::at(text[..at].lines().count().max(1), "it has a NUL character"));
    }
    if let Some(before) = text.lines().position(|line| line.starts_with("<<<<<<< ")) {
        return Err(Flaw::at(before + 1, "it has a merge conflict that is not resolved"));
    }
    Reader::new(text, false).document().or_else(|_| Reader::new(&masked(text), true).document())
}

/// Stands for an ASCII character that is meant as text, while the parser would take it for syntax.
const MASK: u32 = 0xF_0000;

/// Masks what strict YAML refuses in a value whose meaning is plain: `@sam`, `Fix: login`, `[WIP] title`, `'Sam's'`.
fn masked(text: &str) -> String {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?mR)^([ \t]*(?:- +)?[\w-]+:[ \t]+|[ \t]*- +)(\S.*?)([ \t]+#.*|[ \t]*)$")
            .expect("it is valid")
    });
    static SYNTAX: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[[:punct:]]|:(?:\s|$)").expect("it is valid"));
    static IN_LIST: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\[,]\s*@").expect("it is valid"));
    let mask = |letter: char| char::from_u32(MASK + letter as u32).expect("it is in a private plane");
    let mask_value = |line: &Captures| {
        let value = &line[2];
        let is_followed_by_text = |close: char| {
            value[1..].contains(close) && !value.ends_with([close, ',', '\\']) && line[3].trim().is_empty()
        };
        let is_plain = match value.as_bytes()[0] {
            b'[' => is_followed_by_text(']'),
            b'{' => is_followed_by_text('}'),
            quote @ (b'"' | b'\'') => {
                is_followed_by_text(quote.into())
                    && value.matches(char::from(quote)).count().is_multiple_of(2)
                    && !value.contains('\\')
                    && !value.contains("''")
            }
            b'|' | b'>' | b'&' | b'!' | b'#' => false,
            _ => true,
        };
        let in_apostrophes = value.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        if let Some(words) = in_apostrophes.filter(|words| words.matches('\'').count() == 1) {
            return format!("{}'{}'{}", &line[1], words.replace('\'', &mask('\'').to_string()), &line[3]);
        }
        let value = match is_plain {
            true => SYNTAX.replace_all(value, |it: &Captures| {
                format!("{}{}", mask(it[0].as_bytes()[0].into()), &it[0][1..])
            }),
            false => IN_LIST.replace_all(value, |it: &Captures| it[0].replace('@', &mask('@').to_string())),
        };
        format!("{}{value}{}", &line[1], &line[3])
    };
    VALUE.replace_all(text, mask_value).into()
}

struct Reader<'a> {
    parser: Parser<'a, saphyr_parser::StrInput<'a>>,
    is_masked: bool,
    anchored: HashMap<usize, Node>,
    left_to_copy: usize,
    line: usize,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, is_masked: bool) -> Self {
        let (parser, left_to_copy) = (Parser::new_from_str(text), MAX_EXPANSION * text.len());
        Self { parser, is_masked, anchored: HashMap::new(), left_to_copy, line: 1 }
    }

    fn next(&mut self) -> Result<Event<'a>, Flaw> {
        let flaw = |error: ScanError| {
            Flaw::at(error.marker().line(), format!("the YAML cannot be read: {}", error.info()))
        };
        let (event, span) = self
            .parser
            .next_event()
            .ok_or_else(|| Flaw::at(self.line, "the YAML ends early"))?
            .map_err(flaw)?;
        self.line = span.start.line();
        Ok(event)
    }

    fn document(mut self) -> Result<Fields, Flaw> {
        let mut root = Node::Null;
        loop {
            match self.next()? {
                Event::StreamEnd => break,
                Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
                event if root == Node::Null => root = self.node(event, MAX_DEPTH)?,
                _ => return Err(Flaw::at(self.line, "a second YAML document starts here")),
            }
        }
        match root {
            Node::Map(fields) => match fields.get("<<") {
                Some(merge) => Err(Flaw::at(merge.line, "`<<` is not followed; write the fields out")),
                None => Ok(fields),
            },
            Node::Null => Ok(Fields::default()),
            _ => Err(Flaw::at(1, "the YAML is not a set of `name: value` fields")),
        }
    }

    fn node(&mut self, event: Event, depth_left: usize) -> Result<Node, Flaw> {
        let anchor = match event {
            Event::Scalar(.., anchor, _)
            | Event::SequenceStart(anchor, ..)
            | Event::MappingStart(anchor, ..) => anchor,
            _ => 0,
        };
        let (is_an_alias, node) = (matches!(event, Event::Alias(_)), self.value(event, depth_left)?);
        if is_an_alias || anchor != 0 {
            let too_much = || format!("its aliases expand past the limit of {MAX_EXPANSION} times its size");
            self.left_to_copy =
                self.left_to_copy.checked_sub(node.size()).ok_or_else(|| Flaw::at(self.line, too_much()))?;
            self.anchored.extend((anchor != 0).then(|| (anchor, node.clone())));
        }
        Ok(node)
    }

    fn value(&mut self, event: Event, depth_left: usize) -> Result<Node, Flaw> {
        let too_deep =
            || Flaw::at(self.line, format!("the YAML is nested deeper than the limit of {MAX_DEPTH}"));
        match event {
            Event::Scalar(text, ScalarStyle::Plain, ..)
                if matches!(&*text, "" | "~" | "null" | "Null" | "NULL") =>
            {
                Ok(Node::Null)
            }
            Event::Scalar(text, ..) => {
                let unmask = |letter: char| {
                    (letter as u32)
                        .checked_sub(MASK)
                        .filter(|code| *code < 128)
                        .map_or(letter, |code| code as u8 as char)
                };
                Ok(Node::Text(if self.is_masked {
                    text.chars().map(unmask).collect()
                } else {
                    text.into_owned()
                }))
            }
            Event::Alias(anchor) => match self.anchored.get(&anchor) {
                Some(node) if node.depth() > depth_left => Err(too_deep()),
                node => node.cloned().ok_or_else(|| Flaw::at(self.line, "an alias is inside its own anchor")),
            },
            _ if depth_left == 0 => Err(too_deep()),
            Event::SequenceStart(..) => self.items(depth_left - 1).map(Node::List),
            _ => self.fields(depth_left - 1).map(Node::Map),
        }
    }

    fn items(&mut self, depth_left: usize) -> Result<Vec<Node>, Flaw> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items),
                event => items.push(self.node(event, depth_left)?),
            }
        }
    }

    fn fields(&mut self, depth_left: usize) -> Result<Fields, Flaw> {
        let (mut fields, mut keys) = (Vec::new(), HashSet::new());
        loop {
            let event = self.next()?;
            if event == Event::MappingEnd {
                return Ok(Fields(fields));
            }
            let (line, key) =
                (self.line, self.node(event, depth_left)?.text().unwrap_or_default().to_owned());
            if !keys.insert(key.clone()) {
                return Err(Flaw::at(line, format!("the field `{key:.60}` is given twice")));
            }
            let event = self.next()?;
            fields.push(Field { key, line, value: self.node(event, depth_left)? });
        }
    }
}
