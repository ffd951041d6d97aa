//! The store's threads.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use docket_projections::views::MemoryViews;
use pollster::block_on;

use super::views::Layers;
use super::{State, Store, StoreError};

/// Bounds what a restart replays when traffic is too light to fill a layer.
const FLUSH_EVERY: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(250);
const PACK_EVERY: Duration = Duration::from_millis(250);
/// A store that writes this much in that time is busy.
const BUSY_BYTES: u64 = 1 << 20;
/// A busy store packs only once what waits is over this part of the free disk.
const MOST_WAITING: u64 = 20;

/// Dropping this commits what is queued, flushes, and closes the store.
pub struct Workers {
    store: Arc<Store>,
    threads: Vec<JoinHandle<()>>,
}

type Job = (&'static str, fn(&Store));

impl Workers {
    pub(super) fn start(store: &Arc<Store>) -> Self {
        let spawn = |&(name, run): &Job| {
            let store = store.clone();
            thread::Builder::new()
                .name(name.into())
                .spawn(move || run(&store))
                .expect("a thread can be started")
        };
        let jobs: &[Job] = match (store.is_stepped, &store.lease) {
            (true, _) => &[],
            (_, None) => &[("committer", commit), ("keeper", keep), ("packer", pack)],
            (_, Some(_)) => &[("committer", commit), ("keeper", keep), ("follower", Store::run_follower)],
        };
        Self { store: store.clone(), threads: jobs.iter().map(spawn).collect() }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        let store = &self.store;
        store.state.lock().closing = true;
        store.batch_waiting.notify_one();
        store.flush_due.notify_one();
        self.threads.iter().for_each(|worker| worker.thread().unpark());
        let panics = self.threads.drain(..).filter_map(|thread| thread.join().err()).count();
        store.lease.iter().for_each(|lease| block_on(lease.resign()));
        if panics > 0 || store.flush().is_err() {
            tracing::warn!("the views were not flushed; the next start catches up from the log");
        }
        store.state.lock().views = Layers::over(MemoryViews::new());
        *store.view_file.lock() = None;
        block_on(store.log.close());
    }
}

/// The last fsync is the only batching timer.
fn commit(store: &Store) {
    loop {
        let mut state = store.state.lock();
        store.batch_waiting.wait_while(&mut state, |it| it.pending.records.is_empty() && !it.closing);
        if state.pending.records.is_empty() {
            return;
        }
        drop(state);

        let unflushed = store.commit_queued();
        if unflushed >= store.flush_bytes {
            store.flush_due.notify_one();
        }
        if unflushed >= 2 * store.flush_bytes {
            // Writers are outrunning the flush; waiting for it here bounds memory.
            drop(store.view_file.lock());
        }
    }
}

fn keep(store: &Store) {
    let mut next_flush = Instant::now();
    while !store.state.lock().closing && !store.halted.initialized() {
        if store.keep(Instant::now() >= next_flush) {
            next_flush = Instant::now() + FLUSH_EVERY;
        }
        let can_wait =
            |it: &mut State| !it.closing && (it.failed || it.views.unflushed_bytes() < store.flush_bytes);
        store.flush_due.wait_while_for(&mut store.state.lock(), can_wait, LOOK_EVERY);
    }
}

/// In a lull, since even at the lowest priority it takes a quarter off a busy store's rate.
fn pack(store: &Store) {
    // Only on Linux does a thread have a priority of its own.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(19);
    let written = || store.state.lock().head.all_bytes();
    let (mut rest, mut packed) = (PACK_EVERY, written());
    loop {
        let before = written();
        thread::park_timeout(rest);
        if store.state.lock().closing {
            return;
        }
        let (now, free) = (written(), store.folder.free_and_total().map_or(0, |(free, _)| free));
        if now > before + BUSY_BYTES && now.saturating_sub(packed) < free / MOST_WAITING {
            continue;
        }
        rest = match store.pack() {
            Ok(true) => PACK_EVERY / 5,
            Ok(false) | Err(StoreError::Unavailable) => {
                packed = now;
                PACK_EVERY
            }
            Err(cause) => {
                tracing::warn!(%cause, "a segment could not be packed");
                Duration::from_secs(60)
            }
        };
    }
}
