//! Keeps the search indexes of owners with many memories close to the log, so that no search has to make one.

use std::sync::Arc;
use std::time::Duration;

use docket_contracts::identity::{Identity, Subject, TenantSlot};
use docket_contracts::log::Family;
use docket_projections::memory::{changes, milestones};
use foldhash::HashMap;
use pollster::block_on;

use crate::operation::Services;
use crate::search::Index;
use crate::store::StoreError;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Bounds the memory that is spent on owners who may never search.
const MOST_MEMORIES: u64 = 200_000;
/// Older ones would not fit in that anyway.
const MOST_MILESTONES: u64 = 256;

#[derive(Default)]
struct Warmer {
    /// How many milestones it has seen to.
    passed: u64,
    /// The size of each owner's index.
    warm: HashMap<(TenantSlot, Subject), u64>,
}

pub async fn run(services: &Arc<Services>) {
    let mut warmer = Warmer::default();
    loop {
        if services.store.term().is_none() {
            // Only a leader searches, and no erasure would reach an index that was left.
            services.search.clear();
            warmer = Warmer::default();
        } else if let Ok(count) = services.store.peek(|views| milestones().len(views))
            && count != warmer.passed
        {
            let services = services.clone();
            let work = move || {
                let _tried_again_later = block_on(warmer.catch_up(&services, count));
                warmer
            };
            warmer = tokio::task::spawn_blocking(work).await.unwrap_or_default();
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

impl Warmer {
    /// The owners who wrote last come first.
    async fn catch_up(&mut self, services: &Services, count: u64) -> Result<(), StoreError> {
        let unseen = self.passed.max(count.saturating_sub(MOST_MILESTONES))..count;
        for position in
            services.store.look_durably(|views| milestones().slice(views, unseen)).await?.into_iter().rev()
        {
            match self.warm_the_owner_at(position, services).await {
                Ok(()) => {}
                Err(StoreError::Unavailable) => return Err(StoreError::Unavailable),
                Err(cause) => tracing::warn!(%cause, "an owner's search index could not be made"),
            }
        }
        self.passed = count;
        Ok(())
    }

    async fn warm_the_owner_at(
        &mut self,
        position: u64,
        Services { store, search, .. }: &Services,
    ) -> Result<(), StoreError> {
        let entry = &store.read(Some(Family::Memory), &[position], usize::MAX).await?[0];
        let owner: Identity = entry.parse(entry.record()?.identity.map_or("null", |it| it.get()))?;
        let name = (owner.tenant_slot.clone(), owner.subject.clone());
        let added = match self.warm.contains_key(&name) {
            true => 0,
            false => store.peek(|views| changes(&owner).len(views))?,
        };
        if self.warm.values().sum::<u64>() + added <= MOST_MEMORIES {
            self.warm.insert(name, search.ask(store, &owner, Index::size).await?);
        }
        Ok(())
    }
}
