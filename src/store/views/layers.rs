//! The changes that are still in memory, laid over the file, with a way to take the latest back.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use docket_contracts::page::Order;
use docket_projections::views::{List, RawRow, ViewError, Views, ViewsMut};

use super::layer::{Hashed, Layer, Standing};
use crate::store::wakes::Topic;

/// The views as they are now: new changes, over those being flushed, over the file.
pub struct Layers {
    active: Layer,
    frozen: Option<Arc<Layer>>,
    base: Box<dyn Views + Send>,
    undo: Vec<Undo>,
    /// The keys and old values that `undo` refers to.
    undone: Vec<u8>,
    grown: Vec<Topic>,
    list: Vec<u8>,
    /// While the log is replayed, nothing is taken back and nobody waits for a list.
    pub is_replaying: bool,
}

/// A change to `active` that can still be taken back.
struct Undo {
    key: Range<usize>,
    /// None if the row was not in it.
    before: Option<Option<Range<usize>>>,
}

/// A point that [`Layers::roll_back`] can return to.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl Layers {
    pub fn over(base: impl Views + Send + 'static) -> Self {
        let (active, frozen, undo, undone, grown, list, is_replaying) = Default::default();
        Self { active, frozen, base: Box::new(base), undo, undone, grown, list, is_replaying }
    }

    /// Roughly the memory that the changes since the last freeze take.
    pub fn unflushed_bytes(&self) -> usize {
        self.active.bytes()
    }

    pub fn mark(&self) -> Mark {
        Mark(self.undo.len())
    }

    pub fn roll_back(&mut self, Mark(kept): Mark) {
        for Undo { key, before } in self.undo.drain(kept..).rev() {
            let key = Hashed::new(&self.undone[key]);
            match before {
                Some(change) => {
                    self.active.set(key, change.map(|value| &self.undone[value]), Standing::Covering)
                }
                None => self.active.forget(key),
            }
        }
    }

    /// Keeps the changes so far for good, and gives the lists that they made grow.
    pub fn settle(&mut self) -> impl Iterator<Item = Topic> {
        self.undo.clear();
        self.undone.clear();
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

    fn find(&self, key: Hashed) -> Result<Option<Cow<'_, [u8]>>, ViewError> {
        match self.active.get(key).or_else(|| self.frozen.as_ref()?.get(key)) {
            Some(change) => Ok(change.map(Cow::Borrowed)),
            None => self.base.get(key.1),
        }
    }

    fn keep_for_undo<'k>(&mut self, key: &'k [u8]) -> Hashed<'k> {
        let key = Hashed::new(key);
        if !self.is_replaying {
            let mut keep = |bytes: &[u8]| {
                self.undone.extend_from_slice(bytes);
                self.undone.len() - bytes.len()..self.undone.len()
            };
            self.undo
                .push(Undo { key: keep(key.1), before: self.active.get(key).map(|change| change.map(keep)) });
        }
        key
    }
}

impl Views for Layers {
    fn get(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>, ViewError> {
        self.find(Hashed::new(key))
    }

    fn scan(&self, keys: Range<&[u8]>, order: Order, limit: usize) -> Result<Vec<RawRow>, ViewError> {
        let base = |keys: Range<&[u8]>| self.base.scan(keys, order, limit);
        self.active.scan_over(keys, (order, limit), |keys| match &self.frozen {
            Some(frozen) => frozen.scan_over(keys, (order, limit), base),
            None => base(keys),
        })
    }
}

impl ViewsMut for Layers {
    fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        let key = self.keep_for_undo(key);
        self.active.set(key, value, Standing::Covering);
    }

    fn add(&mut self, key: &[u8], value: &[u8]) {
        let key = self.keep_for_undo(key);
        self.active.set(key, Some(value), Standing::New);
    }

    fn grow(
        &mut self,
        list: &List,
        more: usize,
        grow: &mut dyn FnMut(&mut [u8]) -> usize,
    ) -> Result<(), ViewError> {
        let key = self.keep_for_undo(list.key());
        if self.active.edit(key, more, &mut *grow).is_none() {
            let mut row = mem::take(&mut self.list);
            self.find(key)?.as_deref().unwrap_or(List::EMPTY).clone_into(&mut row);
            row.resize(row.len() + more, 0);
            let kept = grow(&mut row);
            self.active.set(key, Some(&row[..kept]), Standing::Covering);
            self.list = row;
        }
        self.grown.extend((!self.is_replaying).then(|| Topic::of(list)));
        Ok(())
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
                match value.map(|value| vec![value; usize::from(value % 40)]) {
                    Some(value) if views.get(&[space, *key]).unwrap().is_none() => {
                        views.add(&[space, *key], &value)
                    }
                    value => views.set(&[space, *key], value.as_deref()),
                }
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
            let first = layers.freeze();
            apply(&mut layers, &active);
            if from % 2 == 0 {
                layers.scan(&[Space::FIRST_SORTED][..]..&[Space::FIRST_SORTED + 1][..], Order::Ascending, 1).unwrap();
            }
            let mark = layers.mark();
            apply(&mut layers, &taken_back);
            layers.roll_back(mark);
            apply(&mut model, &[frozen, active].concat());

            for key in (0..24).map(|key| [1, key]) {
                prop_assert_eq!(layers.get(&key).unwrap(), Views::get(&model, &key).unwrap());
            }
            let mut written = MemoryViews::new();
            apply(&mut written, &flushed);
            first.changes().chain(layers.active.changes()).for_each(|(key, value)| written.set(key, value));
            prop_assert_eq!(&written, &model);
            let keys = &[Space::FIRST_SORTED, from][..]..&[Space::FIRST_SORTED + 1][..];
            for &order in Order::ALL {
                prop_assert_eq!(layers.scan(keys.clone(), order, limit).unwrap(), model.scan(keys.clone(), order, limit).unwrap());
            }
        }
    }
}
