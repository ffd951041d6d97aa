//! One generation of changes to the views, in memory.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::{Bound, Range};
use std::sync::{LazyLock, OnceLock};

use docket_contracts::page::Order;
use docket_projections::views::{RawRow, Space, ViewError, in_order};
use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// What a row costs beyond its bytes, here and while it is flushed.
const ROW_OVERHEAD: usize = 56;
/// A row begins with the lengths of its key and its value, the room that its value has, and its `Standing`.
const HEADER_LEN: usize = 16;
const VALUE_LEN: usize = 1;
const ROOM: usize = 2;
const STANDING: usize = 3;
const REMOVED: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(super) enum Standing {
    /// It may hide a row beneath this layer.
    Covering,
    /// It hides none, so removing it need leave no trace.
    New,
    Vacated,
}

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
pub struct Layer {
    rows: Vec<u8>,
    /// One for each space. Rows that change often then stay in the cache, apart from those that are written once.
    indexes: Box<[Index; 256]>,
    count: usize,
    /// The place that was vacated last, for the next new row of its size.
    spare: Option<usize>,
}

/// Where each row of a space starts.
#[derive(Default)]
struct Index {
    by_hash: HashTable<usize>,
    /// Kept only from the first scan on.
    by_key: OnceLock<BTreeMap<Box<[u8]>, usize>>,
}

impl Default for Layer {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            indexes: std::array::from_fn(|_| Index::default()).into(),
            count: 0,
            spare: None,
        }
    }
}

fn header(rows: &[u8], start: usize) -> [u32; 4] {
    let (words, _) = rows[start..start + HEADER_LEN].as_chunks();
    std::array::from_fn(|index| u32::from_ne_bytes(words[index]))
}

fn set_header(rows: &mut [u8], start: usize, word: usize, value: u32) {
    rows[start + 4 * word..][..4].copy_from_slice(&value.to_ne_bytes());
}

fn row(rows: &[u8], start: usize) -> (&[u8], Change<'_>) {
    let [key_len, value_len, ..] = header(rows, start);
    let (key, rest) = rows[start + HEADER_LEN..].split_at(key_len as usize);
    (key, (value_len != REMOVED).then(|| &rest[..value_len as usize]))
}

impl Layer {
    /// An empty one with room for as much, which spares growing to it.
    pub(super) fn successor(&self) -> Self {
        let rows = Vec::with_capacity(self.rows.len() + self.rows.len() / 8);
        let indexes = self.indexes.each_ref().map(|Index { by_hash, by_key }| Index {
            by_hash: HashTable::with_capacity(by_hash.len()),
            by_key: by_key.get().map_or_else(OnceLock::new, |_| BTreeMap::new().into()),
        });
        Self { rows, indexes: indexes.into(), count: 0, spare: None }
    }

    fn find(&self, Hashed(hash, key): Hashed) -> Option<usize> {
        self.indexes[usize::from(key[0])]
            .by_hash
            .find(hash, |start| row(&self.rows, *start).0 == key)
            .copied()
    }

    fn by_key(&self, space: u8) -> &BTreeMap<Box<[u8]>, usize> {
        let Index { by_hash, by_key } = &self.indexes[usize::from(space)];
        by_key
            .get_or_init(|| by_hash.iter().map(|start| (row(&self.rows, *start).0.into(), *start)).collect())
    }

    pub(super) fn get(&self, key: Hashed) -> Option<Change<'_>> {
        self.find(key).map(|start| row(&self.rows, start).1)
    }

    /// Lets `edit` change a value where it stands, if it is in this layer and has room for `more`. It is given that
    /// many more bytes, and says how many to keep.
    pub(super) fn edit(
        &mut self,
        key: Hashed,
        more: usize,
        edit: impl FnOnce(&mut [u8]) -> usize,
    ) -> Option<()> {
        let start = self.find(key)?;
        let [_, len, room, _] = header(&self.rows, start).map(|word| word as usize);
        let value =
            self.rows[start + HEADER_LEN + key.1.len()..][..room].get_mut(..len.checked_add(more)?)?;
        let kept = edit(value) as u32;
        set_header(&mut self.rows, start, VALUE_LEN, kept);
        Some(())
    }

    /// `standing` counts only if the row is not in this layer yet.
    pub(super) fn set(&mut self, hashed @ Hashed(_, key): Hashed, change: Change, standing: Standing) {
        let (value, value_len) = change.map_or((&[][..], REMOVED), |value| (value, value.len() as u32));
        let found = self.find(hashed).map(|start| (start, header(&self.rows, start)));
        let start = match found {
            Some((_, old)) if change.is_none() && old[STANDING] == Standing::New as u32 => {
                return self.forget(hashed);
            }
            Some((start, old)) if value.len() <= old[ROOM] as usize => start,
            // What has grown once is likely to go on growing.
            Some((_, old)) => {
                self.forget(hashed);
                self.place(hashed, 2 * value.len(), old[STANDING])
            }
            None => self.place(hashed, value.len() + 8, standing as u32),
        };
        set_header(&mut self.rows, start, VALUE_LEN, value_len);
        self.rows[start + HEADER_LEN + key.len()..][..value.len()].copy_from_slice(value);
    }

    fn place(&mut self, Hashed(hash, key): Hashed, room: usize, standing: u32) -> usize {
        let Self { rows, indexes, count, spare } = self;
        let Index { by_hash, by_key } = &mut indexes[usize::from(key[0])];
        let fits = |start: &mut usize| {
            let [key_len, _, its_room, _] = header(rows, *start).map(|word| word as usize);
            (key_len, its_room) == (key.len(), room)
        };
        let start = spare.take_if(fits).unwrap_or_else(|| {
            let start = rows.len();
            rows.resize(start + HEADER_LEN + key.len() + room, 0);
            start
        });
        let words = [key.len() as u32, 0, room as u32, standing].map(u32::to_ne_bytes);
        rows[start..][..HEADER_LEN].copy_from_slice(words.as_flattened());
        rows[start + HEADER_LEN..][..key.len()].copy_from_slice(key);
        *count += 1;
        by_hash.insert_unique(hash, start, |start| Hashed::new(row(rows, *start).0).0);
        if let Some(by_key) = by_key.get_mut() {
            by_key.insert(key.into(), start);
        }
        start
    }

    /// Lets what is beneath show again.
    pub(super) fn forget(&mut self, Hashed(hash, key): Hashed) {
        let Index { by_hash, by_key } = &mut self.indexes[usize::from(key[0])];
        if let Ok(found) = by_hash.find_entry(hash, |start| row(&self.rows, *start).0 == key) {
            self.count -= 1;
            set_header(
                &mut self.rows,
                *self.spare.insert(found.remove().0),
                STANDING,
                Standing::Vacated as u32,
            );
        }
        if let Some(by_key) = by_key.get_mut() {
            by_key.remove(key);
        }
    }

    /// Roughly the memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        self.rows.len() + self.count * ROW_OVERHEAD
    }

    /// Those to sorted spaces come in key order.
    pub fn changes(&self) -> impl Iterator<Item = (&[u8], Change<'_>)> {
        let next = |start: &usize| {
            let [key_len, _, room, _] = header(&self.rows, *start);
            Some(start + HEADER_LEN + key_len as usize + room as usize).filter(|next| *next < self.rows.len())
        };
        let starts = std::iter::successors((!self.rows.is_empty()).then_some(0), next);
        let held = starts.filter(|start| header(&self.rows, *start)[STANDING] != Standing::Vacated as u32);
        let row = |start| row(&self.rows, start);
        held.map(row).filter(|(key, _)| key[0] < Space::FIRST_SORTED).chain(
            (Space::FIRST_SORTED..=u8::MAX).flat_map(|space| self.by_key(space).values().copied()).map(row),
        )
    }

    /// The first rows of a range within one space, once this layer is laid over those that `below` gives.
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
            for (key, start) in in_order(self.by_key(keys.start[0]).range::<[u8], _>(covered), order) {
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
