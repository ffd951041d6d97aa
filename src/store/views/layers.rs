//! The changes to the views that are still in memory, with a way to take the latest back.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem;
use std::ops::{Bound, Range};
use std::sync::Arc;

use docket_projections::views::{List, RawRow, Space, ViewError, Views, ViewsMut};
use foldhash::HashMap;

use crate::store::wakes::Topic;

/// What a row costs in memory beyond its bytes.
const ROW_OVERHEAD: usize = 64;

/// A row's new value; none if it was removed.
type Change = Option<Vec<u8>>;

#[derive(Default)]
pub struct Layer {
    hashed: HashMap<Box<[u8]>, Change>,
    sorted: BTreeMap<Box<[u8]>, Change>,
    bytes: usize,
}

impl Layer {
    fn get(&self, key: &[u8]) -> Option<&Change> {
        if is_sorted(key) { self.sorted.get(key) } else { self.hashed.get(key) }
    }

    /// Records a change, and gives the one that it replaces.
    fn replace(&mut self, key: &[u8], change: Change) -> Option<Change> {
        self.bytes += size(&change);
        if let Some(row) = if is_sorted(key) { self.sorted.get_mut(key) } else { self.hashed.get_mut(key) } {
            self.bytes -= size(row);
            return Some(mem::replace(row, change));
        }
        self.bytes += key.len() + ROW_OVERHEAD;
        if is_sorted(key) {
            self.sorted.insert(key.into(), change)
        } else {
            self.hashed.insert(key.into(), change)
        }
    }

    fn forget(&mut self, key: &[u8]) {
        let forgotten = if is_sorted(key) { self.sorted.remove(key) } else { self.hashed.remove(key) };
        self.bytes -= forgotten.map_or(0, |change| size(&change) + key.len() + ROW_OVERHEAD);
    }

    pub fn in_key_order(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let mut hashed: Vec<_> = self.hashed.iter().collect();
        hashed.sort_unstable_by_key(|(key, _)| *key);
        hashed.into_iter().chain(&self.sorted).map(|(key, change)| (&**key, change.as_deref()))
    }

    /// The first rows of a range once this layer is laid over those that `below` gives.
    fn scan_over(
        &self,
        keys: Range<&[u8]>,
        limit: usize,
        below: impl Fn(Range<&[u8]>, usize) -> Result<Vec<RawRow>, ViewError>,
    ) -> Result<Vec<RawRow>, ViewError> {
        let (mut rows, mut start) = (Vec::new(), keys.start.to_vec());
        // Removals here may hide a whole page from below, so it can take more than one.
        while rows.len() < limit && *start < *keys.end {
            let under = below(&start..keys.end, limit)?;
            let end = match under.get(limit - 1) {
                Some((last, _)) => [&last[..], &[0]].concat(),
                None => keys.end.to_vec(),
            };
            let mut under = under.into_iter().peekable();
            for (key, change) in
                self.sorted.range::<[u8], _>((Bound::Included(&*start), Bound::Excluded(&*end)))
            {
                rows.extend(std::iter::from_fn(|| under.next_if(|(below, _)| **below < **key)));
                under.next_if(|(below, _)| **below == **key);
                rows.extend(change.clone().map(|value| (key.to_vec(), value)));
                if rows.len() >= limit {
                    break;
                }
            }
            rows.extend(under);
            start = end;
        }
        rows.truncate(limit);
        Ok(rows)
    }
}

fn is_sorted(key: &[u8]) -> bool {
    key[0] >= Space::FIRST_SORTED
}

fn size(change: &Change) -> usize {
    change.as_ref().map_or(0, Vec::len)
}

/// The views as they are now: new changes, over those being flushed, over the file.
pub struct Layers {
    active: Layer,
    frozen: Option<Arc<Layer>>,
    base: Box<dyn Views + Send>,
    /// For each change that can still be taken back, where its key starts and what it replaced.
    undo: Vec<(usize, Option<Change>)>,
    undo_keys: Vec<u8>,
    grown: Vec<Topic>,
}

/// A point that [`Layers::roll_back`] can return to.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl Layers {
    pub fn over(base: impl Views + Send + 'static) -> Self {
        let (undo, undo_keys, grown) = Default::default();
        Self { active: Layer::default(), frozen: None, base: Box::new(base), undo, undo_keys, grown }
    }

    /// Roughly the memory that the changes since the last freeze take.
    pub fn unflushed_bytes(&self) -> usize {
        self.active.bytes
    }

    pub fn mark(&self) -> Mark {
        Mark(self.undo.len())
    }

    pub fn roll_back(&mut self, Mark(kept): Mark) {
        for (start, replaced) in self.undo.drain(kept..).rev() {
            let key = &self.undo_keys[start..];
            match replaced {
                Some(change) => drop(self.active.replace(key, change)),
                None => self.active.forget(key),
            }
            self.undo_keys.truncate(start);
        }
    }

    /// Keeps the changes so far for good, and gives the lists that they made grow.
    pub fn settle(&mut self) -> impl Iterator<Item = Topic> {
        self.undo.clear();
        self.undo_keys.clear();
        self.grown.drain(..)
    }

    /// Sets the changes so far aside to be flushed. They stay readable until [`Layers::rebase`].
    pub fn freeze(&mut self) -> Arc<Layer> {
        self.frozen.insert(Arc::new(mem::take(&mut self.active))).clone()
    }

    /// Takes a base that has the frozen changes in it, and gives back the one that had not.
    pub fn rebase(&mut self, base: impl Views + Send + 'static) -> Box<dyn Views + Send> {
        self.frozen = None;
        mem::replace(&mut self.base, Box::new(base))
    }
}

impl Views for Layers {
    fn get(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>, ViewError> {
        match self.active.get(key).or_else(|| self.frozen.as_ref()?.get(key)) {
            Some(change) => Ok(change.as_deref().map(Cow::Borrowed)),
            None => self.base.get(key),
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
        self.undo.push((self.undo_keys.len(), self.active.replace(key, value)));
        self.undo_keys.extend_from_slice(key);
    }

    fn grew(&mut self, list: &List) {
        self.grown.push(Topic::of(list));
    }
}

#[cfg(test)]
mod tests {
    use docket_projections::views::MemoryViews;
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
