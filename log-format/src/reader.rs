//! Reads records quickly, by expecting their members in the order in which they are written. Any other line is
//! left to serde.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use serde::Deserialize;
use simdutf8::basic::from_utf8;

use crate::record::{Place, Raw};
use crate::{ContentRef, Record};

pub(crate) fn raw(line: &[u8]) -> serde_json::Result<Record<'_>> {
    let line = from_utf8(line).map_err(serde::de::Error::custom)?;
    Members(line).record(Some, Members::raw).map_or_else(|| serde_json::from_str(line), Ok)
}

/// Gives records their types.
pub struct Reader<'a, Identity> {
    /// Many records have one identity, which is parsed once.
    known: HashMap<&'a str, Identity>,
}

impl<Identity> Default for Reader<'_, Identity> {
    fn default() -> Self {
        Self { known: HashMap::default() }
    }
}

impl<'a, Identity: Deserialize<'a> + Clone> Reader<'a, Identity> {
    pub fn read<Data: Deserialize<'a>>(
        &mut self,
        line: &'a [u8],
    ) -> serde_json::Result<Record<'a, Data, Identity>> {
        let line = from_utf8(line).map_err(serde::de::Error::custom)?;
        Members(line)
            .record(|raw| self.identity(raw), Members::value)
            .map_or_else(|| serde_json::from_str(line), Ok)
    }

    fn identity(&mut self, raw: Raw<'a>) -> Option<Identity> {
        match self.known.entry(raw.0) {
            Entry::Occupied(known) => Some(known.get().clone()),
            Entry::Vacant(new) => Some(new.insert(serde_json::from_str(raw.0).ok()?).clone()),
        }
    }
}

/// From the start of a line alone.
pub(crate) fn place(line: &[u8]) -> Option<Place<'_>> {
    const ENOUGH: usize = 160;
    Members(from_utf8(line.get(..ENOUGH).filter(|_| line.ends_with(b"}"))?).ok()?).place()
}

/// What is left of a line. `before` is always the text that must come next.
struct Members<'a>(&'a str);

impl<'a> Members<'a> {
    fn record<Data, Identity>(
        mut self,
        identity: impl FnOnce(Raw<'a>) -> Option<Identity>,
        data: impl FnOnce(&mut Self) -> Option<Data>,
    ) -> Option<Record<'a, Data, Identity>> {
        let Place { position, family, seq, kind, at } = self.place()?;
        let correlation_id = self.text(r#","correlation_id":""#)?.into();
        let actor = self.skip(r#","actor":"#).and_then(|()| self.raw())?;
        let identity = match self.skip(r#","identity":"#) {
            Some(()) => Some(identity(self.raw().filter(|raw| raw.0 != "null")?)?),
            None => None,
        };
        let data = self.skip(r#","data":"#).and_then(|()| data(&mut self))?;
        let content = if self.0 == "}" { None } else { Some(self.content()?) };
        let erases = Vec::new();
        Some(Record {
            position,
            family,
            seq,
            kind,
            at,
            correlation_id,
            actor,
            identity,
            data,
            content,
            erases,
        })
    }

    fn content(&mut self) -> Option<ContentRef> {
        let (key, commitment) = (self.number(r#","content":{"key":"#)?, self.text(r#","commitment":""#)?);
        (self.0 == "}}").then_some(ContentRef { key, commitment: commitment.parse().ok()? })
    }

    fn place(&mut self) -> Option<Place<'a>> {
        Some(Place {
            position: self.number(r#"{"position":"#)?,
            family: self.text(r#","family":""#)?.into(),
            seq: self.number(r#","seq":"#)?,
            kind: self.text(r#","type":""#)?.into(),
            at: self.text(r#","at":""#)?.into(),
        })
    }

    #[inline(always)]
    fn skip(&mut self, before: &str) -> Option<()> {
        self.0.strip_prefix(before).map(|rest| self.0 = rest)
    }

    #[inline(always)]
    fn number(&mut self, before: &str) -> Option<u64> {
        self.skip(before)?;
        let digits;
        (digits, self.0) = self.0.split_at(self.0.bytes().position(|byte| !byte.is_ascii_digit())?);
        digits.parse().ok()
    }

    /// One that has no escape.
    #[inline(always)]
    fn text(&mut self, before: &str) -> Option<&'a str> {
        self.skip(before)?;
        let text;
        (text, self.0) = self.0.split_at(memchr::memchr2(b'"', b'\\', self.0.as_bytes())?);
        self.skip("\"").map(|()| text)
    }

    /// An object with no other in it is cut at its first brace. If that was in a string, what must follow does not.
    fn raw(&mut self) -> Option<Raw<'a>> {
        let inside = self.0.strip_prefix('{').unwrap_or_default().as_bytes();
        match memchr::memchr2(b'{', b'}', inside).filter(|at| inside[*at] == b'}') {
            Some(at) => {
                let flat;
                (flat, self.0) = self.0.split_at(at + 2);
                Some(Raw(flat))
            }
            None => self.value(),
        }
    }

    fn value<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_str(self.0).into_iter();
        values.next()?.ok().inspect(|_| self.0 = &self.0[values.byte_offset()..])
    }
}
