//! Bounds on how much is under way at once, in all and for each key.

use std::collections::hash_map::Entry;
use std::num::NonZeroUsize;
use std::sync::Arc;

use docket_contracts::access::Key;
use docket_contracts::identity::Trust;
use docket_contracts::{Code, Error};
use docket_log_format::Hash;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::operation::Descriptor;

/// A body takes a place for each of these, so that the limits bound memory too.
const BYTES_PER_PLACE: usize = 256 << 10;

/// How far past the limits what is urgent may go.
const MARGIN: usize = 64;

/// Who gets the last places.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rank {
    /// Together they get three quarters.
    Agent,
    Usual,
    /// A stop, a denial, a revocation or an erasure, from anyone but an agent.
    Urgent,
}

impl Rank {
    pub(super) fn of(key: &Key, operation: Option<&Descriptor>) -> Self {
        match (key.trust, operation) {
            (Some(Trust::Worker), _) => Self::Agent,
            (_, Some(operation)) if operation.urgent => Self::Urgent,
            _ => Self::Usual,
        }
    }
}

pub struct Gate {
    what: &'static str,
    most: usize,
    most_per_key: usize,
    inside: Mutex<Inside>,
}

#[derive(Default)]
struct Inside {
    total: usize,
    by_key: HashMap<Hash, usize>,
}

/// Places inside a gate, given back when it is dropped.
pub struct Pass {
    gate: Arc<Gate>,
    key: Hash,
    places: usize,
}

impl Gate {
    pub(super) fn new(what: &'static str, most: NonZeroUsize, most_per_key: NonZeroUsize) -> Arc<Self> {
        Arc::new(Self { what, most: most.get(), most_per_key: most_per_key.get(), inside: Mutex::default() })
    }

    /// Lets in a request with a body of that size, if there is any room.
    pub(super) fn enter(self: &Arc<Self>, key: Hash, rank: Rank, bytes: usize) -> Result<Pass, Error> {
        let full = |who, limit: usize| {
            Code::RateLimited
                .because(format!("{who} is at its limit of {limit} {}", self.what))
                .with("limit", limit)
        };
        let (mut inside, margin) = (self.inside.lock(), if rank == Rank::Urgent { MARGIN } else { 0 });
        let most = if rank == Rank::Agent { self.most - self.most / 4 } else { self.most };
        if inside.total >= most.saturating_add(margin) {
            return Err(full(if most < self.most { "the server, for agents," } else { "the server" }, most));
        }
        if inside.by_key.get(&key).is_some_and(|of_key| *of_key >= self.most_per_key.saturating_add(margin)) {
            return Err(full("this key", self.most_per_key));
        }
        let places = bytes.div_ceil(BYTES_PER_PLACE).max(1);
        inside.add(key, places);
        Ok(Pass { gate: self.clone(), key, places })
    }

    pub fn inside(&self) -> usize {
        self.inside.lock().total
    }
}

impl Inside {
    fn add(&mut self, key: Hash, places: usize) {
        self.total += places;
        *self.by_key.entry(key).or_default() += places;
    }
}

impl Pass {
    /// Keeps places for a large reply until it is sent. A small one fits in the socket's buffer.
    pub(super) fn for_reply(mut self, bytes: usize) -> Option<Self> {
        let more = Some(bytes / BYTES_PER_PLACE).filter(|more| *more > 0)?;
        self.gate.inside.lock().add(self.key, more);
        self.places += more;
        Some(self)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut inside = self.gate.inside.lock();
        inside.total -= self.places;
        if let Entry::Occupied(mut of_key) = inside.by_key.entry(self.key) {
            *of_key.get_mut() -= self.places;
            if *of_key.get() == 0 {
                of_key.remove();
            }
        }
    }
}
