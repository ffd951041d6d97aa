//! The fold: one record in, the views and the head moved on by one.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use docket_contracts::Time;
use docket_contracts::identity::Identity;
use docket_contracts::log::Family;
use docket_log_format::record::Place;
use docket_log_format::{Reader, Record};
use serde::{Deserialize, Serialize};

use crate::views::{ViewError, ViewsMut};
use crate::{families, index};

/// The `data` of one type of record, with what it does to the views.
pub trait Event: Serialize {
    const FAMILY: Family;
    const TYPE: &str;

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError>;

    /// Whether projecting the next, under a stamp that spans both, does all that projecting each would.
    fn is_covered_by(&self, _next: &Self) -> bool {
        false
    }
}

/// What a projector may know of a record besides its data.
pub struct Stamp<'a> {
    pub position: u64,
    /// How many of the records just before this one it covers.
    pub covered: u64,
    pub at: Time,
    pub identity: Option<&'a Identity>,
    pub content_key: Option<u64>,
    /// Of the lines and the sealed content.
    pub bytes: usize,
}

impl Stamp<'_> {
    pub(crate) fn positions(&self) -> Range<u64> {
        self.position - self.covered..self.position + 1
    }

    pub(crate) fn owner(&self) -> Result<&Identity, ViewError> {
        self.identity.ok_or_else(|| ViewError::Unusable("the record has no identity".into()))
    }
}

/// Where the log has got to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub position: u64,
    pub at: Time,
    /// The last `seq` of each family that this version knows.
    seqs: [u64; Family::ALL.len()],
    bytes: [u64; Family::ALL.len()],
    /// The highest id of a content key that a record uses.
    pub last_content_key: u64,
    /// How many records had a type that this version does not know.
    pub skipped: u64,
}

impl Head {
    pub fn seq(&self, family: Family) -> u64 {
        self.seqs[family as usize]
    }

    pub fn bytes(&self, family: Family) -> u64 {
        self.bytes[family as usize]
    }

    pub fn all_bytes(&self) -> u64 {
        self.bytes.iter().sum()
    }

    fn advance(&mut self, family: Option<Family>, seq: u64, stamp: &Stamp) {
        (self.position, self.at) = (stamp.position, stamp.at);
        self.last_content_key = self.last_content_key.max(stamp.content_key.unwrap_or(0));
        if let Some(family) = family {
            self.seqs[family as usize] = seq;
            self.bytes[family as usize] += stamp.bytes as u64;
        }
    }
}

/// Folds in a record that is being written, with those that it covers.
pub fn apply<E: Event>(
    record: &Record<&E>,
    stamp: &Stamp,
    head: &mut Head,
    views: &mut dyn ViewsMut,
) -> Result<(), ViewError> {
    head.advance(Some(E::FAMILY), record.seq, stamp);
    index::project((&record.family, &record.correlation_id), &record.erases, stamp, views)?;
    record.data.project(stamp, views)
}

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("it cannot be read: {0}")]
    Unreadable(String),
    #[error("it does not follow the record before it")]
    OutOfOrder,
    #[error(transparent)]
    View(#[from] ViewError),
}

impl From<serde_json::Error> for ReplayError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

/// What is left to do for a record that has been parsed: it folds it in, and gives the content keys that it erases.
pub type Step<'a> = Box<dyn FnOnce(&mut Head, &mut dyn ViewsMut) -> Result<Vec<u64>, ReplayError> + 'a>;

/// Does the part of replaying that needs no views, and so can be done ahead.
#[derive(Default)]
pub struct Parser<'a> {
    reader: Reader<'a, Rc<Identity>>,
    /// Many records share a millisecond.
    last_time: Option<(Cow<'a, str>, Time)>,
}

impl<'a> Parser<'a> {
    /// `bytes` is the size of the line with its sealed content.
    pub fn parse(&mut self, line: &'a [u8], bytes: usize) -> Result<Step<'a>, ReplayError> {
        families::parse(self, &Place::parse(line)?.kind, line, bytes)
    }
}

pub(crate) type Project<Data> = fn(&Data, &Stamp, &mut dyn ViewsMut) -> Result<(), ViewError>;

/// There is no `project` for a type that this version does not know.
pub(crate) fn parse_as<'a, Data: Deserialize<'a> + 'a>(
    Parser { reader, last_time }: &mut Parser<'a>,
    line: &'a [u8],
    bytes: usize,
    project: Option<Project<Data>>,
) -> Result<Step<'a>, ReplayError> {
    let record = reader.read::<Data>(line)?;
    let family = record.family.parse::<Family>().ok();
    let at = match last_time {
        Some((text, time)) if *text == record.at => *time,
        _ => {
            let time = record.at.parse().map_err(|error| ReplayError::Unreadable(format!("at: {error}")))?;
            last_time.insert((record.at.clone(), time)).1
        }
    };
    Ok(Box::new(move |head, views| {
        let Record { position, seq, identity, content, .. } = &record;
        if *position != head.position + 1 || family.is_some_and(|family| *seq != head.seq(family) + 1) {
            return Err(ReplayError::OutOfOrder);
        }
        let content_key = content.map(|content| content.key);
        let stamp =
            Stamp { position: *position, covered: 0, at, identity: identity.as_deref(), content_key, bytes };
        head.advance(family, *seq, &stamp);
        index::project((&record.family, &record.correlation_id), &record.erases, &stamp, views)?;
        match project {
            Some(project) => project(&record.data, &stamp, views)?,
            None => head.skipped += 1,
        }
        Ok(record.erases)
    }))
}
