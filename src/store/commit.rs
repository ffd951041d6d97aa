//! Group commit, the flushing of views, and the way back from a failed write.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use docket_log_format::merkle::leaf_hash;
use docket_log_format::{Hash, Tree};
use docket_projections::index::keep_subtree;
use docket_projections::views::MemoryViews;
use pollster::block_on;
use tokio::sync::SetOnce;

use super::durable::Durable;
use super::log::{self, Entry, Filed};
use super::projector::{Projector, live_path};
use super::views::{Covered, Layers, ViewFile};
use super::{State, Store, StoreError, Topic};

/// The fate of a batch.
#[derive(Clone, Default)]
pub struct Commit(Arc<SetOnce<Result<(), StoreError>>>);

impl Commit {
    pub(super) fn done() -> Self {
        Self(Arc::new(SetOnce::new_with(Some(Ok(())))))
    }

    pub async fn durable(&self) -> Result<(), StoreError> {
        self.0.wait().await.clone()
    }

    fn resolve(&self, fate: Result<(), StoreError>) {
        self.0.set(fate).expect("a batch is resolved once, by whoever took it");
    }
}

/// The decisions that have queued up for the next fsync.
#[derive(Default)]
pub(super) struct Batch {
    pub records: Vec<Filed<'static>>,
    pub erased: Vec<u64>,
    pub grown: Vec<Topic>,
    pub commit: Commit,
}

impl State {
    pub(super) fn take_batch(&mut self) -> Batch {
        if !self.pending.records.is_empty() {
            self.in_flight = self.pending.commit.clone();
        }
        mem::take(&mut self.pending)
    }

    /// Drops all that was decided on top of a write that failed.
    pub(super) fn fail(&mut self, cause: &StoreError) {
        tracing::error!(%cause, "requests are refused until the store reopens");
        self.take_batch().commit.resolve(Err(StoreError::Unavailable));
        self.failed = true;
    }
}

impl Store {
    /// Makes a batch durable, then releases its replies and wakes its streams. The caller holds
    /// `committing`, and on an error fails the state before it lets go.
    pub(super) fn commit(&self, Batch { records, erased, grown, commit }: Batch) -> Result<(), StoreError> {
        let Some((_, last)) = records.last() else { return Ok(()) };
        let (before, grown_tree) = self.tree_with(records.iter().map(|(_, entry)| entry));
        let write = || {
            block_on(self.log.append(log::Batch {
                records: &records,
                roots: [before, grown_tree.0.root()],
                erases: &erased,
            }))?;
            self.keys.destroy(&erased)?;
            self.notary.acknowledge(last.position)
        };
        if let Err(error) = write() {
            commit.resolve(Err(StoreError::OutcomeUnknown));
            return Err(error);
        }
        self.durable.write().extend(grown_tree, records.into_iter().map(|(_, entry)| entry));
        self.commits.fetch_add(1, Ordering::Relaxed);
        commit.resolve(Ok(()));
        self.wakes.ring(grown);
        Ok(())
    }

    /// The durable tree's root, and that tree with more records, together with its new nodes.
    pub(super) fn tree_with<'a>(
        &self,
        entries: impl Iterator<Item = &'a Entry>,
    ) -> (Hash, (Tree, MemoryViews)) {
        let (mut tree, mut subtrees) = (self.durable.read().tree.clone(), MemoryViews::new());
        let before = tree.root();
        for entry in entries {
            tree.graft(0, leaf_hash(entry.line()), |node, hash| keep_subtree(node, hash, &mut subtrees));
        }
        (before, (tree, subtrees))
    }

    /// Writes the changes to the views into their file, while new ones gather in a fresh layer.
    pub(super) fn flush(&self) -> Result<(), StoreError> {
        let file = self.view_file.lock();
        let committing = self.committing.lock();
        let mut state = self.state.lock();
        let file = file.as_ref().filter(|_| !state.failed).ok_or(StoreError::Unavailable)?;
        if state.views.unflushed_bytes() == 0 {
            return Ok(());
        }
        let (batch, layer, head) = (state.take_batch(), state.views.freeze(), state.head.clone());
        drop(state);
        // The file must never be ahead of the log, nor of the checkpoint that vouches for it.
        self.commit(batch).inspect_err(|error| self.state.lock().fail(error))?;
        let covered = Covered { head, tree: self.durable.read().tree.clone() };
        let subtrees = self.durable.read().subtrees.clone();
        drop(committing);

        let rows = layer.changes().chain(subtrees.iter().map(|(key, hash)| (&key[..], Some(&hash[..]))));
        let written = self.notary.keep(&covered.tree).and_then(|()| file.write(rows, &covered));
        let snapshot = written.inspect_err(|error| self.state.lock().fail(error))?;
        let _dropped_outside_the_lock = self.state.lock().views.rebase(snapshot);
        let mut durable = self.durable.write();
        durable.subtrees.retain(|key, _| !subtrees.contains_key(key));
        durable.flushed = covered.head.position;
        Ok(())
    }

    /// Starts again from what the disk holds, as a restart would.
    fn reload(&self) -> Result<(), StoreError> {
        let mut view_file = self.view_file.lock();
        let _committing = self.committing.lock();
        self.state.lock().views = Layers::over(MemoryViews::new());
        if self.lease.is_some() {
            // Whatever the database has been through, it is held to all that this node has seen.
            self.notary.keep(&self.durable.read().tree)?;
        }
        if view_file.take().is_some_and(|file| file.is_damaged()) {
            self.folder.disk.discard(&live_path(&self.folder))?;
        }
        let Projector { file, views, covered, flushed, .. } = Projector::load(
            &self.folder,
            &self.source(self.notary.kept()?, &AtomicU64::new(0)),
            &self.notary,
        )?;
        *view_file = Some(file);
        let mut state = self.state.lock();
        *self.durable.write() = Durable::new(covered.tree, flushed);
        (state.views, state.head, state.in_flight) = (views, covered.head, Commit::done());
        (state.failed, state.leads) = (false, self.lease.is_none());
        self.wakes.ring_all();
        tracing::info!(position = state.head.position, "the store has reopened");
        Ok(())
    }

    /// Commits whatever has queued up, and gives the memory that unflushed changes to the views take.
    pub fn commit_queued(&self) -> usize {
        let _committing = self.committing.lock();
        let (batch, unflushed) = {
            let mut state = self.state.lock();
            (state.take_batch(), state.views.unflushed_bytes())
        };
        if let Err(error) = self.commit(batch) {
            self.state.lock().fail(&error);
        }
        unflushed
    }

    /// Reopens the store if a write or the views have failed, or else flushes the views if they are full or `is_due`.
    /// Says whether it did either.
    pub fn keep(&self, is_due: bool) -> bool {
        let is_damaged = self.view_file.lock().as_ref().is_some_and(ViewFile::is_damaged);
        let mut state = self.state.lock();
        if is_damaged && !state.failed {
            state.fail(&StoreError::Views("they are damaged".into()));
        }
        let (failed, is_full) = (state.failed, state.views.unflushed_bytes() >= self.flush_bytes);
        drop(state);
        let done = match failed {
            true => self.reload(),
            false if is_full || is_due => self.flush(),
            false => return false,
        };
        done.unwrap_or_else(|cause| self.note_failure(cause));
        true
    }

    /// As [`Log::pack`](super::log::Log::pack).
    pub fn pack(&self) -> Result<bool, StoreError> {
        block_on(self.log.pack())
    }
}
