//! Lists of log positions that only grow.

use std::ops::Range;

use super::{Key, KeyPart, Space, ViewError, Views, ViewsMut};

/// Positions in a row. Packing them makes a push rewrite one row, where it would add one.
const BLOCK: u64 = 32;

/// Rising log positions, indexed from 0. The list's own row holds its length and the positions
/// that do not yet fill a block; each full block has a row of its own.
#[derive(Clone, Debug)]
pub struct List(Key);

impl List {
    /// What a position takes.
    const STEP: usize = 8;
    pub const EMPTY: &[u8] = &[0; Self::STEP];

    pub(crate) fn at(space: Space, key: impl KeyPart) -> Self {
        Self(Key::new(space, key))
    }

    pub fn key(&self) -> &[u8] {
        &self.0
    }

    pub fn len(&self, views: &dyn Views) -> Result<u64, ViewError> {
        Ok(views.get(&self.0)?.and_then(|row| numbers(&row).next()).unwrap_or(0))
    }

    pub(crate) fn push(&self, views: &mut dyn ViewsMut, position: u64) -> Result<(), ViewError> {
        self.extend(views, position..position + 1)
    }

    pub(crate) fn extend(&self, views: &mut dyn ViewsMut, positions: Range<u64>) -> Result<(), ViewError> {
        let (count, mut full, mut len) = (positions.end - positions.start, Vec::new(), 0);
        views.grow(self, count as usize * Self::STEP, &mut |row| {
            len = numbers(row).next().unwrap_or(0) + count;
            let (slots, _) = row.as_chunks_mut();
            slots[0] = len.to_le_bytes();
            slots
                .iter_mut()
                .rev()
                .zip(positions.clone().rev())
                .for_each(|(slot, position)| *slot = position.to_le_bytes());
            let left_over = row.len() - (len % BLOCK) as usize * Self::STEP;
            if left_over > Self::STEP {
                full = row[Self::STEP..left_over].to_vec();
                row.copy_within(left_over.., Self::STEP);
            }
            row.len() - full.len()
        })?;
        for (index, block) in ((len - count) / BLOCK..).zip(full.chunks(BLOCK as usize * Self::STEP)) {
            views.set(&self.0.then(index), Some(block));
        }
        Ok(())
    }

    /// The positions at those of `indexes` that the list has.
    pub fn slice(&self, views: &dyn Views, indexes: Range<u64>) -> Result<Vec<u64>, ViewError> {
        let Some(row) = views.get(&self.0)? else { return Ok(Vec::new()) };
        let len = numbers(&row).next().ok_or_else(torn)?;
        let (start, end) = (indexes.start, indexes.end.min(len));
        if start >= end {
            return Ok(Vec::new());
        }
        let mut positions = Vec::new();
        for block in start / BLOCK..end.div_ceil(BLOCK) {
            if block == len / BLOCK {
                positions.extend(numbers(&row).skip(1));
            } else {
                positions.extend(numbers(&views.get(&self.0.then(block))?.ok_or_else(torn)?));
            }
        }
        let first = (start % BLOCK) as usize;
        positions.get(first..first + (end - start) as usize).map(<[u64]>::to_vec).ok_or_else(torn)
    }

    /// The index of the first position above `position`.
    pub fn index_after(&self, views: &dyn Views, position: u64) -> Result<u64, ViewError> {
        let (mut low, mut high) = (0, self.len(views)?);
        while low < high {
            let middle = low.midpoint(high);
            if self.slice(views, middle..middle + 1)?[0] <= position {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }
}

fn numbers(row: &[u8]) -> impl Iterator<Item = u64> {
    row.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

fn torn() -> ViewError {
    ViewError::Unusable("a list is torn".into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::views::MemoryViews;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn behaves_as_a_vector(runs in prop::collection::vec(prop_oneof![Just(1), 1..80u64], 0..9), start in 0..300u64, count in 0..150u64, after in 0..900u64) {
            let (list, neighbour) = (List::at(Space::ByFamily, "a"), List::at(Space::ByFamily, "a\0"));
            let (mut model, mut views) = (Vec::new(), MemoryViews::new());
            for (first, run) in (1..).step_by(100).zip(runs) {
                model.extend(first..first + run);
                list.extend(&mut views, first..first + run).unwrap();
                neighbour.push(&mut views, first + 99).unwrap();
            }
            let len = model.len() as u64;
            let expected: Vec<u64> = model.iter().copied().skip(start as usize).take(count as usize).collect();
            prop_assert_eq!(list.len(&views).unwrap(), len);
            prop_assert_eq!(list.slice(&views, start..start + count).unwrap(), expected);
            prop_assert_eq!(list.index_after(&views, after).unwrap(), model.partition_point(|p| *p <= after) as u64);
        }
    }
}
