//! The store: the log, the views folded from it, and the content keys. Only this module names redb.
//!
//! Decisions take turns under one lock. Each reads the views, appends to the pending batch and
//! leaves with a [`Commit`] to wait on. Meanwhile the committer makes the batch before durable, and
//! the keeper flushes the views to their file: see `commit.rs`.

mod blobs;
mod commit;
mod content;
mod durable;
mod error;
mod folder;
pub mod log;
mod manifest;
mod notary;
mod rebuild;
mod transaction;
mod views;
mod wakes;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use docket_contracts::Time;
use docket_contracts::log::Family;
use docket_log_format::ContentRef;
use docket_projections::views::{ViewError, Views};
use docket_projections::{Head, index};
use parking_lot::{Condvar, Mutex, RwLock};
use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio::sync::futures::Notified;

pub use blobs::Blob;
use commit::Batch;
pub use commit::{Commit, Workers};
pub use content::Content;
use content::ContentKeys;
use durable::Durable;
pub use error::StoreError;
pub use folder::{Folder, Lock, write_durably};
use log::{Entry, Log};
pub use manifest::Manifest;
use notary::Notary;
use rebuild::Projector;
pub use transaction::{Author, Extras, Transaction};
use views::{Layers, ViewFile};
pub use wakes::Topic;
use wakes::Wakes;

/// What the store takes from outside, so that tests can stand in for it.
pub struct Surroundings {
    pub log: Arc<dyn Log>,
    pub clock: Box<dyn Fn() -> Time + Send + Sync>,
    pub random: StdRng,
    /// The views are flushed once their changes take about this much memory.
    pub flush_bytes: usize,
}

impl Surroundings {
    /// The real clock and the system's randomness.
    pub fn real(log: Arc<dyn Log>) -> Self {
        let clock = Box::new(|| jiff::Timestamp::now().into());
        Self { log, clock, random: StdRng::from_rng(&mut rand::rng()), flush_bytes: 16 << 20 }
    }
}

pub struct Store {
    folder: Folder,
    manifest: Manifest,
    log: Arc<dyn Log>,
    clock: Box<dyn Fn() -> Time + Send + Sync>,
    flush_bytes: usize,
    keys: ContentKeys,
    notary: Notary,

    // Locks are taken in the order of these five.
    replaying: Mutex<()>,
    view_file: Mutex<Option<ViewFile>>,
    committing: Mutex<()>,
    state: Mutex<State>,
    durable: RwLock<Durable>,

    batch_waiting: Condvar,
    flush_due: Condvar,
    wakes: Wakes,
    commits: AtomicU64,
    /// Where the views stood when this start built them from nothing, if it did.
    built_at: Option<u64>,
}

/// All that a decision reads and writes.
struct State {
    /// A write failed, so the state may be ahead of the log. It is unusable until it is reloaded.
    failed: bool,
    closing: bool,
    views: Layers,
    head: Head,
    pending: Batch,
    /// The commit of the newest record that has left `pending`.
    in_flight: Commit,
    random: StdRng,
    /// The last time that was written, as text; many records share a millisecond.
    written_time: (Time, String),
}

impl State {
    fn is_open(&self) -> bool {
        !self.failed && !self.closing
    }
}

impl Store {
    /// Opens the store, brings its views up to the log, and finishes any erasure that a crash cut short.
    /// The caller holds the folder's lock.
    pub fn open(
        folder: &Folder,
        manifest: Manifest,
        with: Surroundings,
    ) -> Result<(Arc<Self>, Workers), StoreError> {
        let keys = ContentKeys::open(folder)?;
        let notary = Notary::open(folder, &manifest.origin)?;
        let Projector { file, views, covered, from_nothing, .. } =
            Projector::load(folder, &*with.log, &keys, &notary, with.flush_bytes)?;
        let store = Arc::new(Self {
            folder: folder.clone(),
            manifest,
            log: with.log,
            clock: with.clock,
            flush_bytes: with.flush_bytes,
            keys,
            notary,
            replaying: Mutex::new(()),
            view_file: Mutex::new(Some(file)),
            committing: Mutex::new(()),
            built_at: from_nothing.then_some(covered.head.position),
            state: Mutex::new(State {
                failed: false,
                closing: false,
                views,
                head: covered.head,
                pending: Batch::default(),
                in_flight: Commit::done(),
                random: with.random,
                written_time: (Time::default(), Time::default().to_string()),
            }),
            durable: RwLock::new(Durable::new(covered.tree)),
            batch_waiting: Condvar::new(),
            flush_due: Condvar::new(),
            wakes: Wakes::default(),
            commits: AtomicU64::new(0),
        });
        store.sweep_blobs()?;
        let workers = Workers::start(&store);
        Ok((store, workers))
    }

    /// Gives `decide` its turn. What it appends is kept if it returns `Ok`, and dropped if it fails
    /// or panics. Nothing that it saw may leave the process until the commit is durable.
    pub fn decide<T, E: From<StoreError>>(
        &self,
        decide: impl FnOnce(&mut Transaction) -> Result<T, E>,
    ) -> Result<(T, Commit), E> {
        let now = self.now();
        let mut state = self.state.lock();
        if !state.is_open() {
            return Err(StoreError::Unavailable.into());
        }
        let mut transaction = Transaction::begin(&mut state, self, now);
        let decided = decide(&mut transaction)?;
        transaction.keep();
        let commit =
            if state.pending.records.is_empty() { &state.in_flight } else { &state.pending.commit }.clone();
        drop(state);
        self.batch_waiting.notify_one();
        Ok((decided, commit))
    }

    /// Looks at the views, which may be ahead of [`Store::durable_position`].
    pub fn peek<T>(&self, look: impl FnOnce(&dyn Views) -> Result<T, ViewError>) -> Result<T, StoreError> {
        let state = self.state.lock();
        if !state.is_open() {
            return Err(StoreError::Unavailable);
        }
        Ok(look(&state.views)?)
    }

    /// Looks at the views, and waits until all that was seen is durable.
    pub async fn look_durably<T>(
        &self,
        look: impl FnOnce(&dyn Views) -> Result<T, ViewError>,
    ) -> Result<T, StoreError> {
        let (seen, commit) =
            self.decide(|transaction| look(transaction.views()).map_err(StoreError::from))?;
        commit.durable().await.map(|()| seen)
    }

    /// Durable records, as [`Log::read`] gives them.
    pub async fn read(
        &self,
        family: Option<Family>,
        positions: &[u64],
        budget: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        if let Some(recent) = self.durable.read().read(positions, budget) {
            return Ok(recent);
        }
        self.log.read(family.map(Family::as_str), positions, budget).await
    }

    /// As [`Store::read`], but damage fails only the read that starts with it.
    pub async fn read_up_to_damage(
        &self,
        family: Option<Family>,
        positions: &[u64],
        budget: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        match self.read(family, positions, budget).await {
            Err(StoreError::Damaged { position, .. }) if position != positions[0] => {
                self.read(family, &positions[..positions.partition_point(|good| *good < position)], budget)
                    .await
            }
            read => read,
        }
    }

    /// A record's content, or the position of the record that erased it.
    pub fn content(&self, entry: &Entry, content: &ContentRef) -> Result<Result<Content, u64>, StoreError> {
        let damaged = |cause| StoreError::damaged(entry.position, cause);
        let opened = match self.keys.get(content.key)? {
            Some(key) if entry.has_blob() => {
                self.read_blob(content.key)?.map(|sealed| key.open(blobs::NO_POSITION, sealed))
            }
            Some(key) => Some(key.open(entry.position, entry.sealed().to_vec())),
            None => None,
        };
        match opened {
            Some(opened) => opened.map(Ok).ok_or_else(|| damaged("its content does not decrypt")),
            None => self
                .peek(|views| index::erasure(content.key).get(views))?
                .map(Err)
                .ok_or_else(|| damaged("its content key or its blob is missing, and no record erases it")),
        }
    }

    pub fn durable_position(&self) -> u64 {
        self.durable.read().tree.size()
    }

    pub fn size_and_root(&self) -> (u64, docket_log_format::Hash) {
        let durable = self.durable.read();
        (durable.tree.size(), durable.tree.root())
    }

    /// The size of the durable log, and a signed checkpoint of it.
    pub fn checkpoint(&self) -> (u64, String) {
        let tree = self.durable.read().tree.clone();
        (tree.size(), self.notary.sign(&tree))
    }

    /// Ends after the next commit that may concern `topic`, counted from this call.
    pub fn next_commit(&self, topic: Topic) -> Notified<'_> {
        self.wakes.next(topic)
    }

    pub fn now(&self) -> Time {
        (self.clock)()
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn is_available(&self) -> bool {
        self.state.lock().is_open()
    }

    /// How many batches have been made durable since the start.
    pub fn commits(&self) -> u64 {
        self.commits.load(Ordering::Relaxed)
    }
}
