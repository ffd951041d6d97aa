//! One file of the log: a redb table for each family, whose rows are keyed by their last position.

use std::ops::{Bound, RangeInclusive};

use redb::{
    Database, OwnedAccessGuard, ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable,
    TableDefinition, TableHandle,
};

use super::{Entry, Filed, row};

type Table = ReadOnlyTable<u64, &'static [u8]>;

fn table(family: &str) -> TableDefinition<'_, u64, &'static [u8]> {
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

fn tables(transaction: &ReadTransaction, family: Option<&str>) -> Result<Vec<Table>, redb::Error> {
    let wanted =
        transaction.list_tables()?.filter(|found| family.is_none_or(|family| found.name() == family));
    wanted.map(|found| Ok(transaction.open_table(table(found.name()))?)).collect()
}

/// Finds records by position. It keeps each family's last row, so neighbours cost no lookup.
pub struct Reader(Vec<FamilyReader>);

struct FamilyReader {
    table: Table,
    /// The positions for which `row` is the only row of this family that could hold them.
    covers: Option<RangeInclusive<u64>>,
    row: Option<OwnedAccessGuard<&'static [u8]>>,
}

impl Reader {
    pub fn new(segment: &impl ReadableDatabase, family: Option<&str>) -> Result<Self, redb::Error> {
        let tables = tables(&segment.begin_read()?, family)?.into_iter();
        Ok(Self(tables.map(|table| FamilyReader { table, covers: None, row: None }).collect()))
    }

    /// The record at `position`, if it is there and its checksum holds.
    pub fn find(&mut self, position: u64) -> Result<Option<Entry>, redb::Error> {
        for family in &mut self.0 {
            if let Some(entry) = family.find(position)? {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}

impl FamilyReader {
    fn find(&mut self, position: u64) -> Result<Option<Entry>, redb::Error> {
        if !self.covers.as_ref().is_some_and(|covers| covers.contains(&position)) {
            let (last, row) = self.table.range_owned(position..)?.next().transpose()?.unzip();
            let first = row.as_ref().and_then(|row| Some(row::frames(row.value()).next()?.position));
            let last = last.map_or(u64::MAX, |last| last.value());
            (self.covers, self.row) = (Some(position.min(first.unwrap_or(position))..=last), row);
        }
        let Some(row) = &self.row else { return Ok(None) };
        Ok(row::frames(row.value())
            .filter(|frame| frame.position == position)
            .find_map(|frame| frame.checked()))
    }
}
