//! The store: the log, the views folded from it, and the content keys. Only this module names redb or PostgreSQL.
//!
//! Decisions take turns under one lock. Each reads the views, appends to the pending batch and
//! leaves with a [`Commit`] to wait on. Meanwhile the committer makes the batch before durable, and
//! the keeper flushes the views to their file: see `commit.rs` and `workers.rs`.

mod backend;
mod backup;
mod blobs;
mod catching_up;
mod commit;
mod content;
mod disk;
mod durable;
mod error;
mod folder;
mod following;
pub mod log;
mod manifest;
mod notary;
mod pages;
pub mod postgres;
mod projector;
mod proofs;
mod replay;
mod replica;
mod restoring;
mod space;
mod surroundings;
mod transaction;
pub mod vault;
mod views;
mod wakes;
mod workers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use docket_contracts::Time;
use docket_contracts::log::Family;
use docket_log_format::{ContentRef, VerifierKey};
use docket_projections::views::{ViewError, Views};
use docket_projections::{Head, index};
use parking_lot::{Condvar, Mutex, RwLock};
use tokio::sync::futures::Notified;
use tokio::sync::{Semaphore, SetOnce, watch};
use uuid::Uuid;

pub use backup::Backup;
pub use blobs::{Blob, MOST_IN_THE_LOG};
use commit::Batch;
pub use commit::Commit;
pub use content::Content;
use content::ContentKeys;
pub use disk::{Disk, DiskError, DiskFile, Opening, write_durably};
use durable::Durable;
pub use error::StoreError;
pub use folder::{FIRST_KEYS, Folder, Lock};
pub use following::{LEASE, Leader, Lease, Standing};
use log::{Entry, Log};
pub use manifest::Manifest;
use notary::Notary;
pub use notary::new_log_key;
use projector::{Projector, Source};
pub use proofs::Prover;
pub use replica::Replica;
pub use restoring::Restoring;
pub use space::Reserve;
pub use surroundings::{Random, Surroundings};
pub use transaction::{Author, Extras, Transaction};
pub use vault::{FolderVault, Vault};
use views::{Layers, ViewFile};
pub use wakes::Topic;
use wakes::Wakes;
pub use workers::Workers;

pub struct Store {
    folder: Folder,
    manifest: Manifest,
    log: Arc<dyn Log>,
    lease: Option<Arc<dyn Lease>>,
    leader: watch::Sender<Leader>,
    halted: SetOnce<StoreError>,
    is_cut_off: AtomicBool,
    is_retiring: AtomicBool,
    clock: Box<dyn Fn() -> Time + Send + Sync>,
    random: Random,
    flush_bytes: usize,
    is_stepped: bool,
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
    shared_pages: Semaphore,
    commits: AtomicU64,
    /// Where the replay that is running has got to; 0 if none is.
    replayed: AtomicU64,
    /// Where the views stood when this start built them from nothing, if it did.
    built_at: Option<u64>,
}

/// All that a decision reads and writes.
struct State {
    /// A write failed, so the state may be ahead of the log. It is unusable until it is reloaded.
    failed: bool,
    closing: bool,
    /// Whether it may append.
    leads: bool,
    views: Layers,
    head: Head,
    pending: Batch,
    /// The commit of the newest record that has left `pending`.
    in_flight: Commit,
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
        let Surroundings { log, vault, lease, clock, random, flush_bytes, is_stepped } = with;
        let (keys, notary) = (ContentKeys::new(vault), Notary::open(folder, &manifest.origin)?);
        let (witness, progress) = (notary.kept()?, &AtomicU64::new(0));
        let source = Source {
            log: &*log,
            keys: &keys,
            witness,
            flush_bytes,
            is_stepped,
            is_shared: lease.is_some(),
            progress,
        };
        let Projector { file, views, covered, flushed, from_nothing, .. } =
            Projector::load(folder, &source, &notary)?;
        let leads = lease.is_none();
        let store = Arc::new(Self {
            lease,
            leader: watch::Sender::new(if leads { Leader::Here(0) } else { Leader::Unknown }),
            halted: SetOnce::new(),
            is_cut_off: AtomicBool::new(false),
            is_retiring: AtomicBool::new(false),
            folder: folder.clone(),
            manifest,
            log,
            clock,
            random,
            flush_bytes,
            is_stepped,
            keys,
            notary,
            replaying: Mutex::new(()),
            view_file: Mutex::new(Some(file)),
            committing: Mutex::new(()),
            built_at: from_nothing.then_some(covered.head.position),
            state: Mutex::new(State {
                failed: false,
                closing: false,
                leads,
                views,
                head: covered.head,
                pending: Batch::default(),
                in_flight: Commit::done(),
                written_time: (Time::default(), Time::default().to_string()),
            }),
            durable: RwLock::new(Durable::new(covered.tree, flushed)),
            batch_waiting: Condvar::new(),
            flush_due: Condvar::new(),
            wakes: Wakes::default(),
            shared_pages: Semaphore::new(pages::SHARED_PAGES),
            commits: AtomicU64::new(0),
            replayed: AtomicU64::new(0),
        });
        if leads { store.sweep_blobs() } else { store.align() }?;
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
                let good = positions.iter().take_while(|good| **good != position).count();
                self.read(family, &positions[..good], budget).await
            }
            read => read,
        }
    }

    /// A record's content, or the position of the record that erased it.
    pub fn content(&self, entry: &Entry, content: &ContentRef) -> Result<Result<Content, u64>, StoreError> {
        if let Some(opened) = entry.open(content, &self.keys)? {
            return Ok(Ok(opened));
        }
        match self.peek(|views| index::erasure(content.key).get(views))? {
            Some(erased_at) => Ok(Err(erased_at)),
            // The record that erases it may be on its way.
            None if self.term().is_none() => Err(StoreError::Unavailable),
            None => Err(StoreError::damaged(
                entry.position,
                "its content key or its blob is missing, and no record erases it",
            )),
        }
    }

    /// Appends a record's content, and says whether it has not been erased.
    pub fn write_content(
        &self,
        entry: &Entry,
        content: &ContentRef,
        out: &mut Vec<u8>,
    ) -> Result<bool, StoreError> {
        if self
            .keys
            .get(content.key)?
            .and_then(|key| key.open_into(entry.position, entry.sealed(), out))
            .is_some()
        {
            return Ok(true);
        }
        // It is in a file, erased or damaged.
        Ok(self.content(entry, content)?.map(|content| out.extend_from_slice(content.bytes())).is_ok())
    }

    pub fn durable_position(&self) -> u64 {
        self.durable.read().tree.size()
    }

    pub fn size_and_root(&self) -> (u64, docket_log_format::Hash) {
        let durable = self.durable.read();
        (durable.tree.size(), durable.tree.root())
    }

    /// A signed checkpoint of the durable log.
    pub fn checkpoint(&self) -> String {
        self.notary.sign(self.size_and_root())
    }

    pub fn verifier_key(&self) -> &VerifierKey {
        self.notary.verifier_key()
    }

    /// The position that the views' file covers.
    pub fn flushed_position(&self) -> u64 {
        self.durable.read().flushed
    }

    /// How many of the first `size` records pass `is_early`, which holds up to some time and not after it.
    pub async fn count_while(&self, size: u64, is_early: impl Fn(Time) -> bool) -> Result<u64, StoreError> {
        let (mut low, mut high) = (0, size);
        while low < high {
            let middle = low.midpoint(high);
            if is_early(self.time_of(middle + 1).await?) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    pub async fn time_of(&self, position: u64) -> Result<Time, StoreError> {
        let entries = self.read(None, &[position], usize::MAX).await?;
        entries[0].record()?.at.parse().map_err(|error| StoreError::damaged(position, error))
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// Ends after the next commit that may concern `topic`, counted from this call.
    pub fn next_commit(&self, topic: Topic) -> Notified<'_> {
        self.wakes.next(topic)
    }

    pub fn now(&self) -> Time {
        (self.clock)()
    }

    /// A UUIDv7.
    pub fn new_uuid(&self) -> Uuid {
        uuid::Builder::from_unix_timestamp_millis(self.now().millis as u64, &self.random.bytes()).into_uuid()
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
