//! Search over memories. The indexes live in memory only, so erasure has nothing of theirs to reach on the disk.
//!
//! An owner's index is made when it is first asked, and then follows the log each time that it is.

mod index;
mod ranking;
mod words;

use std::sync::Arc;

use docket_contracts::identity::{Identity, Subject, TenantSlot};
use docket_contracts::log::Family;
use docket_contracts::memory::Memory;
use docket_projections::kept::Change;
use docket_projections::memory::changes;
use parking_lot::Mutex;
use quick_cache::unsync::Cache;

use crate::store::{Store, StoreError};
pub use index::Index;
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

pub struct Search(Mutex<Cache<(TenantSlot, Subject), Shared>>);

impl Default for Search {
    fn default() -> Self {
        Self(Mutex::new(Cache::new(OWNERS_KEPT)))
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
        if follower.index.is_worn() {
            *follower = Follower::default();
        }
        while follower.step(store, owner, until).await? {
            tokio::task::yield_now().await;
        }
        Ok(ask(&follower.index))
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    fn follower(&self, owner: &Identity) -> Shared {
        let (mut followers, name) = (self.0.lock(), (owner.tenant_slot.clone(), owner.subject.clone()));
        let follower = followers.get(&name).cloned().unwrap_or_default();
        followers.insert(name, follower.clone());
        follower
    }
}

impl Follower {
    /// Takes in some changes, and says whether there were any.
    async fn step(&mut self, store: &Store, owner: &Identity, until: u64) -> Result<bool, StoreError> {
        let mut positions = store
            .peek(|views| changes(owner).slice(views, self.followed..self.followed + CHANGES_PER_STEP))?;
        positions.retain(|position| *position <= until);
        if positions.is_empty() {
            return Ok(false);
        }
        for entry in store.read(Some(Family::Memory), &positions, 1 << 20).await? {
            let record = entry.record()?;
            let Change::<Memory> { state, .. } = entry.parse(record.data.get())?;
            match record.content.map(|content| store.content(&entry, &content)).transpose()? {
                Some(Ok(content)) => {
                    let text = entry.parse(&String::from_utf8_lossy(content.bytes()))?;
                    self.index.add(state.id, state.facts, &text);
                }
                Some(Err(_erased_at)) => {}
                None => self.index.update(&state.id, state.facts),
            }
            self.followed += 1;
        }
        Ok(true)
    }
}
