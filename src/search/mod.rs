//! Search over memories. The indexes live in memory only, so erasure has nothing of theirs to reach on the disk.
//!
//! An owner's index catches up with the log each time that it is asked. `effects/warming.rs` asks the large ones ahead of time.

mod index;
mod ranking;
mod words;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use docket_contracts::identity::{Identity, Subject, TenantSlot};
use docket_contracts::log::Family;
use docket_contracts::memory::Memory;
use docket_projections::kept::Change;
use docket_projections::memory::changes;
use parking_lot::Mutex;
use quick_cache::unsync::Cache;

use crate::store::{Store, StoreError};
pub use index::{Index, Within};
pub use words::fold_topic;

const OWNERS_KEPT: usize = 1024;
const CHANGES_PER_STEP: u64 = 256;

#[derive(Default)]
struct Follower {
    index: Index,
    /// How many of the owner's changes it has.
    followed: u64,
}

type Shared = Arc<tokio::sync::Mutex<Follower>>;

pub struct Search {
    followers: Mutex<Cache<(TenantSlot, Subject), Shared>>,
    changes_indexed: AtomicU64,
}

impl Default for Search {
    fn default() -> Self {
        Self { followers: Mutex::new(Cache::new(OWNERS_KEPT)), changes_indexed: AtomicU64::new(0) }
    }
}

impl Search {
    /// Asks an index that has every change that was acknowledged before this call.
    pub async fn ask<T>(
        &self,
        store: &Store,
        owner: &Identity,
        ask: impl FnOnce(&Index) -> T,
    ) -> Result<T, StoreError> {
        let follower = self.follower(owner);
        let (mut follower, until) = (follower.lock().await, store.durable_position());
        self.catch_up(&mut follower, (store, owner), until).await?;
        if follower.index.is_worn() {
            *follower = Follower::default();
            self.catch_up(&mut follower, (store, owner), until).await?;
        }
        Ok(ask(&follower.index))
    }

    async fn catch_up(
        &self,
        follower: &mut Follower,
        (store, owner): (&Store, &Identity),
        until: u64,
    ) -> Result<(), StoreError> {
        while let count @ 1.. = follower.step(store, owner, until).await? {
            self.changes_indexed.fetch_add(count, Ordering::Relaxed);
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Since the start.
    pub fn changes_indexed(&self) -> u64 {
        self.changes_indexed.load(Ordering::Relaxed)
    }

    pub fn clear(&self) {
        self.followers.lock().clear();
    }

    fn follower(&self, owner: &Identity) -> Shared {
        let (mut followers, name) =
            (self.followers.lock(), (owner.tenant_slot.clone(), owner.subject.clone()));
        let follower = followers.get(&name).cloned().unwrap_or_default();
        followers.insert(name, follower.clone());
        follower
    }
}

impl Follower {
    /// Takes in some changes, and says how many.
    async fn step(&mut self, store: &Store, owner: &Identity, until: u64) -> Result<u64, StoreError> {
        let mut positions = store
            .peek(|views| changes(owner).slice(views, self.followed..self.followed + CHANGES_PER_STEP))?;
        positions.retain(|position| *position <= until);
        if positions.is_empty() {
            return Ok(0);
        }
        let entries = store.read(Some(Family::Memory), &positions, 1 << 20).await?;
        for entry in &entries {
            let record = entry.record()?;
            let Change::<Memory> { state, .. } = entry.parse(record.data.get())?;
            match record.content.map(|content| store.content(entry, &content)).transpose()? {
                Some(Ok(content)) => {
                    let text = entry.parse(&String::from_utf8_lossy(content.bytes()))?;
                    self.index.add(state.id, &state.facts, &text);
                }
                Some(Err(_erased_at)) => {}
                None => self.index.update(state.id, &state.facts),
            }
            self.followed += 1;
        }
        Ok(entries.len() as u64)
    }
}
