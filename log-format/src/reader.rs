//! Reads records quickly, by expecting their members in the order in which they are written. Any other line is
//! left to serde.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Record;
use crate::record::Place;

pub struct Reader<'a, Identity> {
    /// The records of a request have one author, which is parsed once.
    author: Option<Author<'a, Identity>>,
}

struct Author<'a, Identity> {
    text: &'a str,
    actor: &'a RawValue,
    identity: Option<Identity>,
}

impl<Identity> Default for Reader<'_, Identity> {
    fn default() -> Self {
        Self { author: None }
    }
}

impl<'a, Identity: Deserialize<'a> + Clone> Reader<'a, Identity> {
    pub fn read<Data: Deserialize<'a>>(
        &mut self,
        line: &'a [u8],
    ) -> serde_json::Result<Record<'a, Data, Identity>> {
        let line = str::from_utf8(line).map_err(serde::de::Error::custom)?;
        self.as_written(Members(line)).map_or_else(|| serde_json::from_str(line), Ok)
    }

    fn as_written<Data: Deserialize<'a>>(
        &mut self,
        mut left: Members<'a>,
    ) -> Option<Record<'a, Data, Identity>> {
        let Place { position, family, seq, kind, at } = left.place()?;
        let correlation_id = left.text(r#","correlation_id":""#)?.into();
        if self.author.as_ref().and_then(|last| left.skip(last.text)).is_none() {
            let from = left.0;
            let (actor, identity) = (left.value(r#","actor":"#)?, left.value(r#","identity":"#));
            left.skip(r#","data":"#)?;
            self.author = Some(Author { text: &from[..from.len() - left.0.len()], actor, identity });
        }
        let (data, content) = (left.value("")?, left.value(r#","content":"#));
        let Author { actor, identity, .. } = self.author.as_ref().filter(|_| left.0 == "}")?;
        let (identity, erases) = (identity.clone(), Vec::new());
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
}

/// From the start of a line alone.
pub(crate) fn place(line: &[u8]) -> Option<Place<'_>> {
    const ENOUGH: usize = 160;
    Members(str::from_utf8(line.get(..ENOUGH).filter(|_| line.ends_with(b"}"))?).ok()?).place()
}

/// What is left of a line. `before` is always the text that must come next.
struct Members<'a>(&'a str);

impl<'a> Members<'a> {
    fn place(&mut self) -> Option<Place<'a>> {
        Some(Place {
            position: self.number(r#"{"position":"#)?,
            family: self.text(r#","family":""#)?.into(),
            seq: self.number(r#","seq":"#)?,
            kind: self.text(r#","type":""#)?.into(),
            at: self.text(r#","at":""#)?.into(),
        })
    }

    #[inline]
    fn skip(&mut self, before: &str) -> Option<()> {
        self.0.strip_prefix(before).map(|rest| self.0 = rest)
    }

    #[inline]
    fn number(&mut self, before: &str) -> Option<u64> {
        self.skip(before)?;
        let digits;
        (digits, self.0) = self.0.split_at(self.0.bytes().position(|byte| !byte.is_ascii_digit())?);
        digits.parse().ok()
    }

    /// One that has no escape.
    #[inline]
    fn text(&mut self, before: &str) -> Option<&'a str> {
        self.skip(before)?;
        let text;
        (text, self.0) = self.0.split_at(memchr::memchr2(b'"', b'\\', self.0.as_bytes())?);
        self.skip("\"").map(|()| text)
    }

    /// It takes nothing unless it succeeds.
    #[inline]
    fn value<T: Deserialize<'a>>(&mut self, before: &str) -> Option<T> {
        let from = self.0.strip_prefix(before)?;
        let mut values = serde_json::Deserializer::from_str(from).into_iter();
        values.next()?.ok().inspect(|_| self.0 = &from[values.byte_offset()..])
    }
}
