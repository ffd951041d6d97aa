//! Writing a segment that will never change: full pages of compressed rows, and no free space.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use redb::{CompactionMode, Database, ReadableDatabase, ReadableTable, TableHandle, WriteTransaction};

use super::row::{self, MAX_ROW_LEN};
use super::{Entry, segment};
use crate::store::backend::Backend;
use crate::store::error::{AtPath, guarded};
use crate::store::{Disk, Opening, StoreError};

const CACHE_BYTES: usize = 4 << 20;
/// How full a row is meant to be. Aiming higher would mean compressing more rows twice.
const AIM: usize = MAX_ROW_LEN * 96 / 100;
const MOST_FRAMES_PER_ROW: usize = 8 * MAX_ROW_LEN;

/// It takes its name only once it is whole. Dropped before that, it leaves nothing.
pub struct PackedSegment {
    transaction: WriteTransaction,
    database: Database,
    families: BTreeMap<String, Unwritten>,
    draft: Draft,
    path: PathBuf,
}

struct Draft {
    disk: Arc<dyn Disk>,
    path: PathBuf,
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _gone_if_it_was_finished = self.disk.remove_file(&self.path);
    }
}

/// A family's frames that are not yet in a row.
struct Unwritten {
    frames: Vec<u8>,
    /// How many bytes of frames should fill a row, going by the last one.
    fill: usize,
}

impl PackedSegment {
    pub(super) fn begin(disk: &Arc<dyn Disk>, path: PathBuf) -> Result<Self, StoreError> {
        let draft = Draft { disk: disk.clone(), path: path.with_file_name("packing.tmp") };
        let file = disk.open(&draft.path, Opening::Emptied).at(&draft.path)?;
        let (transaction, database) = at(&draft.path, || {
            let database =
                Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(Backend::plain(file))?;
            Ok((database.begin_write()?, database))
        })?;
        Ok(Self { transaction, database, families: BTreeMap::new(), draft, path })
    }

    /// A family's records must come in their order.
    pub fn add(&mut self, family: &str, entry: &Entry) -> Result<(), StoreError> {
        let unwritten = match self.families.get_mut(family) {
            Some(unwritten) => unwritten,
            None => {
                self.families.entry(family.into()).or_insert(Unwritten { frames: Vec::new(), fill: 2 * AIM })
            }
        };
        row::write_frame(entry, &mut unwritten.frames);
        while unwritten.frames.len() > unwritten.fill {
            at(&self.draft.path, || unwritten.write_row(family, &self.transaction))?;
        }
        Ok(())
    }

    /// Adds the records of another segment that pass their checksums, and says how many there were.
    pub(super) fn add_all(
        &mut self,
        other: &impl ReadableDatabase,
    ) -> Result<Result<u64, StoreError>, redb::Error> {
        let mut count = 0;
        for table in segment::tables(&other.begin_read()?, None)? {
            for stored in table.iter()? {
                for entry in
                    row::frames(&row::unpacked(stored?.1.value())).filter_map(|frame| frame.checked())
                {
                    if let Err(error) = self.add(table.name(), &entry) {
                        return Ok(Err(error));
                    }
                    count += 1;
                }
            }
        }
        Ok(Ok(count))
    }

    pub fn finish(self) -> Result<(), StoreError> {
        let Self { transaction, mut database, families, draft, path } = self;
        at(&draft.path, || {
            for (family, mut unwritten) in families {
                while !unwritten.frames.is_empty() {
                    unwritten.write_row(&family, &transaction)?;
                }
            }
            transaction.commit()?;
            database.compact(CompactionMode::Balanced)?;
            Ok(database.close()?)
        })?;
        draft.disk.rename_durably(&draft.path, &path)
    }
}

impl Unwritten {
    fn write_row(&mut self, family: &str, transaction: &WriteTransaction) -> Result<(), redb::Error> {
        loop {
            let (mut len, mut count, mut last) = (0, 0, 0);
            for frame in row::frames(&self.frames) {
                if count > 0 && len + frame.bytes.len() > self.fill {
                    break;
                }
                (len, count, last) = (len + frame.bytes.len(), count + 1, frame.position);
            }
            let row = row::compressed(&self.frames[..len]);
            self.fill = (len * AIM / row.len()).min(MOST_FRAMES_PER_ROW);
            if row.len() <= MAX_ROW_LEN || count == 1 {
                self.frames.drain(..len);
                transaction.open_table(segment::table(family))?.insert(last, &*row)?;
                return Ok(());
            }
        }
    }
}

fn at<T>(path: &Path, work: impl FnOnce() -> Result<T, redb::Error>) -> Result<T, StoreError> {
    guarded(work).map_err(|error| StoreError::file(path, error))
}
