//! The fold: one record in, the views and the head moved on by one.

use docket_contracts::Time;
use docket_contracts::identity::Identity;
use docket_contracts::log::Family;
use docket_log_format::Record;
use serde::{Deserialize, Serialize};

use crate::views::{ViewError, ViewsMut};
use crate::{families, index};

/// The `data` of one type of record, with what it does to the views.
pub trait Event: Serialize {
    const FAMILY: Family;
    const TYPE: &str;

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError>;
}

/// What a projector may know of a record besides its data.
pub struct Stamp<'a> {
    pub position: u64,
    pub at: Time,
    pub identity: Option<&'a Identity>,
    pub content_key: Option<u64>,
    /// Of its line and its sealed content.
    pub bytes: usize,
}

impl Stamp<'_> {
    pub(crate) fn owner(&self) -> Result<&Identity, ViewError> {
        self.identity.ok_or_else(|| ViewError("the record has no identity".into()))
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

    fn advance<Data>(&mut self, record: &Record<Data>, family: Option<Family>, stamp: &Stamp) {
        (self.position, self.at) = (stamp.position, stamp.at);
        self.last_content_key = self.last_content_key.max(stamp.content_key.unwrap_or(0));
        if let Some(family) = family {
            self.seqs[family as usize] = record.seq;
            self.bytes[family as usize] += stamp.bytes as u64;
        }
    }
}

/// Folds in a record that is being written.
pub fn apply<E: Event>(
    record: &Record<&E>,
    stamp: &Stamp,
    head: &mut Head,
    views: &mut dyn ViewsMut,
) -> Result<(), ViewError> {
    head.advance(record, Some(E::FAMILY), stamp);
    index::project(record, stamp, views)?;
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

/// Folds in a record that is read back from the log, and gives the content keys that it erases.
pub fn replay(
    line: &[u8],
    bytes: usize,
    head: &mut Head,
    views: &mut dyn ViewsMut,
) -> Result<Vec<u64>, ReplayError> {
    let record = Record::parse(line)?;
    let family = record.family.parse::<Family>().ok();
    if record.position != head.position + 1 || family.is_some_and(|family| record.seq != head.seq(family) + 1)
    {
        return Err(ReplayError::OutOfOrder);
    }
    let identity: Option<Identity> =
        record.identity.map(|raw| serde_json::from_str(raw.get())).transpose()?;
    let stamp = Stamp {
        position: record.position,
        at: record.at.parse().map_err(|error| ReplayError::Unreadable(format!("at: {error}")))?,
        identity: identity.as_ref(),
        content_key: record.content.map(|content| content.key),
        bytes,
    };
    head.advance(&record, family, &stamp);
    index::project(&record, &stamp, views)?;
    if !families::project(&record, &stamp, views)? {
        head.skipped += 1;
    }
    Ok(record.erases)
}
