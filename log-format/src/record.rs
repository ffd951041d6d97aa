//! The envelope that every record has, whatever its family.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::{Hash, reader};

pub const SALT_LEN: usize = 32;

/// JSON as it stands in a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw<'a>(pub &'a str);

impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|json| Self(json.get()))
    }
}

impl<'a> Raw<'a> {
    pub fn get(self) -> &'a str {
        self.0
    }
}

/// One line of the log. Its data and its identity are raw JSON, unless they are given types.
#[derive(Debug, PartialEq, Deserialize)]
pub struct Record<'a, Data = Raw<'a>, Identity = Raw<'a>> {
    pub position: u64,
    #[serde(borrow)]
    pub family: Cow<'a, str>,
    pub seq: u64,
    #[serde(borrow, rename = "type")]
    pub kind: Cow<'a, str>,
    #[serde(borrow)]
    pub at: Cow<'a, str>,
    #[serde(borrow)]
    pub correlation_id: Cow<'a, str>,
    #[serde(borrow)]
    pub actor: Raw<'a>,
    /// Whose record this is, where it has an owner.
    pub identity: Option<Identity>,
    pub data: Data,
    pub content: Option<ContentRef>,
    /// The content keys that this record destroys.
    #[serde(default)]
    pub erases: Vec<u64>,
}

impl<'a> Record<'a> {
    pub fn parse(line: &'a [u8]) -> serde_json::Result<Self> {
        reader::raw(line)
    }
}

impl<Data: Serialize> Record<'_, Data> {
    /// Appends its line, with the members in the order that a reader is quickest at.
    pub fn write(&self, out: &mut Vec<u8>) {
        fn member(before: &str, value: &impl Serialize, out: &mut Vec<u8>) {
            out.extend_from_slice(before.as_bytes());
            serde_json::to_writer(out, value).expect("a record has only string keys");
        }
        let text = |before: &str, text: &str, out: &mut Vec<u8>| {
            out.extend_from_slice(before.as_bytes());
            write_string(text, out);
        };
        member(r#"{"position":"#, &self.position, out);
        text(r#","family":"#, &self.family, out);
        member(r#","seq":"#, &self.seq, out);
        text(r#","type":"#, &self.kind, out);
        text(r#","at":"#, &self.at, out);
        text(r#","correlation_id":"#, &self.correlation_id, out);
        let identity = self.identity.map_or(["", ""], |it| [r#","identity":"#, it.0]);
        [[r#","actor":"#, self.actor.0], identity]
            .as_flattened()
            .iter()
            .for_each(|it| out.extend_from_slice(it.as_bytes()));
        member(r#","data":"#, &self.data, out);
        if let Some(ContentRef { key, commitment }) = &self.content {
            member(r#","content":{"key":"#, key, out);
            out.extend_from_slice(br#","commitment":""#);
            out.extend_from_slice(&commitment.base64());
            out.extend_from_slice(br#""}"#);
        }
        if !self.erases.is_empty() {
            member(r#","erases":"#, &self.erases, out);
        }
        out.push(b'}');
    }
}

/// Appends a text as JSON.
#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    // With no early way out, this is vectorised.
    if text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        return serde_json::to_writer(out, text).expect("a vector takes any write");
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// The members that give a record its place.
#[derive(Debug)]
pub struct Place<'a> {
    pub position: u64,
    pub family: Cow<'a, str>,
    pub seq: u64,
    pub kind: Cow<'a, str>,
    pub at: Cow<'a, str>,
}

impl<'a> Place<'a> {
    /// They come first in a line, so this spares parsing the rest.
    pub fn parse(line: &'a [u8]) -> serde_json::Result<Self> {
        match reader::place(line) {
            Some(place) => Ok(place),
            None => Record::parse(line).map(|Record { position, family, seq, kind, at, .. }| Self {
                position,
                family,
                seq,
                kind,
                at,
            }),
        }
    }
}

/// What a record says of the content stored beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContentRef {
    /// The id of the key that the content is encrypted under.
    pub key: u64,
    pub commitment: Hash,
}

/// Binds a record to its content. Without the salt, which dies with the key, it reveals nothing.
pub fn commitment(salt: &[u8; SALT_LEN], content: &[u8]) -> Hash {
    Hash::of(&[salt, content])
}
