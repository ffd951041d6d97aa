//! A replay: building the views anew beside the live ones.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use docket_contracts::log::Replay;
use docket_log_format::Checkpoint;

use super::projector::{Projector, Source, live_path, scratch_path};
use super::views::ViewFile;
use super::{Store, StoreError};

/// A replay holds up requests only for the last stretch, once it is this close to the head.
const LAST_STRETCH: u64 = 2000;
const MOST_CHASES: usize = 20;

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
        let source = self.source(witness, &self.replayed);
        let rebuild = || {
            let mut rebuilt = Projector::resume(ViewFile::create(&self.folder.disk, &scratch)?)?;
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
        self.folder.disk.discard(&scratch)?;
        replay
    }

    /// Where the replay that is running has got to; 0 if none is.
    pub fn replayed_position(&self) -> u64 {
        self.replayed.load(Relaxed)
    }

    pub(super) fn source<'a>(&'a self, witness: Checkpoint, progress: &'a AtomicU64) -> Source<'a> {
        let Self { log, keys, flush_bytes, is_stepped, .. } = self;
        Source {
            log: &**log,
            keys,
            witness,
            flush_bytes: *flush_bytes,
            is_stepped: *is_stepped,
            is_shared: self.lease.is_some(),
            progress,
        }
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
            rebuilt.file.rename(live_path(&self.folder)).inspect_err(|error| state.fail(error))?;
            state.head = rebuilt.covered.head;
            (std::mem::replace(&mut state.views, rebuilt.views), file.replace(rebuilt.file))
        };
        drop(retired);
        Ok(())
    }
}
