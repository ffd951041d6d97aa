//! Folding the log into views: at a start, and for a replay beside the live ones.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use docket_contracts::log::Replay;
use docket_log_format::Checkpoint;
use docket_log_format::merkle::leaf_hash;
use docket_projections::ReplayError;
use docket_projections::index::keep_subtree;
use pollster::block_on;

use super::content::ContentKeys;
use super::error::AtPath;
use super::folder::{if_present, rename_durably};
use super::log::Log;
use super::notary::Notary;
use super::views::{Covered, Layers, ViewFile};
use super::{Folder, Store, StoreError};

const READ_RECORDS: usize = 4096;
const READ_BYTES: usize = 4 << 20;

/// A replay holds up requests only for the last stretch, once it is this close to the head.
const LAST_STRETCH: u64 = 2000;
const MOST_CHASES: usize = 20;

/// What a projector reads from, and what it holds the log to.
struct Source<'a> {
    log: &'a dyn Log,
    keys: &'a ContentKeys,
    witness: Checkpoint,
    flush_bytes: usize,
    progress: &'a AtomicU64,
}

/// Views on their way up to the log's head.
pub(super) struct Projector {
    pub file: ViewFile,
    pub views: Layers,
    pub covered: Covered,
    /// The position that the file covers.
    pub flushed: u64,
    pub from_nothing: bool,
    finished_an_erasure: bool,
}

impl Projector {
    /// Recovers the log and brings the folder's views up to it. Views that are missing, unreadable,
    /// of another version or of another log are built anew.
    pub fn load(
        folder: &Folder,
        log: &dyn Log,
        keys: &ContentKeys,
        notary: &Notary,
        flush_bytes: usize,
    ) -> Result<Self, StoreError> {
        let source = Source { log, keys, witness: notary.kept()?, flush_bytes, progress: &AtomicU64::new(0) };
        let (last, signed) = (block_on(log.recover())?, source.witness.size);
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
            projector.catch_up(&source, last).map(|()| projector)
        };
        let projector = match ViewFile::open(&live_path(folder)).and_then(run) {
            Err(cause @ (StoreError::Views(_) | StoreError::Diverged(_))) => {
                if last > 0 {
                    tracing::info!(%cause, records = last, "building the views from the log");
                }
                run(ViewFile::create(&live_path(folder))?)?
            }
            resumed => resumed?,
        };
        if_present(fs::remove_file(scratch_path(folder))).at(&scratch_path(folder))?;
        keys.resume_after(projector.covered.head.last_content_key)?;
        if projector.finished_an_erasure {
            keys.destroy_orphans()?;
        }
        Ok(projector)
    }

    pub fn discard(folder: &Folder) -> Result<(), StoreError> {
        if_present(fs::remove_file(live_path(folder))).map(drop).at(&live_path(folder))
    }

    fn resume(file: ViewFile) -> Result<Self, StoreError> {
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

    fn catch_up(&mut self, source: &Source, until: u64) -> Result<(), StoreError> {
        self.hold_to(&source.witness)?;
        while self.covered.head.position < until {
            let positions: Vec<u64> = (self.covered.head.position + 1..=until).take(READ_RECORDS).collect();
            for entry in block_on(source.log.read(None, &positions, READ_BYTES))? {
                let erased = docket_projections::replay(
                    entry.line(),
                    entry.size(),
                    &mut self.covered.head,
                    &mut self.views,
                );
                self.finished_an_erasure |= source.keys.destroy(&erased.map_err(|error| match error {
                    ReplayError::View(error) => error.into(),
                    other => StoreError::damaged(entry.position, other),
                })?)?;
                self.covered.tree.graft(0, leaf_hash(entry.line()), |node, hash| {
                    keep_subtree(node, hash, &mut self.views)
                });
                self.views.settle().for_each(drop);
                self.hold_to(&source.witness)?;
            }
            source.progress.store(self.covered.head.position, Relaxed);
            if self.views.unflushed_bytes() >= source.flush_bytes {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn hold_to(&self, Checkpoint { size, root, .. }: &Checkpoint) -> Result<(), StoreError> {
        if self.covered.tree.size() == *size && self.covered.tree.root() != *root {
            return Err(StoreError::Diverged(format!(
                "its first {size} records are not those that were signed"
            )));
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), StoreError> {
        self.file.write(self.views.freeze().in_key_order(), &self.covered)?;
        self.flushed = self.covered.head.position;
        self.views.rebase(self.file.snapshot()?);
        Ok(())
    }
}

impl Store {
    /// Builds the views anew beside the live ones, while requests go on. With `check` it compares
    /// the two; otherwise the new ones take over. It blocks until it is done.
    pub fn replay(&self, check: bool) -> Result<Replay, StoreError> {
        let _replaying = self.replaying.try_lock().ok_or(StoreError::Replaying)?;
        self.flush()?;
        let (live, witness) = {
            let file = self.view_file.lock();
            (file.as_ref().ok_or(StoreError::Unavailable)?.snapshot()?, self.notary.kept()?)
        };
        let position = live.covered.head.position;
        if !check && self.built_at == Some(position) {
            return Ok(Replay {
                position,
                digest: live.digest()?,
                skipped: live.covered.head.skipped,
                matches: None,
            });
        }
        // Views too damaged to read simply do not match.
        let live_digest = check.then(|| live.digest().ok());
        drop(live);

        let scratch = scratch_path(&self.folder);
        let source = Source {
            log: &*self.log,
            keys: &self.keys,
            witness,
            flush_bytes: self.flush_bytes,
            progress: &self.replayed,
        };
        let rebuild = || {
            let mut rebuilt = Projector::resume(ViewFile::create(&scratch)?)?;
            rebuilt.catch_up(&source, position)?;
            rebuilt.flush()?;
            let (digest, skipped) = (rebuilt.file.snapshot()?.digest()?, rebuilt.covered.head.skipped);
            if !check {
                self.take_over(rebuilt, &source)?;
            }
            Ok(Replay {
                position,
                matches: live_digest.map(|live| live.as_ref() == Some(&digest)),
                digest,
                skipped,
            })
        };
        let replay = rebuild();
        self.replayed.store(0, Relaxed);
        if_present(fs::remove_file(&scratch)).at(&scratch)?;
        replay
    }

    /// Where the replay that is running has got to; 0 if none is.
    pub fn replayed_position(&self) -> u64 {
        self.replayed.load(Relaxed)
    }

    fn take_over(&self, mut rebuilt: Projector, source: &Source) -> Result<(), StoreError> {
        for _ in 0..MOST_CHASES {
            let durable = self.durable_position();
            if durable - rebuilt.covered.head.position <= LAST_STRETCH {
                break;
            }
            rebuilt.catch_up(source, durable)?;
        }
        let retired = {
            let mut file = self.view_file.lock();
            let _committing = self.committing.lock();
            let mut state = self.state.lock();
            if !state.is_open() {
                return Err(StoreError::Unavailable);
            }
            self.commit(state.take_batch()).inspect_err(|error| state.fail(error))?;
            rebuilt.catch_up(source, state.head.position)?;
            self.notary.keep(&rebuilt.covered.tree)?;
            rename_durably(&scratch_path(&self.folder), &live_path(&self.folder))?;
            state.head = rebuilt.covered.head;
            (std::mem::replace(&mut state.views, rebuilt.views), file.replace(rebuilt.file))
        };
        drop(retired);
        Ok(())
    }
}

fn live_path(folder: &Folder) -> PathBuf {
    folder.views().join("views.redb")
}

fn scratch_path(folder: &Folder) -> PathBuf {
    folder.views().join("replay.redb")
}
