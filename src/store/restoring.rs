//! A data folder that a restore is filling. It is no store until it is published, and dropped before that it is emptied.

use std::fs;
use std::sync::Arc;

use docket_log_format::VerifierKey;
use docket_log_format::export::StoreFacts;

use super::disk::if_present;
use super::error::AtPath;
use super::log::RedbLog;
use super::manifest::check_readable;
use super::notary::{install_key, new_log_key, read_key};
use super::postgres::Postgres;
use super::{
    Folder, Lock, Manifest, Random, Replica, Store, StoreError, Surroundings, Workers, write_durably,
};

pub struct Restoring {
    folder: Folder,
    facts: StoreFacts,
    segment_bytes: u64,
    _lock: Lock,
}

impl Restoring {
    pub fn begin(
        folder: &Folder,
        facts: StoreFacts,
        segment_bytes: u64,
    ) -> Result<(Self, Replica), StoreError> {
        check_readable(&facts.min_reader_contract_version, folder.path())?;
        let is_free = || {
            Ok::<_, StoreError>(
                !folder.manifest().exists() && (folder.restoring_mark().exists() || folder.is_blank()?),
            )
        };
        let taken = || {
            StoreError::file(
                folder.path(),
                "it is not empty, and a restore overwrites nothing; name a new folder with --data",
            )
        };
        is_free()?.then_some(()).ok_or_else(taken)?;
        folder.create()?;
        let lock = folder.lock()?;
        is_free()?.then_some(()).ok_or_else(taken)?;

        let restoring = Self { folder: folder.clone(), facts, segment_bytes, _lock: lock };
        write_durably(&folder.restoring_mark(), &[])?;
        folder.clear()?;
        Ok((restoring, Replica::after(folder, 0, segment_bytes)?))
    }

    /// Opens the copy of `size` records as a store in a new epoch. It keeps the log key of `backup` if that has it.
    pub fn open(
        &self,
        (copied, size): (Replica, u64),
        epoch: u64,
        backup: Option<&Folder>,
    ) -> Result<(Arc<Store>, Workers), StoreError> {
        // The start destroys the keys that the records erase.
        copied.finish()?;
        let folder = &self.folder;
        RedbLog::new(folder, self.segment_bytes).go_on_at(size + 1)?;
        let own_settings = if_present(fs::read(folder.settings())).at(&folder.settings())?;
        backup.map(|backup| backup.copy_belongings(folder)).transpose()?;
        own_settings.map(|settings| write_durably(&folder.settings(), &settings)).transpose()?;
        if !folder.signing_key().exists() {
            install_key(folder, &new_log_key(&Random::system()))?;
        }
        let key: VerifierKey = read_key(folder, &folder.verifier_key())?;
        // Two restores of one backup have one epoch, and must not sign two histories under one origin.
        let origin = format!("{}/{epoch}-{}", key.name(), hex::encode(rand::random::<[u8; 4]>()));
        let min_reader_contract_version = self.facts.min_reader_contract_version.clone();
        let manifest = Manifest { min_reader_contract_version, ..Manifest::new(origin, epoch) };
        Store::open(folder, manifest, Surroundings::in_folder(folder, self.segment_bytes)?)
    }

    /// Moves the store, which is closed, into a database, and makes the folder a node of it.
    pub fn publish_in(self, database: &Postgres, manifest: &Manifest) -> Result<(), StoreError> {
        let (folder, here) = (&self.folder, Surroundings::in_folder(&self.folder, self.segment_bytes)?);
        database.fill(&*here.log, &*here.vault, (manifest, &read_key(folder, &folder.signing_key())?))?;
        // No erasure would reach a key that stayed here.
        here.vault.destroy(&(1..=here.vault.recover()?).collect::<Vec<_>>())?;
        drop(here);
        folder.disk.clear(&folder.log())?;
        manifest.clone().for_a_node().publish(folder)
    }

    pub fn publish(self, manifest: &Manifest) -> Result<(), StoreError> {
        manifest.publish(&self.folder)
    }
}

impl Drop for Restoring {
    fn drop(&mut self) {
        // If the mark stays, the next restore tries again.
        let folder = &self.folder;
        let remove = |part| if_present(fs::remove_dir(part)).is_ok();
        let parts = [folder.log(), folder.keys(), folder.blobs(), folder.views()];
        if folder.manifest().exists() || folder.clear().is_ok() && parts.into_iter().all(remove) {
            let _ = fs::remove_file(folder.restoring_mark());
        }
    }
}
