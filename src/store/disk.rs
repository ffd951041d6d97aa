//! The disk, as a port, so that a simulation can stand in for it.

use std::fmt::Debug;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use redb::backends::FileBackend;
pub use redb::{BackendError as DiskError, StorageBackend as DiskFile};

use super::StoreError;
use super::error::AtPath;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    ToRead,
    Existing,
    /// It is made if need be.
    Any,
    Emptied,
}

/// A write counts as durable after its file is synced, and a name after its folder is.
pub trait Disk: Debug + Send + Sync {
    fn open(&self, path: &Path, opening: Opening) -> io::Result<Box<dyn DiskFile>>;

    fn exists(&self, path: &Path) -> bool;

    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;

    fn make_folder(&self, path: &Path) -> io::Result<()>;

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove_file(&self, path: &Path) -> io::Result<()>;

    fn sync_folder(&self, path: &Path) -> io::Result<()>;

    /// After a failed fsync Linux goes on serving the pages that it could not write. This has it read the disk again.
    fn forget_cached(&self, path: &Path) -> io::Result<()>;

    fn free_and_total(&self, path: &Path) -> io::Result<(u64, u64)>;
}

impl dyn Disk {
    /// None if there is no such file.
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, StoreError> {
        let Some(file) = if_present(self.open(path, Opening::ToRead)).at(path)? else { return Ok(None) };
        let mut bytes = vec![0; file.len().at(path)? as usize];
        file.read(0, &mut bytes).map(|()| Some(bytes)).at(path)
    }

    pub(super) fn read_text(&self, path: &Path) -> Result<Option<String>, StoreError> {
        Ok(self.read(path)?.map(|bytes| String::from_utf8_lossy(&bytes).into()))
    }

    pub(super) fn write_synced(&self, path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
        let file = self.open(path, Opening::Emptied).at(path)?;
        file.write(0, bytes).and_then(|()| file.sync_data()).at(path)
    }

    /// Puts a private file in place, whole or not at all, and durably.
    pub fn write_durably(&self, path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
        let draft = path.with_added_extension("tmp");
        self.write_synced(&draft, bytes).and_then(|()| self.rename_durably(&draft, path))
    }

    pub fn rename_durably(&self, from: &Path, to: &Path) -> Result<(), StoreError> {
        self.rename(from, to).at(to).and_then(|()| self.sync_parent(to))
    }

    pub(super) fn sync_parent(&self, path: &Path) -> Result<(), StoreError> {
        let parent = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        self.sync_folder(parent).at(parent)
    }

    pub(super) fn discard(&self, path: &Path) -> Result<(), StoreError> {
        if_present(self.remove_file(path)).map(drop).at(path)
    }

    /// Leaves the folder there, with no file in it.
    pub(super) fn clear(&self, folder: &Path) -> Result<(), StoreError> {
        self.make_folder(folder).at(folder)?;
        self.list(folder).at(folder)?.iter().try_for_each(|name| self.discard(&folder.join(name)))?;
        self.sync_folder(folder).at(folder)
    }
}

#[derive(Debug)]
pub struct RealDisk;

impl Disk for RealDisk {
    fn open(&self, path: &Path, opening: Opening) -> io::Result<Box<dyn DiskFile>> {
        let file = match opening {
            Opening::ToRead => File::open(path),
            _ => private_file()
                .create(opening != Opening::Existing)
                .truncate(opening == Opening::Emptied)
                .open(path),
        };
        Ok(Box::new(FileBackend::new(file?)))
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn forget_cached(&self, path: &Path) -> io::Result<()> {
        let _file = File::open(path)?;
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(&_file, 0, None, rustix::fs::Advice::DontNeed)?;
        Ok(())
    }

    fn free_and_total(&self, path: &Path) -> io::Result<(u64, u64)> {
        let disk = rustix::fs::statvfs(path)?;
        Ok((disk.f_bavail.saturating_mul(disk.f_frsize), disk.f_blocks.saturating_mul(disk.f_frsize)))
    }
}

pub fn write_durably(path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
    <dyn Disk>::write_durably(&RealDisk, path, bytes)
}

pub(super) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).truncate(false).mode(0o600);
    options
}

/// Turns "no such file" into `None`.
pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
