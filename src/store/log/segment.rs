//! One file of the log: a redb table for each family, whose rows are keyed by their last position.

use std::borrow::Cow;
use std::ops::{Bound, RangeInclusive};

use bytes::Bytes;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use redb::{
    Database, OwnedAccessGuard, ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable,
    TableDefinition, TableHandle,
};

use super::{Entry, Filed, row};

type Table = ReadOnlyTable<u64, &'static [u8]>;

pub fn table(family: &str) -> TableDefinition<'_, u64, &'static [u8]> {
    TableDefinition::new(family)
}

/// Appends the records in one transaction, with one fsync.
pub fn append(segment: &Database, records: &[Filed]) -> Result<(), redb::Error> {
    let mut families = Vec::new();
    for (family, _) in records {
        if !families.contains(family) {
            families.push(*family);
        }
    }
    let transaction = segment.begin_write()?;
    for family in families {
        let mut table = transaction.open_table(table(family))?;
        let mut end = table.upper_bound_mut(Bound::<u64>::Unbounded)?;
        let entries = records.iter().filter(|(its, _)| *its == family).map(|(_, entry)| entry);
        row::pack(entries, |last, row| end.insert_before(last, row))?;
        end.close()?;
    }
    Ok(transaction.commit()?)
}

pub fn last_position(segment: &Database) -> Result<Option<u64>, redb::Error> {
    let mut last = None;
    for table in tables(&segment.begin_read()?, None)? {
        last = last.max(table.last()?.map(|(position, _)| position.value()));
    }
    Ok(last)
}

pub fn is_packed(segment: &impl ReadableDatabase) -> Result<bool, redb::Error> {
    for table in tables(&segment.begin_read()?, None)? {
        if table.last()?.is_some_and(|(_, row)| !row::is_compressed(row.value())) {
            return Ok(false);
        }
    }
    Ok(true)
}

pub fn tables(transaction: &ReadTransaction, family: Option<&str>) -> Result<Vec<Table>, redb::Error> {
    let wanted =
        transaction.list_tables()?.filter(|found| family.is_none_or(|family| found.name() == family));
    wanted.map(|found| Ok(transaction.open_table(table(found.name()))?)).collect()
}

/// The frames of compressed rows that were read lately, by each row's key.
pub type Unpacked = Cache<u64, Bytes, BySize>;

#[derive(Clone)]
pub struct BySize;

impl Weighter<u64, Bytes> for BySize {
    fn weight(&self, _: &u64, frames: &Bytes) -> u64 {
        frames.len() as u64 + 1
    }
}

/// Finds records by position. It keeps each family's last row, so neighbours cost no lookup.
pub struct Reader<'a> {
    families: Vec<FamilyReader>,
    unpacked: &'a Unpacked,
    /// For records that stand side by side: they share their rows' memory, since they need nearly all of it.
    pub shares: bool,
}

struct FamilyReader {
    table: Table,
    /// The positions for which `row` is the only row of this family that could hold them.
    covers: Option<RangeInclusive<u64>>,
    row: Row,
    /// The last position that was looked for, and where the frames begin that are not below it.
    passed: (u64, usize),
}

enum Row {
    None,
    Plain(OwnedAccessGuard<&'static [u8]>),
    Unpacked(Bytes),
}

impl Row {
    fn frames(&self) -> Cow<'_, [u8]> {
        match self {
            Self::None => Cow::default(),
            Self::Plain(row) => row::unpacked(row.value()),
            Self::Unpacked(frames) => Cow::Borrowed(frames),
        }
    }
}

impl<'a> Reader<'a> {
    pub fn new(
        segment: &impl ReadableDatabase,
        family: Option<&str>,
        unpacked: &'a Unpacked,
    ) -> Result<Self, redb::Error> {
        let tables = tables(&segment.begin_read()?, family)?.into_iter();
        let families =
            tables.map(|table| FamilyReader { table, covers: None, row: Row::None, passed: (0, 0) });
        Ok(Self { families: families.collect(), unpacked, shares: false })
    }

    /// The record at `position`, if it is there and its checksum holds.
    pub fn find(&mut self, position: u64) -> Result<Option<Entry>, redb::Error> {
        for family in &mut self.families {
            family.load(position, self.unpacked)?;
            if let Some(entry) = family.next_at(position, self.shares) {
                return Ok(Some(entry));
            }
        }
        // A damaged position may have hidden those after it.
        Ok(self.families.iter().find_map(|family| {
            row::frames(&family.row.frames())
                .filter(|frame| frame.position == position)
                .find_map(|it| it.checked())
        }))
    }
}

impl FamilyReader {
    fn load(&mut self, position: u64, unpacked: &Unpacked) -> Result<(), redb::Error> {
        if self.covers.as_ref().is_some_and(|covers| covers.contains(&position)) {
            return Ok(());
        }
        let found = self.table.range_owned(position..)?.next().transpose()?;
        let last = found.as_ref().map_or(u64::MAX, |(last, _)| last.value());
        self.row = match found {
            None => Row::None,
            Some((_, row)) if row::is_compressed(row.value()) => {
                let unpack = || Ok::<_, redb::Error>(row::unpacked(row.value()).into_owned().into());
                Row::Unpacked(unpacked.get_or_insert_with(&last, unpack)?)
            }
            Some((_, row)) => Row::Plain(row),
        };
        let first = row::frames(&self.row.frames()).next().map_or(position, |frame| frame.position);
        (self.covers, self.passed) = (Some(position.min(first)..=last), (0, 0));
        Ok(())
    }

    fn next_at(&mut self, position: u64, shares: bool) -> Option<Entry> {
        let (frames, (before, start)) = (self.row.frames(), self.passed);
        self.passed = (position, if position < before { 0 } else { start });
        for frame in row::frames(&frames[self.passed.1..]) {
            if frame.position >= position {
                return Some(frame).filter(|frame| frame.position == position)?.checked_with(|bytes| {
                    match &self.row {
                        Row::Unpacked(frames) if shares => frames.slice_ref(bytes),
                        _ => Bytes::copy_from_slice(bytes),
                    }
                });
            }
            self.passed.1 += frame.bytes.len();
        }
        None
    }
}
