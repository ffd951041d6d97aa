//! The data folder: where each file is, and who holds it.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::StoreError;
use super::disk::{Disk, RealDisk, if_present, private_file};
use super::error::AtPath;

/// The names of the keys that the first start makes.
pub const FIRST_KEYS: [&str; 3] = ["operator", "router", "worker"];

#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    /// Its store is on this. The lock and the settings are always on the real one.
    pub disk: Arc<dyn Disk>,
}

impl Folder {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), disk: Arc::new(RealDisk) }
    }

    /// Whether a path is a store's or a backup's folder, or is inside one.
    pub fn is_around(path: &Path) -> bool {
        path.ancestors().map(Self::new).any(|it| it.content_keys().exists() && it.log().exists())
    }

    /// Whether a path is in one of the folders that a store or a backup keeps to itself.
    pub fn has_no_room_for(path: &Path) -> bool {
        let is_in_a_part = |it: &Self| {
            [it.log(), it.keys(), it.blobs(), it.views()].iter().any(|part| path.starts_with(part))
        };
        path.ancestors().map(Self::new).any(|it| it.content_keys().exists() && is_in_a_part(&it))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn settings(&self) -> PathBuf {
        self.path.join("docket.toml")
    }

    pub fn manifest(&self) -> PathBuf {
        self.path.join("manifest.json")
    }

    pub fn log(&self) -> PathBuf {
        self.path.join("log")
    }

    pub fn keys(&self) -> PathBuf {
        self.path.join("keys")
    }

    pub fn blobs(&self) -> PathBuf {
        self.path.join("blobs")
    }

    pub fn views(&self) -> PathBuf {
        self.path.join("views")
    }

    /// The file of one of the [`FIRST_KEYS`].
    pub fn bearer_key(&self, name: &str) -> PathBuf {
        self.keys().join(format!("{name}.key"))
    }

    pub fn blob(&self, key: u64) -> PathBuf {
        self.blobs().join(key.to_string())
    }

    pub fn verifier_key(&self) -> PathBuf {
        self.keys().join("log.pub")
    }

    pub(super) fn signing_key(&self) -> PathBuf {
        self.keys().join("log.key")
    }

    pub(super) fn content_keys(&self) -> PathBuf {
        self.keys().join("content.bin")
    }

    /// Kept outside `log/`, so that it notices if that folder is swapped for an older copy.
    pub(super) fn checkpoint(&self) -> PathBuf {
        self.path.join("checkpoint")
    }

    pub(super) fn acknowledged(&self) -> PathBuf {
        self.path.join("acknowledged")
    }

    /// The secret of an operator's key that whoever holds the store is asked to add.
    pub fn recovery_key(&self) -> PathBuf {
        self.keys().join("operator.new")
    }

    pub(super) fn backup_mark(&self) -> PathBuf {
        self.path.join("backup.json")
    }

    pub(super) fn restoring_mark(&self) -> PathBuf {
        self.path.join("restoring")
    }

    /// Copies what a store has besides its log and its content, as far as this folder has it.
    pub(super) fn copy_belongings(&self, to: &Self) -> Result<(), StoreError> {
        let belongings = |it: &Self| {
            let bearer_keys = FIRST_KEYS.map(|name| it.bearer_key(name));
            [it.settings(), it.signing_key(), it.verifier_key()].into_iter().chain(bearer_keys)
        };
        // A node's settings name its database, and may have the password.
        let is_a_node = super::Manifest::read(self).is_ok_and(|it| it.is_some_and(|it| it.node.is_some()));
        for (from, copy) in belongings(self).zip(belongings(to)).skip(is_a_node.into()) {
            self.disk.read(&from)?.map(|bytes| to.disk.write_durably(&copy, &bytes)).transpose()?;
        }
        Ok(())
    }

    /// Whether it has nothing in it that anyone could miss.
    pub(super) fn is_blank(&self) -> Result<bool, StoreError> {
        let names = if_present(fs::read_dir(&self.path)).at(&self.path)?.into_iter().flatten().flatten();
        let harmless = ["docket.toml", "lost+found", ".gitignore", "lock"];
        Ok(names.map(|entry| entry.file_name()).all(|name| harmless.iter().any(|it| name == *it)))
    }

    /// Removes its store, if it has one, and leaves the empty folders for another.
    pub(super) fn clear(&self) -> Result<(), StoreError> {
        [self.checkpoint(), self.acknowledged()].iter().try_for_each(|witness| self.disk.discard(witness))?;
        [self.log(), self.keys(), self.blobs(), self.views()]
            .iter()
            .try_for_each(|part| self.disk.clear(part))?;
        self.disk.sync_folder(&self.path).at(&self.path)
    }

    fn lock_file(&self) -> PathBuf {
        self.path.join("lock")
    }

    /// Makes the folder if need be. One that holds other people's files keeps its mode.
    pub fn create(&self) -> Result<(), StoreError> {
        RealDisk.make_folder(&self.path).at(&self.path)?;
        if self.is_blank()? {
            fs::set_permissions(&self.path, Permissions::from_mode(0o700)).at(&self.path)?;
            // It may be made inside a checkout, where `git add` must not pick up its keys.
            let ignore = self.path.join(".gitignore");
            if !ignore.exists() {
                private_file().open(&ignore).and_then(|mut file| file.write_all(b"*\n")).at(&ignore)?;
            }
        }
        Ok(())
    }

    /// Files that another user writes here, as root can, would keep the store's own from starting.
    pub fn check_owner(&self) -> Result<(), StoreError> {
        match self.manifest().metadata().or_else(|_| self.backup_mark().metadata()).map(|file| file.uid()) {
            Ok(owner) if owner != rustix::process::geteuid().as_raw() => Err(StoreError::file(
                &self.path,
                format!("it is another user's; run this as them, as with `sudo -u '#{owner}'`"),
            )),
            _ => Ok(()),
        }
    }

    /// Takes the folder for this process, until the lock is dropped or the process ends.
    pub fn lock(&self) -> Result<Lock, StoreError> {
        let path = self.lock_file();
        (!path.exists()).then(|| self.check_owner()).transpose()?;
        let file = private_file().open(&path).at(&path)?;
        match file.try_lock() {
            Ok(()) => {
                self.check_owner().and_then(|()| file.set_len(0).at(&path)).map(|()| Lock { file, path })
            }
            Err(TryLockError::Error(error)) => Err(StoreError::file(&path, error)),
            Err(TryLockError::WouldBlock) => Err(StoreError::InUse {
                folder: self.path.clone(),
                holder: self
                    .server_url()
                    .map_or("another docket process".into(), |url| format!("the server at {url}")),
            }),
        }
    }

    /// Where the server listens, if one holds the folder.
    pub fn running_server(&self) -> Option<String> {
        let held = File::open(self.lock_file()).ok()?.try_lock_shared();
        self.server_url().filter(|_| matches!(held, Err(TryLockError::WouldBlock)))
    }

    /// Where the server that last held the folder listened. Only good while the lock is taken.
    pub fn server_url(&self) -> Option<String> {
        Some(fs::read_to_string(self.lock_file()).ok()?.strip_suffix('\n')?.to_owned())
    }
}

pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Tells other commands where to find this server.
    pub fn advertise(&self, url: &str) -> Result<(), StoreError> {
        (&self.file).write_all(format!("{url}\n").as_bytes()).at(&self.path)
    }

    /// Tells them that it no longer listens, so that they wait for the folder.
    pub fn withdraw(&self) -> Result<(), StoreError> {
        self.file.set_len(0).at(&self.path)
    }
}
