//! The data folder: where each file is, who holds it, and how files are put there durably.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::StoreError;
use super::error::AtPath;

/// The names of the keys that the first start makes.
pub const FIRST_KEYS: [&str; 3] = ["operator", "router", "worker"];

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Whether a path is a store's or a backup's folder, or is inside one.
    pub fn is_around(path: &Path) -> bool {
        path.ancestors().map(Self::new).any(|it| it.content_keys().exists() && it.log().exists())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn settings(&self) -> PathBuf {
        self.0.join("docket.toml")
    }

    pub fn manifest(&self) -> PathBuf {
        self.0.join("manifest.json")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub fn keys(&self) -> PathBuf {
        self.0.join("keys")
    }

    pub fn blobs(&self) -> PathBuf {
        self.0.join("blobs")
    }

    pub fn views(&self) -> PathBuf {
        self.0.join("views")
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
        self.0.join("checkpoint")
    }

    pub(super) fn acknowledged(&self) -> PathBuf {
        self.0.join("acknowledged")
    }

    /// The secret of an operator's key that whoever holds the store is asked to add.
    pub fn recovery_key(&self) -> PathBuf {
        self.keys().join("operator.new")
    }

    pub(super) fn backup_mark(&self) -> PathBuf {
        self.0.join("backup.json")
    }

    pub(super) fn restoring_mark(&self) -> PathBuf {
        self.0.join("restoring")
    }

    /// Copies what a store has besides its log and its content, as far as this folder has it.
    pub(super) fn copy_belongings(&self, to: &Self) -> Result<(), StoreError> {
        let belongings = |it: &Self| {
            let bearer_keys = FIRST_KEYS.map(|name| it.bearer_key(name));
            [it.settings(), it.signing_key(), it.verifier_key()].into_iter().chain(bearer_keys)
        };
        for (from, to) in belongings(self).zip(belongings(to)) {
            if_present(fs::read(&from)).at(&from)?.map(|bytes| write_durably(&to, &bytes)).transpose()?;
        }
        Ok(())
    }

    /// Whether it has nothing in it that anyone could miss.
    pub(super) fn is_blank(&self) -> Result<bool, StoreError> {
        let names = if_present(fs::read_dir(&self.0)).at(&self.0)?.into_iter().flatten().flatten();
        let harmless = ["docket.toml", "lost+found", ".gitignore", "lock"];
        Ok(names.map(|entry| entry.file_name()).all(|name| harmless.iter().any(|it| name == *it)))
    }

    fn lock_file(&self) -> PathBuf {
        self.0.join("lock")
    }

    /// Makes the folder if need be. One that holds other people's files keeps its mode.
    pub fn create(&self) -> Result<(), StoreError> {
        create_private_dir(&self.0)?;
        if self.is_blank()? {
            fs::set_permissions(&self.0, Permissions::from_mode(0o700)).at(&self.0)?;
            // It may be made inside a checkout, where `git add` must not pick up its keys.
            let ignore = self.0.join(".gitignore");
            if !ignore.exists() {
                private_file().open(&ignore).and_then(|mut file| file.write_all(b"*\n")).at(&ignore)?;
            }
        }
        Ok(())
    }

    /// Takes the folder for this process, until the lock is dropped or the process ends.
    pub fn lock(&self) -> Result<Lock, StoreError> {
        let path = self.lock_file();
        let file = private_file().open(&path).at(&path)?;
        match file.try_lock() {
            Ok(()) => file.set_len(0).at(&path).map(|()| Lock { file, path }),
            Err(TryLockError::Error(error)) => Err(StoreError::file(&path, error)),
            Err(TryLockError::WouldBlock) => Err(StoreError::InUse {
                folder: self.0.clone(),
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

pub(super) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).truncate(false).mode(0o600);
    options
}

pub(super) fn create_private_dir(path: &Path) -> Result<(), StoreError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

/// Puts a private file in place, whole or not at all, and durably.
pub fn write_durably(path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
    let draft = path.with_added_extension("tmp");
    let write = |mut file: File| file.write_all(bytes).and_then(|()| file.sync_all());
    private_file().truncate(true).open(&draft).and_then(write).at(&draft)?;
    rename_durably(&draft, path)
}

pub fn rename_durably(from: &Path, to: &Path) -> Result<(), StoreError> {
    fs::rename(from, to).at(to)?;
    sync_parent(to)
}

pub(super) fn sync_parent(path: &Path) -> Result<(), StoreError> {
    let parent = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    File::open(parent).and_then(|folder| folder.sync_all()).at(parent)
}

/// Turns "no such file" into `None`.
pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
