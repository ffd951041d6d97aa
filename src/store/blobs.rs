//! Content that is too large for the log. Each piece has a content key to itself, and a file named after that key.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::sync::Arc;

use docket_log_format::ContentRef;
use docket_projections::{artifacts, index};

use super::error::AtPath;
use super::folder::{create_private_dir, private_file, sync_parent};
use super::log::Entry;
use super::{Store, StoreError};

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
        let path = self.blob_path(id);
        let file = private_file().open(&path);
        file.and_then(|mut file| file.write_all(&sealed).and_then(|()| file.sync_data())).at(&path)?;
        sync_parent(&path).map(|()| blob)
    }

    /// None if there is no such file.
    pub(super) fn read_blob(&self, key: u64) -> Result<Option<Vec<u8>>, StoreError> {
        let path = self.blob_path(key);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).at(&path),
        }
    }

    /// Destroys content keys, and then the files that they leave unreadable.
    pub(super) fn destroy(&self, keys: &[u64]) -> Result<(), StoreError> {
        self.keys.destroy(keys)?;
        // Most keys have no file, and one that cannot be removed is tried again at the next start.
        keys.iter().for_each(|key| drop(fs::remove_file(self.blob_path(*key))));
        Ok(())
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

    fn blob_path(&self, key: u64) -> PathBuf {
        self.folder.blobs().join(key.to_string())
    }
}

impl Entry {
    /// Whether its content is in a file of its own.
    pub fn has_blob(&self) -> bool {
        self.sealed() == IN_A_FILE
    }
}
