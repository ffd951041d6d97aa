//! Content that is too large for the log. Each piece has a content key to itself, and a file named after that key.

use std::fs;
use std::io::Write;
use std::sync::Arc;

use docket_log_format::ContentRef;
use docket_projections::{artifacts, index};

use super::content::{Content, ContentKeys};
use super::error::AtPath;
use super::folder::{create_private_dir, if_present, private_file, sync_parent};
use super::log::Entry;
use super::{Folder, Store, StoreError};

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
            tokio::task::spawn_blocking(move || store.destroy(&[key]));
        }
    }
}

impl Store {
    /// Blocks until it is on the disk.
    pub fn write_blob(self: &Arc<Self>, bytes: &[u8]) -> Result<Blob, StoreError> {
        let id = self.keys.allocate(&mut rand::rng())?;
        let key = self.keys.get(id)?.ok_or(StoreError::KeyLost(id))?;
        let (sealed, commitment) = key.seal(NO_POSITION, bytes, &mut rand::rng());
        let blob =
            Blob { store: self.clone(), content: ContentRef { key: id, commitment }, is_recorded: false };
        write(&self.folder, id, &sealed).map(|()| blob)
    }

    pub(super) fn destroy(&self, keys: &[u64]) -> Result<(), StoreError> {
        destroy(&self.folder, &self.keys, keys)
    }

    /// Destroys the blobs that a crash left erased, or with no record.
    pub(super) fn sweep_blobs(&self) -> Result<(), StoreError> {
        let folder = self.folder.blobs();
        if !folder.exists() {
            return create_private_dir(&folder).and_then(|()| sync_parent(&folder));
        }
        let mut strays = Vec::new();
        for file in fs::read_dir(&folder).at(&folder)? {
            let Ok(key) = file.at(&folder)?.file_name().to_string_lossy().parse() else { continue };
            let is_live = self.peek(|views| {
                Ok(artifacts::blob(key).get(views)?.is_some() && index::erasure(key).get(views)?.is_none())
            })?;
            strays.extend((!is_live).then_some(key));
        }
        self.destroy(&strays)
    }
}

pub(super) fn write(folder: &Folder, key: u64, sealed: &[u8]) -> Result<(), StoreError> {
    let path = folder.blob(key);
    let file = private_file().truncate(true).open(&path);
    file.and_then(|mut file| file.write_all(sealed).and_then(|()| file.sync_data())).at(&path)?;
    sync_parent(&path)
}

/// Destroys content keys, and then the files that they leave unreadable.
pub(super) fn destroy(folder: &Folder, keys: &ContentKeys, ids: &[u64]) -> Result<(), StoreError> {
    keys.destroy(ids)?;
    // Most keys have no file, and one that cannot be removed is tried again at the next start.
    ids.iter().for_each(|id| drop(fs::remove_file(folder.blob(*id))));
    Ok(())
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
        folder: &Folder,
    ) -> Result<Option<Content>, StoreError> {
        let Some(key) = keys.get(content.key)?.filter(|_| !self.sealed().is_empty()) else { return Ok(None) };
        let opened = if self.has_blob() {
            let path = folder.blob(content.key);
            let Some(sealed) = if_present(fs::read(&path)).at(&path)? else { return Ok(None) };
            key.open(NO_POSITION, sealed)
        } else {
            key.open(self.position, self.sealed().to_vec())
        };
        opened.map(Some).ok_or_else(|| StoreError::damaged(self.position, "its content does not decrypt"))
    }
}
