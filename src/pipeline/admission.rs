//! Bounds on how much is under way at once, in all and for each key.

use std::collections::hash_map::Entry;
use std::num::NonZeroUsize;
use std::sync::Arc;

use docket_contracts::{Code, Error};
use docket_log_format::Hash;
use foldhash::HashMap;
use parking_lot::Mutex;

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

/// A place inside a gate, given back when it is dropped.
pub struct Pass(Arc<Gate>, Hash);

impl Gate {
    pub(super) fn new(what: &'static str, most: NonZeroUsize, most_per_key: NonZeroUsize) -> Arc<Self> {
        Arc::new(Self { what, most: most.get(), most_per_key: most_per_key.get(), inside: Mutex::default() })
    }

    pub(super) fn enter(self: &Arc<Self>, key: Hash) -> Result<Pass, Error> {
        let full = |who, limit: usize| {
            Code::RateLimited
                .because(format!("{who} is at its limit of {limit} {}", self.what))
                .with("limit", limit)
        };
        let mut inside = self.inside.lock();
        if inside.total >= self.most {
            return Err(full("the server", self.most));
        }
        let of_key = inside.by_key.entry(key).or_default();
        if *of_key >= self.most_per_key {
            return Err(full("this key", self.most_per_key));
        }
        *of_key += 1;
        inside.total += 1;
        Ok(Pass(self.clone(), key))
    }

    pub fn inside(&self) -> usize {
        self.inside.lock().total
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut inside = self.0.inside.lock();
        inside.total -= 1;
        if let Entry::Occupied(mut of_key) = inside.by_key.entry(self.1) {
            *of_key.get_mut() -= 1;
            if *of_key.get() == 0 {
                of_key.remove();
            }
        }
    }
}
