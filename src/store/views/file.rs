//! The redb file that holds the views up to some position.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use docket_contracts::page::Order;
use docket_log_format::Tree;
use docket_projections::views::{RawRow, Space, ViewError, Views, in_order};
use docket_projections::{Head, VERSION};
use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::block::{self, Row};
use super::checksum::{checked, sealed};
use super::runs::{Directory, Runs};
use crate::store::backend::Backend;
use crate::store::error::{AtPath, guarded, is_the_disks};
use crate::store::{Disk, DiskFile, Opening, StoreError};

/// Those of the spaces that can be scanned.
const ROWS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("rows");
/// One row: from the version of the projectors to what they have covered.
const COVERED: TableDefinition<u64, &[u8]> = TableDefinition::new("covered");
const CACHE_BYTES: usize = 32 << 20;
const HOT_ROWS: usize = 1024;
const HOT_ROW_BYTES: usize = 2 << 10;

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

pub struct ViewFile {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    database: Database,
    directory: Mutex<Directory>,
    alarm: Alarm,
}

/// Raised by a read or write that finds the file damaged.
#[derive(Clone, Default)]
struct Alarm(Arc<AtomicBool>);

impl Alarm {
    fn guard<T>(&self, work: impl FnOnce() -> Result<T, redb::Error>) -> Result<T, ViewError> {
        guarded(work).map_err(|error| {
            self.0.fetch_or(matches!(error, redb::Error::Corrupted(_)), Ordering::Relaxed);
            classified(error)
        })
    }
}

impl ViewFile {
    /// Makes empty views, in place of any that are there.
    pub fn create(disk: &Arc<dyn Disk>, path: &Path) -> Result<Self, StoreError> {
        path.parent().map_or(Ok(()), |folder| disk.make_folder(folder)).at(path)?;
        disk.discard(path)?;
        let views = Self::from_file((disk, path), disk.open(path, Opening::Any).at(path)?, |_| {
            Ok(Directory::default())
        })?;
        views.write(std::iter::empty(), &Covered::default())?;
        Ok(views)
    }

    pub fn open(disk: &Arc<dyn Disk>, path: &Path) -> Result<Self, StoreError> {
        let file = disk.open(path, Opening::Existing).map_err(unusable)?;
        Self::from_file((disk, path), file, |database| Directory::read(&database.begin_read()?))
    }

    fn from_file(
        (disk, path): (&Arc<dyn Disk>, &Path),
        file: Box<dyn DiskFile>,
        directory: impl FnOnce(&Database) -> Result<Directory, redb::Error>,
    ) -> Result<Self, StoreError> {
        let open = || {
            let database =
                Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(Backend::plain(file))?;
            let (disk, path) = (disk.clone(), path.into());
            Ok(Self {
                disk,
                path,
                directory: directory(&database)?.into(),
                database,
                alarm: Alarm::default(),
            })
        };
        Ok(guarded(open).map_err(classified)?)
    }

    pub fn rename(&mut self, path: PathBuf) -> Result<(), StoreError> {
        self.disk.rename_durably(&self.path, &path).map(|()| self.path = path)
    }

    pub fn is_damaged(&self) -> bool {
        self.alarm.0.load(Ordering::Relaxed)
    }

    /// Takes changes, those to sorted spaces in key order, and gives the file as it then stands.
    pub fn write<'a>(
        &self,
        changes: impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)>,
        covered: &Covered,
    ) -> Result<Snapshot, StoreError> {
        let write = || {
            let (mut transaction, mut directory) =
                (self.database.begin_write()?, self.directory.lock().clone());
            // Flushes are rare, so each can pay to spare a restart the walk over the whole file.
            transaction.set_quick_repair(true);
            let (mut rows, mut unsorted) = (transaction.open_table(ROWS)?, Vec::new());
            // Many that are removed were never in the file. None is there before this key.
            let mut next_stored = Vec::new();
            for (key, value) in changes {
                match value {
                    _ if key[0] < Space::FIRST_SORTED => {
                        unsorted.push(Row { hash: block::hash(key), key, value })
                    }
                    Some(value) => drop(rows.insert(key, &*sealed(key, value))?),
                    None if *key < *next_stored => {}
                    None => {
                        rows.remove(key)?;
                        next_stored = rows
                            .range(key..)?
                            .next()
                            .transpose()?
                            .map_or(vec![u8::MAX], |(key, _)| key.value().into());
                    }
                }
            }
            drop(rows);
            directory.add(unsorted, &transaction)?;
            transaction.open_table(COVERED)?.insert(VERSION, &*covered.to_bytes())?;
            transaction.commit()?;
            Ok(directory)
        };
        *self.directory.lock() =
            self.alarm.guard(write).inspect_err(|_| drop(self.disk.forget_cached(&self.path)))?;
        self.snapshot()
    }

    pub fn snapshot(&self) -> Result<Snapshot, StoreError> {
        let read = || {
            let transaction = self.database.begin_read()?;
            let covered = transaction.open_table(COVERED)?.get(VERSION)?.map(|row| row.value().to_vec());
            Ok((
                transaction.open_table(ROWS)?,
                Runs::open(self.directory.lock().clone(), &transaction)?,
                covered,
            ))
        };
        let (rows, runs, covered) = guarded(read).map_err(classified)?;
        let covered = covered.ok_or_else(|| unusable("another version built them"))?;
        Ok(Snapshot {
            rows,
            runs,
            hot: Cache::new(HOT_ROWS).into(),
            alarm: self.alarm.clone(),
            covered: serde_json::from_slice(&covered).map_err(unusable)?,
        })
    }
}

/// The file as it stood at one flush.
pub struct Snapshot {
    rows: ReadOnlyTable<&'static [u8], &'static [u8]>,
    runs: Runs,
    /// Rows that many requests read and few change, such as keys and policies.
    hot: RefCell<Cache<Vec<u8>, Vec<u8>>>,
    alarm: Alarm,
    pub covered: Covered,
}

impl Snapshot {
    /// A SHA-256 of every row, which no page layout or flush boundary affects.
    pub fn digest(&self) -> Result<String, StoreError> {
        let add = |hasher: &mut Sha256, key: &[u8], value: &[u8]| {
            hasher.update([key.len(), value.len()].map(|len| (len as u32).to_le_bytes()).as_flattened());
            hasher.update(key);
            hasher.update(value);
        };
        let Self { covered, runs, .. } = self;
        let hash_half = |half| {
            let mut hasher = Sha256::new_with_prefix(covered.to_bytes());
            guarded(|| runs.each_of_half(half, |key, value| add(&mut hasher, key, value))).map(|()| hasher)
        };
        let hash_all = || {
            let (hasher, other) = std::thread::scope(|scope| {
                let other = scope.spawn(|| hash_half(1));
                (hash_half(0), other.join().expect("it is guarded"))
            });
            let mut hasher = hasher?.chain_update(other?.finalize());
            for row in self.rows.iter()? {
                let (key, value) = row?;
                add(&mut hasher, key.value(), value.value());
            }
            Ok(hex::encode(hasher.finalize()))
        };
        Ok(guarded(hash_all).map_err(classified)?)
    }
}

impl Views for Snapshot {
    fn get(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>, ViewError> {
        if let Some(value) = self.hot.borrow().get(key) {
            return Ok(Some(value.clone().into()));
        }
        let get = || match key[0] {
            ..Space::FIRST_SORTED => self.runs.get(key),
            _ => self.rows.get(key)?.map(|stored| checked(key, stored.value()).map(Vec::from)).transpose(),
        };
        let found = self.alarm.guard(get)?;
        if let Some(value) = found.as_ref().filter(|value| value.len() <= HOT_ROW_BYTES) {
            self.hot.borrow_mut().insert(key.into(), value.clone());
        }
        Ok(found.map(Cow::Owned))
    }

    fn scan(&self, keys: Range<&[u8]>, order: Order, limit: usize) -> Result<Vec<RawRow>, ViewError> {
        self.alarm.guard(|| {
            let rows = in_order(self.rows.range(keys)?, order).take(limit).map(|row| {
                let (key, stored) = row?;
                Ok((key.value().to_vec(), checked(key.value(), stored.value())?.to_vec()))
            });
            rows.collect()
        })
    }
}

fn classified(error: redb::Error) -> ViewError {
    if is_the_disks(&error) {
        ViewError::Disk(error.to_string())
    } else {
        ViewError::Unusable(error.to_string())
    }
}

fn unusable(cause: impl ToString) -> StoreError {
    StoreError::Views(cause.to_string())
}

#[cfg(test)]
mod tests {
    use docket_projections::views::{MemoryViews, ViewsMut};
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_file_reads_as_one_map_wherever_the_flushes_fell() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(1));
        let key = |number: u16| {
            [&[[1, Space::FIRST_SORTED][usize::from(number.is_multiple_of(8))]][..], &number.to_be_bytes()]
                .concat()
        };
        let (path, mut model) = (folder.path().join("a"), MemoryViews::new());
        let disk = crate::store::Folder::new("").disk;
        let mut file = ViewFile::create(&disk, &path).unwrap();
        for round in 0..24 {
            let change = |_| {
                let (len, is_put) = ([3, 900, 5000].choose(&mut random).unwrap(), random.random_bool(0.7));
                (key(random.random_range(0..3000)), is_put.then(|| vec![round; *len]))
            };
            let changes: std::collections::BTreeMap<_, _> =
                (0..[5, 600][usize::from(round % 3 > 0)]).map(change).collect();
            file.write(changes.iter().map(|(key, value)| (&key[..], value.as_deref())), &Covered::default())
                .unwrap();
            changes.into_iter().for_each(|(key, value)| model.set(&key, value.as_deref()));
            if round % 8 == 7 {
                drop(file);
                file = ViewFile::open(&disk, &path).unwrap();
                let snapshot = file.snapshot().unwrap();
                assert!(
                    (0..3000)
                        .map(key)
                        .all(|key| snapshot.get(&key).unwrap() == Views::get(&model, &key).unwrap())
                );
            }
        }
        let at_once = ViewFile::create(&disk, &folder.path().join("b")).unwrap();
        let at_once =
            at_once.write(model.iter().map(|(key, value)| (&key[..], Some(&value[..]))), &Covered::default());
        assert_eq!(at_once.unwrap().digest().unwrap(), file.snapshot().unwrap().digest().unwrap());
    }
}
