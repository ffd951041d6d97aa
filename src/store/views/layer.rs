//! One generation of changes to the views, in memory.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::{Bound, Range};
use std::sync::LazyLock;

use docket_contracts::page::Order;
use docket_projections::views::{RawRow, Space, ViewError, in_order};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// What a row costs beyond its bytes, here and while it is flushed.
const ROW_OVERHEAD: usize = 56;
/// A row begins with the lengths of its key and its value, and the room that its value has.
const HEADER_LEN: usize = 12;
const REMOVED: u32 = u32::MAX;

/// A row's new value; none if it was removed.
pub(super) type Change<'a> = Option<&'a [u8]>;

/// A key, hashed once however many layers it is looked for in.
#[derive(Clone, Copy)]
pub(super) struct Hashed<'a>(u64, pub &'a [u8]);

impl<'a> Hashed<'a> {
    pub fn new(key: &'a [u8]) -> Self {
        static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        Self(SEED.hash_one(key), key)
    }
}

/// Changed rows. They stand end to end, so that finding one reads little memory and changing one allocates none.
#[derive(Default)]
pub struct Layer {
    rows: Vec<u8>,
    /// Where each starts.
    by_hash: HashTable<usize>,
    /// Only the rows of the spaces that can be scanned.
    by_key: BTreeMap<Box<[u8]>, usize>,
}

fn header(rows: &[u8], start: usize) -> [u32; 3] {
    let (words, _) = rows[start..start + HEADER_LEN].as_chunks();
    std::array::from_fn(|index| u32::from_ne_bytes(words[index]))
}

fn row(rows: &[u8], start: usize) -> (&[u8], Change<'_>) {
    let [key_len, value_len, _] = header(rows, start);
    let (key, rest) = rows[start + HEADER_LEN..].split_at(key_len as usize);
    (key, (value_len != REMOVED).then(|| &rest[..value_len as usize]))
}

impl Layer {
    /// An empty one with room for as much, which spares growing to it.
    pub(super) fn successor(&self) -> Self {
        let rows = Vec::with_capacity(self.rows.len() + self.rows.len() / 8);
        Self { rows, by_hash: HashTable::with_capacity(self.by_hash.len()), by_key: BTreeMap::new() }
    }

    pub(super) fn get(&self, Hashed(hash, key): Hashed) -> Option<Change<'_>> {
        self.by_hash
            .find(hash, |start| row(&self.rows, *start).0 == key)
            .map(|start| row(&self.rows, *start).1)
    }

    pub(super) fn set(&mut self, Hashed(hash, key): Hashed, change: Change) {
        let Self { rows, by_hash, by_key } = self;
        let (value, value_len) = change.map_or((&[][..], REMOVED), |value| (value, value.len() as u32));
        let entry = by_hash.entry(
            hash,
            |start| row(rows, *start).0 == key,
            |start| Hashed::new(row(rows, *start).0).0,
        );
        let room = match &entry {
            Entry::Occupied(found) if value.len() <= header(rows, *found.get())[2] as usize => {
                rows[found.get() + 4..][..4].copy_from_slice(&value_len.to_ne_bytes());
                return rows[found.get() + HEADER_LEN + key.len()..][..value.len()].copy_from_slice(value);
            }
            // What has grown once is likely to go on growing.
            Entry::Occupied(_) => 2 * value.len(),
            Entry::Vacant(_) => value.len() + 8,
        };
        let start = *entry.insert(rows.len()).get();
        rows.extend_from_slice(
            [key.len() as u32, value_len, room as u32].map(u32::to_ne_bytes).as_flattened(),
        );
        rows.extend_from_slice(key);
        rows.extend_from_slice(value);
        rows.resize(rows.len() + room - value.len(), 0);
        if key[0] >= Space::FIRST_SORTED {
            by_key.insert(key.into(), start);
        }
    }

    /// Lets what is beneath show again.
    pub(super) fn forget(&mut self, Hashed(hash, key): Hashed) {
        let _ = self
            .by_hash
            .find_entry(hash, |start| row(&self.rows, *start).0 == key)
            .map(|found| found.remove());
        self.by_key.remove(key);
    }

    /// Roughly the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        self.rows.len() + self.by_hash.len() * ROW_OVERHEAD
    }

    /// Those to sorted spaces come in key order.
    pub fn changes(&self) -> impl Iterator<Item = (&[u8], Change<'_>)> {
        let row = |start: &usize| row(&self.rows, *start);
        self.by_hash
            .iter()
            .map(row)
            .filter(|(key, _)| key[0] < Space::FIRST_SORTED)
            .chain(self.by_key.values().map(row))
    }

    /// The first rows of a range once this layer is laid over those that `below` gives.
    pub(super) fn scan_over(
        &self,
        keys: Range<&[u8]>,
        (order, limit): (Order, usize),
        below: impl Fn(Range<&[u8]>) -> Result<Vec<RawRow>, ViewError>,
    ) -> Result<Vec<RawRow>, ViewError> {
        let (mut rows, mut left) = (Vec::new(), keys.start.to_vec()..keys.end.to_vec());
        let comes_first = |a: &[u8], b: &[u8]| if order == Order::Ascending { a < b } else { a > b };
        // Removals here may hide a whole page from below, so it can take more than one.
        while rows.len() < limit && !left.is_empty() {
            let (under, mut covered) = (below(&left.start..&left.end)?, left.clone());
            match (under.get(limit - 1), order) {
                (None, _) => left = Range::default(),
                (Some((last, _)), Order::Ascending) => {
                    (covered.end, left.start) = [(); 2].map(|()| [&last[..], &[0]].concat()).into()
                }
                (Some((last, _)), Order::Descending) => {
                    (covered.start, left.end) = (last.clone(), last.clone())
                }
            }
            let (mut under, covered) = (
                under.into_iter().peekable(),
                (Bound::Included(&*covered.start), Bound::Excluded(&*covered.end)),
            );
            for (key, start) in in_order(self.by_key.range::<[u8], _>(covered), order) {
                rows.extend(std::iter::from_fn(|| under.next_if(|(below, _)| comes_first(below, key))));
                under.next_if(|(below, _)| **below == **key);
                rows.extend(row(&self.rows, *start).1.map(|value| (key.to_vec(), value.to_vec())));
                if rows.len() >= limit {
                    break;
                }
            }
            rows.extend(under);
        }
        rows.truncate(limit);
        Ok(rows)
    }
}
