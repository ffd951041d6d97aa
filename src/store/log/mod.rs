//! The port that the log sits behind, and its redb implementation. `../postgres/` has the other.

mod packed;
pub(super) mod row;
mod segment;
mod segments;

use async_trait::async_trait;
use bytes::Bytes;
use docket_log_format::{Hash, Record};
use serde::Deserialize;

pub(super) use packed::PackedSegment;
pub use segments::RedbLog;

use super::StoreError;

/// A stored record: its exact line, and its content, encrypted, if it has any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub position: u64,
    bytes: Bytes,
    line_len: usize,
}

impl Entry {
    pub fn new(position: u64, mut line: Vec<u8>, sealed: &[u8]) -> Self {
        let line_len = line.len();
        line.extend_from_slice(sealed);
        Self::of(position, line.into(), line_len)
    }

    /// From a line and its sealed content, end to end.
    pub(super) fn of(position: u64, bytes: Bytes, line_len: usize) -> Self {
        Self { position, bytes, line_len }
    }

    pub fn line(&self) -> &[u8] {
        &self.bytes[..self.line_len]
    }

    pub fn sealed(&self) -> &[u8] {
        &self.bytes[self.line_len..]
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn record(&self) -> Result<Record<'_>, StoreError> {
        Record::parse(self.line()).map_err(|error| StoreError::damaged(self.position, error))
    }

    /// Gives a part of the record its type.
    pub fn parse<'a, T: Deserialize<'a>>(&self, part: &'a str) -> Result<T, StoreError> {
        serde_json::from_str(part).map_err(|error| StoreError::damaged(self.position, error))
    }
}

/// A record to append, and the name of its family.
pub type Filed<'a> = (&'a str, Entry);

pub struct Batch<'a> {
    pub records: &'a [Filed<'a>],
    /// The tree's root before them and after them. A log that is shared holds its writers to these.
    pub roots: [Hash; 2],
    /// The content keys that they erase. A log that can destroys them in the same transaction.
    pub erases: &'a [u64],
}

#[async_trait]
pub trait Log: Send + Sync {
    /// Opens the log, or opens it afresh after a failure, and gives its last position.
    async fn recover(&self) -> Result<u64, StoreError>;

    /// Appends the next positions, all or none, and returns once they are durable. After an error
    /// they may be durable or not, and only `recover` can tell.
    async fn append(&self, batch: Batch<'_>) -> Result<(), StoreError>;

    /// The records at `positions`, in that order, stopping after the one that reaches `budget`
    /// bytes. `family` is theirs, if it is known. One that is not there whole is damage.
    async fn read(
        &self,
        family: Option<&str>,
        positions: &[u64],
        budget: usize,
    ) -> Result<Vec<Entry>, StoreError>;

    /// Makes some of the log smaller, and says whether there may be more to do.
    async fn pack(&self) -> Result<bool, StoreError>;

    /// Lets go of the log cleanly, so that the next `recover` has nothing to repair.
    async fn close(&self);
}
