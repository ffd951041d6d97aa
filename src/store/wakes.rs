//! Wakes those who wait for a list to grow.
//!
//! A wake carries no data: the woken read on from their cursor, so none can miss or repeat a
//! record, and lists may share a bell.

use std::hash::BuildHasher;

use docket_projections::views::List;
use foldhash::fast::FixedState;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

const BELLS: usize = 1 << 13;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic(u16);

impl Topic {
    /// Rung by every commit.
    pub const ANY_RECORD: Self = Self(0);

    /// An index below `count`. No other topic gets that of [`Self::ANY_RECORD`].
    pub fn one_of(self, count: usize) -> usize {
        self.0.checked_sub(1).map_or(0, |bell| 1 + usize::from(bell) % (count - 1))
    }

    pub fn of(list: &List) -> Self {
        Self((FixedState::default().hash_one(list.key()) % (BELLS as u64 - 1)) as u16 + 1)
    }
}

pub(super) struct Wakes(Box<[Notify]>);

impl Default for Wakes {
    fn default() -> Self {
        Self(std::iter::repeat_with(Notify::new).take(BELLS).collect())
    }
}

impl Wakes {
    /// Ends at the first ring after this call, whenever it is awaited.
    pub fn next(&self, Topic(bell): Topic) -> Notified<'_> {
        self.0[usize::from(bell)].notified()
    }

    pub fn ring(&self, mut topics: Vec<Topic>) {
        topics.push(Topic::ANY_RECORD);
        topics.sort_unstable();
        topics.dedup();
        topics.into_iter().for_each(|Topic(bell)| self.0[usize::from(bell)].notify_waiters());
    }

    pub fn ring_all(&self) {
        self.0.iter().for_each(Notify::notify_waiters);
    }
}
