//! The port that content keys and blobs sit behind, and the files that serve it.
//!
//! Keys live outside redb because redb does not wipe the pages that it frees.

use std::io::ErrorKind::UnexpectedEof;
use std::path::PathBuf;

use super::disk::{DiskError, DiskFile, Opening};
use super::error::AtPath;
use super::{Folder, StoreError};

/// A slot divides a disk sector, so overwriting one cannot tear another.
pub const SLOT_LEN: usize = 64;
pub type Slot = [u8; SLOT_LEN];
/// The slot of a key that is destroyed, or was never made.
pub const BLANK: Slot = [0; SLOT_LEN];

/// Slots are numbered from 1. A blob has the number of its key.
pub trait Vault: Send + Sync {
    /// Makes durable all that can be read, whatever has failed before, and gives the last slot's number.
    fn recover(&self) -> Result<u64, StoreError>;

    fn slot(&self, id: u64) -> Result<Slot, StoreError>;

    /// For slots that are new, or the same again. They are durable after the next `sync`.
    fn put_slots(&self, first: u64, slots: &[Slot]) -> Result<(), StoreError>;

    fn sync(&self) -> Result<(), StoreError>;

    /// Blanks the slots durably and removes their blobs. Says whether any key was still there.
    fn destroy(&self, ids: &[u64]) -> Result<bool, StoreError>;

    /// Returns once it is durable.
    fn put_blob(&self, id: u64, sealed: &[u8]) -> Result<(), StoreError>;

    fn blob(&self, id: u64) -> Result<Option<Vec<u8>>, StoreError>;

    fn blob_ids(&self) -> Result<Vec<u64>, StoreError>;
}

/// One file of slots, which are overwritten in place, and a file for each blob.
pub struct FolderVault {
    folder: Folder,
    slots: Box<dyn DiskFile>,
    path: PathBuf,
}

impl FolderVault {
    pub fn open(folder: &Folder, opening: Opening) -> Result<Self, StoreError> {
        let path = folder.content_keys();
        Ok(Self { folder: folder.clone(), slots: folder.disk.open(&path, opening).at(&path)?, path })
    }
}

impl Vault for FolderVault {
    fn recover(&self) -> Result<u64, StoreError> {
        let (disk, blobs) = (&self.folder.disk, self.folder.blobs());
        // An empty folder does not survive every way of copying a store.
        disk.make_folder(&blobs).at(&blobs).and_then(|()| disk.sync_parent(&blobs))?;
        self.sync().and_then(|()| disk.forget_cached(&self.path).at(&self.path))?;
        Ok(self.slots.len().at(&self.path)?.div_ceil(SLOT_LEN as u64))
    }

    fn slot(&self, id: u64) -> Result<Slot, StoreError> {
        let mut slot = BLANK;
        match self.slots.read(offset(id), &mut slot) {
            Err(DiskError::Io(error)) if error.kind() == UnexpectedEof => Ok(BLANK),
            read => read.map(|()| slot).at(&self.path),
        }
    }

    fn put_slots(&self, first: u64, slots: &[Slot]) -> Result<(), StoreError> {
        self.slots.write(offset(first), slots.as_flattened()).at(&self.path)
    }

    fn sync(&self) -> Result<(), StoreError> {
        // Or else a key that is still on the disk would read as destroyed.
        self.slots
            .sync_data()
            .inspect_err(|_| drop(self.folder.disk.forget_cached(&self.path)))
            .at(&self.path)
    }

    fn destroy(&self, ids: &[u64]) -> Result<bool, StoreError> {
        let mut was_there = false;
        for id in ids {
            if self.slot(*id)? != BLANK {
                self.put_slots(*id, &[BLANK])?;
                was_there = true;
            }
        }
        self.sync()?;
        // Most keys have no file, and one that cannot be removed is tried again at the next start.
        ids.iter().for_each(|id| drop(self.folder.disk.remove_file(&self.folder.blob(*id))));
        Ok(was_there)
    }

    fn put_blob(&self, id: u64, sealed: &[u8]) -> Result<(), StoreError> {
        let (disk, path) = (&self.folder.disk, self.folder.blob(id));
        disk.write_synced(&path, sealed).and_then(|()| disk.sync_parent(&path))
    }

    fn blob(&self, id: u64) -> Result<Option<Vec<u8>>, StoreError> {
        self.folder.disk.read(&self.folder.blob(id))
    }

    fn blob_ids(&self) -> Result<Vec<u64>, StoreError> {
        let names = self.folder.disk.list(&self.folder.blobs()).at(&self.folder.blobs())?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }
}

fn offset(id: u64) -> u64 {
    id.saturating_sub(1).saturating_mul(SLOT_LEN as u64)
}
