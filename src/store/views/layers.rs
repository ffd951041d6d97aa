//! The changes that are still in memory, laid over the file, with a way to take the latest back.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use docket_projections::views::{List, RawRow, ViewError, Views, ViewsMut};

use super::layer::{Layer, hash};
use crate::store::wakes::Topic;

/// Room for a new list's length and a few positions.
const NEW_LIST_BYTES: usize = 32;

/// The views as they are now: new changes, over those being flushed, over the file.
pub struct Layers {
    active: Layer,
    frozen: Option<Arc<Layer>>,
    base: Box<dyn Views + Send>,
    /// Each change to a row of `active` that can still be taken back, with where its old value is.
    undo: Vec<(usize, Option<Range<usize>>)>,
    old_values: Vec<u8>,
    grown: Vec<Topic>,
    /// While the log is replayed, nothing is taken back and nobody waits for a list.
    pub is_replaying: bool,
}

/// A point that [`Layers::roll_back`] can return to.
#[derive(Clone, Copy)]
pub struct Mark {
    rows: usize,
    undo: usize,
}

impl Layers {
    pub fn over(base: impl Views + Send + 'static) -> Self {
        let (undo, old_values, grown) = Default::default();
        Self {
            active: Layer::default(),
            frozen: None,
            base: Box::new(base),
            undo,
            old_values,
            grown,
            is_replaying: false,
        }
    }

    /// Roughly the memory that the changes since the last freeze take.
    pub fn unflushed_bytes(&self) -> usize {
        self.active.bytes()
    }

    pub fn mark(&self) -> Mark {
        Mark { rows: self.active.len(), undo: self.undo.len() }
    }

    pub fn roll_back(&mut self, to: Mark) {
        for (index, old) in self.undo.drain(to.undo..).rev() {
            self.active.replace(index, old.map(|old| self.old_values[old].to_vec()));
        }
        self.active.truncate(to.rows);
    }

    /// Keeps the changes so far for good, and gives the lists that they made grow.
    pub fn settle(&mut self) -> impl Iterator<Item = Topic> {
        self.undo.clear();
        self.old_values.clear();
        self.grown.drain(..)
    }

    /// Sets the changes so far aside to be flushed. They stay readable until [`Layers::rebase`].
    pub fn freeze(&mut self) -> Arc<Layer> {
        let next = self.active.successor();
        self.frozen.insert(Arc::new(mem::replace(&mut self.active, next))).clone()
    }

    /// Takes a base that has the frozen changes in it, and gives back the one that had not.
    pub fn rebase(&mut self, base: impl Views + Send + 'static) -> Box<dyn Views + Send> {
        self.frozen = None;
        mem::replace(&mut self.base, Box::new(base))
    }

    fn beneath(&self, hash: u64, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>, ViewError> {
        match self.frozen.as_ref().and_then(|frozen| frozen.get(hash, key)) {
            Some(change) => Ok(change.as_deref().map(Cow::Borrowed)),
            None => self.base.get(key),
        }
    }

    /// Finds a row of `active` that is about to change, and notes what it holds.
    fn touch(&mut self, hash: u64, key: &[u8]) -> Option<usize> {
        let index = self.active.find(hash, key)?;
        if self.is_replaying {
            return Some(index);
        }
        let (old, start) = (&*self.active.change_mut(index), self.old_values.len());
        self.old_values.extend_from_slice(old.as_deref().unwrap_or_default());
        self.undo.push((index, old.as_ref().map(|_| start..self.old_values.len())));
        Some(index)
    }
}

impl Views for Layers {
    fn get(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>, ViewError> {
        let hash = hash(key);
        match self.active.get(hash, key) {
            Some(change) => Ok(change.as_deref().map(Cow::Borrowed)),
            None => self.beneath(hash, key),
        }
    }

    fn scan(&self, keys: Range<&[u8]>, limit: usize) -> Result<Vec<RawRow>, ViewError> {
        self.active.scan_over(keys, limit, |keys, limit| match &self.frozen {
            Some(frozen) => frozen.scan_over(keys, limit, |keys, limit| self.base.scan(keys, limit)),
            None => self.base.scan(keys, limit),
        })
    }
}

impl ViewsMut for Layers {
    fn set(&mut self, key: &[u8], value: Option<Vec<u8>>) {
        let hash = hash(key);
        match self.touch(hash, key) {
            Some(index) => _ = self.active.replace(index, value),
            None => _ = self.active.add(hash, key, value),
        }
    }

    fn grow(&mut self, list: &List) -> Result<&mut Vec<u8>, ViewError> {
        let (hash, key) = (hash(list.key()), list.key());
        let index = match self.touch(hash, key) {
            Some(index) => index,
            None => self.active.add(hash, key, self.beneath(hash, key)?.map(Cow::into_owned)),
        };
        self.grown.extend((!self.is_replaying).then(|| Topic::of(list)));
        Ok(self.active.change_mut(index).get_or_insert_with(|| Vec::with_capacity(NEW_LIST_BYTES)))
    }
}

#[cfg(test)]
mod tests {
    use docket_projections::views::{MemoryViews, Space};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn changes() -> impl Strategy<Value = Vec<(u8, Option<u8>)>> {
        prop::collection::vec((0..24u8, any::<Option<u8>>()), 0..30)
    }

    fn apply(views: &mut dyn ViewsMut, changes: &[(u8, Option<u8>)]) {
        for (key, value) in changes {
            for space in [1, Space::FIRST_SORTED] {
                views.set(&[space, *key], value.map(|value| vec![value]));
            }
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn layers_read_as_one_map(
            (flushed, frozen, active, taken_back) in (changes(), changes(), changes(), changes()),
            (from, limit) in (0..24u8, 1..30usize),
        ) {
            let mut model = MemoryViews::new();
            apply(&mut model, &flushed);
            let mut layers = Layers::over(model.clone());
            apply(&mut layers, &frozen);
            layers.settle().count();
            layers.freeze();
            apply(&mut layers, &active);
            let (mark, bytes) = (layers.mark(), layers.unflushed_bytes());
            apply(&mut layers, &taken_back);
            layers.roll_back(mark);
            apply(&mut model, &[frozen, active].concat());

            prop_assert_eq!(layers.unflushed_bytes(), bytes);
            for key in (0..24).map(|key| [1, key]) {
                prop_assert_eq!(layers.get(&key).unwrap(), Views::get(&model, &key).unwrap());
            }
            let keys = &[Space::FIRST_SORTED, from][..]..&[Space::FIRST_SORTED + 1][..];
            prop_assert_eq!(layers.scan(keys.clone(), limit).unwrap(), model.scan(keys, limit).unwrap());
        }
    }
}
