//! One generation of changes to the views, in memory.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::mem;
use std::ops::{Bound, Range};
use std::sync::LazyLock;

use docket_projections::views::{RawRow, Space, ViewError};
use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// What a row costs in memory beyond its bytes.
const ROW_OVERHEAD: usize = 96;

/// A row's new value; none if it was removed.
pub(super) type Change = Option<Vec<u8>>;

/// One seed for every layer, so that a key is hashed once however many it is looked for in.
pub(super) fn hash(key: &[u8]) -> u64 {
    static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    SEED.hash_one(key)
}

struct Row {
    hash: u64,
    key: Range<usize>,
    change: Change,
}

/// Changed rows, in the order that they were first changed.
#[derive(Default)]
pub struct Layer {
    rows: Vec<Row>,
    /// All their keys, end to end.
    keys: Vec<u8>,
    by_hash: HashTable<usize>,
    /// Only the rows of the spaces that can be scanned.
    by_key: BTreeMap<Box<[u8]>, usize>,
    /// What their values had when they were added or set; a list grows only to a block.
    value_bytes: usize,
}

impl Layer {
    /// An empty one with room for as much, which spares growing to it.
    pub(super) fn successor(&self) -> Self {
        let room = |used: usize| used + used / 8;
        Self {
            rows: Vec::with_capacity(room(self.len())),
            keys: Vec::with_capacity(room(self.keys.len())),
            by_hash: HashTable::with_capacity(self.len()),
            ..Self::default()
        }
    }

    fn key(&self, row: &Row) -> &[u8] {
        &self.keys[row.key.clone()]
    }

    pub(super) fn find(&self, hash: u64, key: &[u8]) -> Option<usize> {
        self.by_hash.find(hash, |index| self.key(&self.rows[*index]) == key).copied()
    }

    pub(super) fn get(&self, hash: u64, key: &[u8]) -> Option<&Change> {
        self.find(hash, key).map(|index| &self.rows[index].change)
    }

    pub(super) fn add(&mut self, hash: u64, key: &[u8], change: Change) -> usize {
        let (index, start) = (self.rows.len(), self.keys.len());
        self.value_bytes += size(&change);
        self.keys.extend_from_slice(key);
        self.rows.push(Row { hash, key: start..self.keys.len(), change });
        self.by_hash.insert_unique(hash, index, |index| self.rows[*index].hash);
        if key[0] >= Space::FIRST_SORTED {
            self.by_key.insert(key.into(), index);
        }
        index
    }

    pub(super) fn replace(&mut self, index: usize, change: Change) -> Change {
        let old = &mut self.rows[index].change;
        self.value_bytes = (self.value_bytes + size(&change)).saturating_sub(size(old));
        mem::replace(old, change)
    }

    /// Forgets the rows that were added after the first `len`.
    pub(super) fn truncate(&mut self, len: usize) {
        for (index, row) in (len..self.rows.len()).zip(self.rows.drain(len..)).rev() {
            self.value_bytes = self.value_bytes.saturating_sub(size(&row.change));
            self.by_hash.find_entry(row.hash, |its| *its == index).expect("every row is indexed").remove();
            self.by_key.remove(&self.keys[row.key.clone()]);
            self.keys.truncate(row.key.start);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    /// Roughly the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        self.rows.len() * ROW_OVERHEAD + self.keys.len() + self.value_bytes
    }

    pub(super) fn change_mut(&mut self, index: usize) -> &mut Change {
        &mut self.rows[index].change
    }

    /// Those to sorted spaces come in key order.
    pub fn changes(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let unsorted = self.rows.iter().filter(|row| self.key(row)[0] < Space::FIRST_SORTED);
        let sorted = self.by_key.values().map(|index| &self.rows[*index]);
        unsorted.chain(sorted).map(|row| (self.key(row), row.change.as_deref()))
    }

    /// The first rows of a range once this layer is laid over those that `below` gives.
    pub(super) fn scan_over(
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
            for (key, index) in
                self.by_key.range::<[u8], _>((Bound::Included(&*start), Bound::Excluded(&*end)))
            {
                rows.extend(std::iter::from_fn(|| under.next_if(|(below, _)| **below < **key)));
                under.next_if(|(below, _)| **below == **key);
                rows.extend(self.rows[*index].change.clone().map(|value| (key.to_vec(), value)));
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

fn size(change: &Change) -> usize {
    change.as_ref().map_or(0, Vec::len)
}
