//! The envelope that every record has, whatever its family.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Hash, Reader};

pub const SALT_LEN: usize = 32;

/// One line of the log. Its data and its identity are raw JSON, unless they are given types.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record<'a, Data = &'a RawValue, Identity = &'a RawValue> {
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
    pub actor: &'a RawValue,
    /// Whose record this is, where it has an owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    pub data: Data,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<ContentRef>,
    /// The content keys that this record destroys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub erases: Vec<u64>,
}

impl<'a> Record<'a> {
    pub fn parse(line: &'a [u8]) -> serde_json::Result<Self> {
        Reader::default().read(line)
    }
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
        match crate::reader::place(line) {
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
