//! A node of a log that several share: it follows the log, and leads when it can.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use docket_log_format::Hash;
use docket_projections::Parser;
use pollster::block_on;
use tokio::sync::watch;

use super::log::Entry;
use super::{Store, StoreError, Topic};

/// How long a leader may be silent before another takes over.
pub const LEASE: Duration = Duration::from_secs(4);
const RENEW_EVERY: Duration = Duration::from_millis(500);
/// A follower looks this often even if it is told of nothing.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const READ_RECORDS: u64 = 4096;
const READ_BYTES: usize = 8 << 20;

/// Each with the term of its lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leader {
    Here(u64),
    At(u64, String),
    Unknown,
}

/// How the shared log stands.
pub struct Standing {
    pub size: u64,
    pub root: Hash,
    pub leader: Leader,
}

/// The right to append. A log refuses every write by a node whose term has passed.
#[async_trait]
pub trait Lease: Send + Sync {
    /// Renews this node's lease too, if it has one.
    async fn look(&self) -> Result<Standing, StoreError>;

    /// Begins a new term, unless another node's lease is still running. From then on no write of an earlier term lands.
    async fn take(&self) -> Result<Standing, StoreError>;

    async fn resign(&self);

    /// Ends when the log may have grown, or after that long.
    async fn news(&self, most: Duration);
}

impl Store {
    pub fn leader(&self) -> watch::Receiver<Leader> {
        self.leader.subscribe()
    }

    /// The term, if this process leads. One that has its log to itself always does.
    pub fn term(&self) -> Option<u64> {
        if let Leader::Here(term) = *self.leader.borrow() { Some(term) } else { None }
    }

    /// Ends once the views have come as far as that durable position.
    pub async fn reach(&self, position: u64) {
        loop {
            let next = self.next_commit(Topic::ANY_RECORD);
            if self.durable_position() >= position {
                return;
            }
            next.await;
        }
    }

    /// Whether this node has been unable to follow the log for so long that its streams should go elsewhere.
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off.load(Relaxed)
    }

    /// Has this node hand its lease over, and take no other.
    pub fn retire(&self) {
        self.is_retiring.store(true, Relaxed);
    }

    /// Ends if this node cannot go on, with the reason.
    pub async fn halted(&self) -> StoreError {
        self.halted.wait().await.clone()
    }

    pub(super) fn note_failure(&self, cause: StoreError) {
        match cause {
            StoreError::Diverged(_) | StoreError::Unfit(_) if self.lease.is_some() => {
                self.state.lock().fail(&cause);
                // Every later start then holds the database to all that this node has had.
                let kept = self.notary.keep(&self.durable.read().tree);
                kept.unwrap_or_else(|error| tracing::error!(%error, "the checkpoint could not be kept"));
                let _only_the_first_counts = self.halted.set(cause);
            }
            _ => tracing::debug!(%cause, "the store is unavailable"),
        }
    }

    pub(super) fn run_follower(&self) {
        let (Some(lease), mut last_aligned) = (&self.lease, Instant::now()) else { return };
        while !self.state.lock().closing && !self.halted.initialized() {
            match self.term() {
                Some(_) => std::thread::park_timeout(RENEW_EVERY),
                None => block_on(lease.news(LOOK_EVERY)),
            }
            let aligned = self.align().inspect(|()| last_aligned = Instant::now());
            let is_cut_off = aligned.is_err() && last_aligned.elapsed() > LEASE;
            if !self.is_cut_off.swap(is_cut_off, Relaxed) && is_cut_off {
                tracing::warn!(
                    cause = aligned.as_ref().err().map(tracing::field::display),
                    "this node cannot follow the log"
                );
                self.announce(Leader::Unknown);
                self.wakes.ring_all();
            }
            aligned.unwrap_or_else(|cause| self.note_failure(cause));
        }
    }

    /// Brings this node in line with the shared log, and has it lead if nobody does.
    pub(super) fn align(&self) -> Result<(), StoreError> {
        let Some(lease) = &self.lease else { return Ok(()) };
        let is_retiring = self.is_retiring.load(Relaxed);
        if is_retiring && std::mem::take(&mut self.state.lock().leads) {
            self.commit_queued();
            block_on(lease.resign());
        }
        let (had, mut standing) = (self.durable_position(), block_on(lease.look())?);
        if standing.size < had {
            return Err(StoreError::Diverged(format!(
                "the database ends at position {}, and this node has had {had}",
                standing.size
            )));
        }
        let mut state = self.state.lock();
        match (state.leads && state.is_open(), &standing.leader) {
            (true, Leader::Here(_)) => return Ok(()),
            (true, _) => state.fail(&StoreError::NotLeading),
            (false, _) => {}
        }
        drop(state);
        if !matches!(standing.leader, Leader::Here(_)) {
            self.announce(standing.leader.clone());
        }
        self.follow(&standing)?;
        if !matches!(standing.leader, Leader::At(..)) && !is_retiring {
            standing = block_on(lease.take())?;
            self.follow(&standing)?;
            matches!(standing.leader, Leader::Here(_)).then(|| self.begin_leading()).transpose()?;
            self.announce(standing.leader);
        }
        Ok(())
    }

    fn announce(&self, leader: Leader) {
        if *self.leader.borrow() != leader {
            tracing::info!(?leader, "the leader has changed");
            self.leader.send_replace(leader);
        }
    }

    /// Does what a start does for a store that has its log to itself.
    fn begin_leading(&self) -> Result<(), StoreError> {
        let _committing = self.committing.lock();
        let last_used = self.state.lock().head.last_content_key;
        self.keys.resume_after(last_used, self.keys.vault.recover()?);
        self.keys.destroy_orphans().and_then(|()| self.sweep_blobs())?;
        self.state.lock().leads = true;
        Ok(())
    }

    fn follow(&self, Standing { size, root, .. }: &Standing) -> Result<(), StoreError> {
        let read_after = |position: u64| {
            let positions: Vec<u64> = (position + 1..=*size.min(&(position + READ_RECORDS))).collect();
            block_on(self.log.read(None, &positions, READ_BYTES))
        };
        // Nothing is shown before its hashes are known to fit, so a long stretch is read twice.
        let (mut tree, mut last_read) = (self.durable.read().tree.clone(), Vec::new());
        while tree.size() < *size {
            last_read = read_after(tree.size())?;
            last_read.iter().for_each(|entry| tree.push(entry.line()));
        }
        if tree.size() == *size && tree.root() != *root {
            return Err(StoreError::Diverged(format!(
                "the database's hashes differ from this node's at position {size}"
            )));
        }
        while self.durable_position() < *size {
            let is_next =
                last_read.first().is_some_and(|first| first.position == self.durable_position() + 1);
            self.fold(if is_next {
                std::mem::take(&mut last_read)
            } else {
                read_after(self.durable_position())?
            })?;
            if self.state.lock().views.unflushed_bytes() >= self.flush_bytes {
                self.flush()?;
            }
        }
        if self.is_available() { Ok(()) } else { Err(StoreError::Unavailable) }
    }

    fn fold(&self, entries: Vec<Entry>) -> Result<(), StoreError> {
        let mut parser = Parser::default();
        let steps: Vec<_> =
            entries.iter().map(|entry| (entry.position, parser.parse(entry.line(), entry.size()))).collect();
        let (_committing, mut state) = (self.committing.lock(), self.state.lock());
        // A reload may have come in between.
        if !state.is_open() || entries[0].position != state.head.position + 1 {
            return Err(StoreError::Unavailable);
        }
        for (position, step) in steps {
            let state = &mut *state;
            let erased = step.and_then(|step| step(&mut state.head, &mut state.views));
            self.keys.forget(
                &erased
                    .map_err(|error| StoreError::unreplayable(position, error))
                    .inspect_err(|error| state.fail(error))?,
            );
        }
        let grown = state.views.settle().collect();
        drop((state, parser));
        let (_, tree) = self.tree_with(entries.iter());
        // A start after a kill then holds the database to this too.
        let noted = self.notary.acknowledge(tree.0.size());
        self.durable.write().extend(tree, entries.into_iter());
        self.wakes.ring(grown);
        noted
    }
}
