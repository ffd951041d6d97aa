//! Content that is too large for the log. Each piece has a content key to itself, and a file named after that key.

use std::sync::Arc;

use docket_log_format::ContentRef;
use docket_log_format::record::commitment;
use docket_projections::{artifacts, index};

use super::content::{Content, ContentKeys};
use super::log::Entry;
use super::{Store, StoreError};

/// Up to this size an artifact's version goes in the log, where it shares a commit's fsync. A file takes two of its own.
pub const MOST_IN_THE_LOG: usize = 32 << 10;

/// Stands in the log where the sealed content would.
pub(super) const IN_A_FILE: &[u8] = &[1];
/// A blob is sealed before its record has a position.
pub(super) const NO_POSITION: u64 = 0;

/// Durable content that no record refers to yet. Dropped like that, it is destroyed.
pub struct Blob {
    store: Arc<Store>,
    pub(super) content: ContentRef,
    pub(super) is_recorded: bool,
}

impl Drop for Blob {
    fn drop(&mut self) {
        if !self.is_recorded {
            // It may be dropped in a turn with the state. What a failure leaves goes at the next start.
            let (store, key) = (self.store.clone(), self.content.key);
            tokio::task::spawn_blocking(move || store.keys.destroy(&[key]));
        }
    }
}

impl Store {
    /// Blocks until it is on the disk.
    pub fn write_blob(self: &Arc<Self>, bytes: &[u8]) -> Result<Blob, StoreError> {
        let id = self.keys.allocate(&self.random)?;
        let key = self.keys.get(id)?.ok_or(StoreError::KeyLost(id))?;
        let (salt, mut sealed) = (self.random.bytes(), Vec::new());
        key.seal(NO_POSITION, (&salt, bytes), &self.random, &mut sealed);
        let blob = Blob {
            store: self.clone(),
            content: ContentRef { key: id, commitment: commitment(&salt, bytes) },
            is_recorded: false,
        };
        self.keys.vault.put_blob(id, &sealed).map(|()| blob)
    }

    /// Destroys the blobs that a crash left erased, or with no record.
    pub(super) fn sweep_blobs(&self) -> Result<(), StoreError> {
        let mut strays = Vec::new();
        for key in self.keys.vault.blob_ids()? {
            let is_live = self.peek(|views| {
                Ok(artifacts::blob(key).get(views)?.is_some() && index::erasure(key).get(views)?.is_none())
            })?;
            strays.extend((!is_live).then_some(key));
        }
        self.keys.destroy(&strays).map(drop)
    }
}

impl Entry {
    /// Whether its content is in a file of its own.
    pub fn has_blob(&self) -> bool {
        self.sealed() == IN_A_FILE
    }

    /// Its content; none if its key or its blob is gone, or if it is a copy that was made after an erasure.
    pub(super) fn open(
        &self,
        content: &ContentRef,
        keys: &ContentKeys,
    ) -> Result<Option<Content>, StoreError> {
        let Some(key) = keys.get(content.key)?.filter(|_| !self.sealed().is_empty()) else { return Ok(None) };
        let opened = if self.has_blob() {
            let Some(sealed) = keys.vault.blob(content.key)? else { return Ok(None) };
            key.open(NO_POSITION, sealed)
        } else {
            key.open(self.position, self.sealed().to_vec())
        };
        opened.map(Some).ok_or_else(|| StoreError::damaged(self.position, "its content does not decrypt"))
    }
}
