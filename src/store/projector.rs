//! Brings views up to the log: at a start, and for a replay.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;

use docket_log_format::Checkpoint;
use pollster::block_on;

use super::catching_up::CatchUp;
use super::content::ContentKeys;
use super::log::Log;
use super::notary::Notary;
use super::views::{Covered, Layers, ViewFile};
use super::{Folder, StoreError};

/// What a projector reads from, and what it holds the log to.
pub(super) struct Source<'a> {
    pub log: &'a dyn Log,
    pub keys: &'a ContentKeys,
    pub witness: Checkpoint,
    pub flush_bytes: usize,
    pub is_stepped: bool,
    /// A write may then be on its way to the log even now, so its end says nothing of which keys are unused.
    pub is_shared: bool,
    pub progress: &'a AtomicU64,
}

/// Views on their way up to the log's head.
pub(super) struct Projector {
    pub file: ViewFile,
    pub views: Layers,
    pub covered: Covered,
    /// The position that the file covers.
    pub flushed: u64,
    pub from_nothing: bool,
    pub finished_an_erasure: bool,
}

impl Projector {
    /// Recovers the log and brings the folder's views up to it. Views that are missing, unreadable,
    /// of another version or of another log are built anew.
    pub fn load(folder: &Folder, source: &Source, notary: &Notary) -> Result<Self, StoreError> {
        let Source { log, keys, witness, .. } = source;
        let (last, last_slot, signed) = (block_on(log.recover())?, keys.vault.recover()?, witness.size);
        if last < signed {
            return Err(StoreError::Diverged(format!(
                "it ends at position {last}, and {signed} were signed"
            )));
        }
        let acknowledged = notary.acknowledged()?;
        if last < acknowledged {
            let cause = format!(
                "the records from there to {acknowledged} were acknowledged, and the log has lost them"
            );
            return Err(StoreError::damaged(last + 1, cause));
        }
        let run = |file| {
            let mut projector = Self::resume(file)?;
            if projector.covered.head.position > signed {
                return Err(StoreError::Views("no checkpoint vouches for them".into()));
            }
            projector.catch_up(source, last).map(|()| projector)
        };
        let projector = match ViewFile::open(&folder.disk, &live_path(folder)).and_then(run) {
            Err(cause @ (StoreError::Views(_) | StoreError::Diverged(_))) => {
                if last > 0 {
                    tracing::info!(%cause, records = last, "building the views from the log");
                }
                run(ViewFile::create(&folder.disk, &live_path(folder))?)?
            }
            resumed => resumed?,
        };
        folder.disk.discard(&scratch_path(folder))?;
        match source.is_shared {
            true => keys.suspend(),
            false => keys.resume_after(projector.covered.head.last_content_key, last_slot),
        }
        if projector.finished_an_erasure {
            keys.destroy_orphans()?;
        }
        Ok(projector)
    }

    pub fn resume(file: ViewFile) -> Result<Self, StoreError> {
        let snapshot = file.snapshot()?;
        let covered = snapshot.covered.clone();
        Ok(Self {
            file,
            views: Layers::over(snapshot),
            flushed: covered.head.position,
            from_nothing: covered.head.position == 0,
            finished_an_erasure: false,
            covered,
        })
    }

    pub fn catch_up(&mut self, source: &Source, until: u64) -> Result<(), StoreError> {
        self.views.is_replaying = true;
        CatchUp::run(self, source, until).map(|()| self.views.is_replaying = false)
    }

    pub fn flush(&mut self) -> Result<(), StoreError> {
        let snapshot = self.file.write(self.views.freeze().changes(), &self.covered)?;
        self.flushed = self.covered.head.position;
        self.views.rebase(snapshot);
        Ok(())
    }
}

pub(super) fn live_path(folder: &Folder) -> PathBuf {
    folder.views().join("views.redb")
}

pub(super) fn scratch_path(folder: &Folder) -> PathBuf {
    folder.views().join("replay.redb")
}
