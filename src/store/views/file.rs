//! The redb file that holds the views up to some position.

use std::borrow::Cow;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use docket_log_format::Tree;
use docket_projections::views::{RawRow, ViewError, Views};
use docket_projections::{Head, VERSION};
use redb::backends::FileBackend;
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::store::StoreError;
use crate::store::error::{AtPath, guarded};
use crate::store::folder::{create_private_dir, if_present, private_file};

const ROWS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("rows");
/// One row: from the version of the projectors to what they have covered.
const COVERED: TableDefinition<u64, &[u8]> = TableDefinition::new("covered");
const CACHE_BYTES: usize = 64 << 20;

/// The part of the log that a set of views is made from.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Covered {
    pub head: Head,
    pub tree: Tree,
}

impl Covered {
    fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it has only string keys")
    }
}

pub struct ViewFile(Database, Alarm);

/// Raised by a read or write that finds the file damaged.
#[derive(Clone, Default)]
struct Alarm(Arc<AtomicBool>);

impl Alarm {
    fn guard<T>(&self, work: impl FnOnce() -> Result<T, redb::Error>) -> Result<T, ViewError> {
        guarded(work).map_err(|error| {
            self.0.fetch_or(matches!(error, redb::Error::Corrupted(_)), Ordering::Relaxed);
            ViewError(error.to_string())
        })
    }
}

impl ViewFile {
    /// Makes empty views, in place of any that are there.
    pub fn create(path: &Path) -> Result<Self, StoreError> {
        path.parent().map_or(Ok(()), create_private_dir)?;
        if_present(fs::remove_file(path)).at(path)?;
        let views = Self::from_file(private_file().open(path).at(path)?)?;
        views.write(std::iter::empty(), &Covered::default())?;
        Ok(views)
    }

    pub fn open(path: &Path) -> Result<Self, StoreError> {
        Self::from_file(private_file().create(false).open(path).map_err(unusable)?)
    }

    fn from_file(file: fs::File) -> Result<Self, StoreError> {
        let open = || {
            Ok(Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(FileBackend::new(file))?)
        };
        Ok(Self(guarded(open).map_err(unusable)?, Alarm::default()))
    }

    pub fn is_damaged(&self) -> bool {
        self.1.0.load(Ordering::Relaxed)
    }

    pub fn write<'a>(
        &self,
        changes: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
        covered: &Covered,
    ) -> Result<(), StoreError> {
        let write = || {
            let mut transaction = self.0.begin_write()?;
            // Flushes are rare, so each can pay to spare a restart the walk over the whole file.
            transaction.set_quick_repair(true);
            let mut rows = transaction.open_table(ROWS)?;
            for (key, value) in changes {
                match value {
                    Some(value) => rows.insert(key, &*[value, &checksum(key, value)].concat())?,
                    None => rows.remove(key)?,
                };
            }
            drop(rows);
            transaction.open_table(COVERED)?.insert(VERSION, &*covered.to_bytes())?;
            Ok(transaction.commit()?)
        };
        Ok(self.1.guard(write)?)
    }

    pub fn snapshot(&self) -> Result<Snapshot, StoreError> {
        let read = || {
            let transaction = self.0.begin_read()?;
            let covered = transaction.open_table(COVERED)?.get(VERSION)?.map(|row| row.value().to_vec());
            Ok((transaction.open_table(ROWS)?, covered))
        };
        let (rows, covered) = guarded(read).map_err(unusable)?;
        let covered = covered.ok_or_else(|| unusable("another version built them"))?;
        Ok(Snapshot {
            rows,
            alarm: self.1.clone(),
            covered: serde_json::from_slice(&covered).map_err(unusable)?,
        })
    }
}

/// The file as it stood at one flush.
pub struct Snapshot {
    rows: ReadOnlyTable<&'static [u8], &'static [u8]>,
    alarm: Alarm,
    pub covered: Covered,
}

impl Snapshot {
    /// The SHA-256 of every row in key order, which no page layout or flush boundary affects.
    pub fn digest(&self) -> Result<String, StoreError> {
        let mut hasher = Sha256::new_with_prefix(self.covered.to_bytes());
        let hash_rows = || {
            for row in self.rows.iter()? {
                let (key, value) = row?;
                for bytes in [key.value(), value.value()] {
                    hasher.update((bytes.len() as u64).to_le_bytes());
                    hasher.update(bytes);
                }
            }
            Ok(())
        };
        guarded(hash_rows).map_err(unusable)?;
        Ok(hex::encode(hasher.finalize()))
    }
}

impl Views for Snapshot {
    fn get(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>, ViewError> {
        self.alarm.guard(|| {
            self.rows.get(key)?.map(|stored| checked(key, stored.value()).map(Cow::Owned)).transpose()
        })
    }

    fn scan(&self, keys: Range<&[u8]>, limit: usize) -> Result<Vec<RawRow>, ViewError> {
        self.alarm.guard(|| {
            let rows = self.rows.range(keys)?.take(limit).map(|row| {
                let (key, stored) = row?;
                Ok((key.value().to_vec(), checked(key.value(), stored.value())?))
            });
            rows.collect()
        })
    }
}

/// Ends each stored value, since redb checks nothing on a read and rows decide who may do what.
fn checksum(key: &[u8], value: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(value);
    hasher.finalize().to_le_bytes()
}

fn checked(key: &[u8], stored: &[u8]) -> Result<Vec<u8>, redb::Error> {
    let sound = stored.split_last_chunk().filter(|(value, sum)| checksum(key, value) == **sum);
    sound
        .map(|(value, _)| value.to_vec())
        .ok_or_else(|| redb::Error::Corrupted("a row fails its checksum".into()))
}

fn unusable(cause: impl ToString) -> StoreError {
    StoreError::Views(cause.to_string())
}
