//! A large file that takes its name only once it is whole and durable. Dropped before that, it leaves nothing.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::thread::{self, JoinHandle};

use tempfile::NamedTempFile;

/// The disk is set to work after this much, so that little is left to wait for at the end.
const SYNC_BYTES: usize = 16 << 20;

pub struct Draft {
    file: NamedTempFile,
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl Draft {
    pub fn in_folder(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            file: NamedTempFile::with_prefix_in("unfinished-export-", folder)?,
            unsynced: 0,
            syncing: None,
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.unsynced += bytes.len();
        if self.unsynced >= SYNC_BYTES && self.syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.await_sync()?;
            let file = self.file.as_file().try_clone()?;
            (self.syncing, self.unsynced) = (Some(thread::spawn(move || sync_and_forget(&file))), 0);
        }
        Ok(())
    }

    pub fn finish(mut self, path: &Path) -> io::Result<()> {
        self.await_sync()?;
        self.file.as_file().sync_all()?;
        Ok(self.file.persist(path).map(drop)?)
    }

    fn await_sync(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |syncing| syncing.join().expect("a sync does not panic"))
    }
}

/// What is on the disk leaves the cache, where it would push out what the server needs.
fn sync_and_forget(file: &File) -> io::Result<()> {
    let _synced = std::num::NonZeroU64::new(file.metadata()?.len());
    file.sync_data()?;
    #[cfg(target_os = "linux")]
    let _only_advice = rustix::fs::fadvise(file, 0, _synced, rustix::fs::Advice::DontNeed);
    Ok(())
}
