//! The log as a folder of redb files, each named after its first position.
//!
//! redb walks a whole file after a crash, so only the newest segment is ever open for writing and
//! its size is bounded. The others are packed once, and then never change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use parking_lot::RwLock;
use quick_cache::sync::Cache;
use redb::{Database, ReadOnlyDatabase};

use super::segment::{self, BySize, Reader, Unpacked};
use super::{Batch, Entry, Log, PackedSegment, row};
use crate::store::backend::Backend;
use crate::store::error::{AtPath, guarded, is_the_disks};
use crate::store::{Disk, Folder, Opening, StoreError};

const ACTIVE_CACHE_BYTES: usize = 4 << 20;
const CLOSED_CACHE_BYTES: usize = 256 << 10;
const UNPACKED_CACHE_BYTES: u64 = 8 << 20;
const LEAST_STRETCH: usize = 256;
const OPEN_CLOSED_SEGMENTS: usize = 64;

pub struct RedbLog {
    disk: Arc<dyn Disk>,
    folder: PathBuf,
    segment_bytes: u64,
    segments: RwLock<Option<Segments>>,
    closed: Cache<u64, Arc<ReadOnlyDatabase>>,
    unpacked: Unpacked,
    /// No segment that begins before this position is left to pack; 0 until that is known.
    packed_up_to: AtomicU64,
}

struct Segments {
    /// The first position of each, the active one last.
    firsts: Vec<u64>,
    /// None in a log that is only read.
    active: Option<Database>,
    /// The bytes that the active one holds.
    filled: AtomicU64,
}

impl RedbLog {
    /// A segment is closed once it holds `segment_bytes` of records.
    pub fn new(folder: &Folder, segment_bytes: u64) -> Self {
        Self {
            disk: folder.disk.clone(),
            folder: folder.log(),
            segment_bytes,
            segments: RwLock::new(None),
            closed: Cache::new(OPEN_CLOSED_SEGMENTS),
            unpacked: Unpacked::with_weighter(256, UNPACKED_CACHE_BYTES, BySize),
            packed_up_to: AtomicU64::new(0),
        }
    }

    /// A log whose segments are all closed, which this changes nothing in.
    pub fn read_only(folder: &Folder) -> Result<Self, StoreError> {
        let log = Self::new(folder, 0);
        *log.segments.write() =
            Some(Segments { firsts: log.list()?, active: None, filled: AtomicU64::new(0) });
        Ok(log)
    }

    /// Removes the segments that begin after a position.
    pub fn cut_after(&self, position: u64) -> Result<(), StoreError> {
        let beyond = self.list()?.into_iter().filter(|first| *first > position).map(|first| self.path(first));
        beyond.into_iter().try_for_each(|path| self.disk.discard(&path))
    }

    /// Makes the next append begin a segment at this position.
    pub fn go_on_at(&self, position: u64) -> Result<(), StoreError> {
        self.begin_segment(Vec::new(), position).map(drop)
    }

    pub(in crate::store) fn begin_packed(&self, first: u64) -> Result<PackedSegment, StoreError> {
        PackedSegment::begin(&self.disk, self.path(first))
    }

    fn path(&self, first: u64) -> PathBuf {
        self.folder.join(format!("{first:020}.redb"))
    }

    fn list(&self) -> Result<Vec<u64>, StoreError> {
        let names = self.disk.list(&self.folder).at(&self.folder)?;
        let mut firsts: Vec<u64> =
            names.iter().filter_map(|name| name.strip_suffix(".redb")?.parse().ok()).collect();
        firsts.sort_unstable();
        Ok(firsts)
    }

    /// Adds an empty segment. It takes its name only once it is a database that can be opened.
    fn begin_segment(&self, mut firsts: Vec<u64>, first: u64) -> Result<Segments, StoreError> {
        let draft = self.folder.join("next.tmp");
        let active = self.open_for_writing(&draft, Opening::Emptied)?.0;
        self.disk.rename_durably(&draft, &self.path(first))?;
        firsts.push(first);
        Ok(Segments { firsts, active: Some(active), filled: AtomicU64::new(0) })
    }

    fn roll_over(&self, first: u64) -> Result<(), StoreError> {
        let mut segments = self.segments.write();
        let Segments { firsts, active, .. } = segments.take().ok_or(StoreError::Unavailable)?;
        // A clean close comes first, so that no closed segment ever needs repair.
        guarded(|| Ok(active.map(Database::close).transpose()?)).map_err(failed)?;
        *segments = Some(self.begin_segment(firsts, first)?);
        Ok(())
    }

    fn closed_segment(&self, first: u64) -> Result<Arc<ReadOnlyDatabase>, redb::Error> {
        self.closed.get_or_insert_with(&first, || {
            let file = Backend::plain(self.disk.open(&self.path(first), Opening::ToRead)?);
            Ok(Arc::new(
                Database::builder().set_cache_size(CLOSED_CACHE_BYTES).open_read_only_with_backend(file)?,
            ))
        })
    }

    /// Gives the file's length too.
    fn open_for_writing(&self, path: &Path, opening: Opening) -> Result<(Database, u64), StoreError> {
        let file = self.disk.open(path, opening).at(path)?;
        let len = file.len().at(path)?;
        if opening == Opening::Existing && len == 0 {
            return Err(StoreError::file(path, "the segment is empty"));
        }
        self.disk.forget_cached(path).at(path)?;
        let file = Backend::prefilled(file).at(path)?;
        guarded(|| {
            Ok((Database::builder().set_cache_size(ACTIVE_CACHE_BYTES).create_with_backend(file)?, len))
        })
        .at(path)
    }

    /// Reads into `found` until it is done or comes to a record that is not there.
    fn read_into(
        &self,
        Segments { firsts, active, .. }: &Segments,
        (family, positions, mut budget): (Option<&str>, &[u64], usize),
        found: &mut Vec<Entry>,
    ) -> Result<(), redb::Error> {
        let absent = || redb::Error::Corrupted("it is missing or fails its checksum".into());
        let segment_of = |position: &u64| firsts.partition_point(|first| first <= position);
        for run in positions.chunk_by(|a, b| segment_of(a) == segment_of(b)) {
            let closed;
            let mut reader = match (segment_of(&run[0]), active) {
                (0, _) => return Err(absent()),
                (count, Some(active)) if count == firsts.len() => {
                    Reader::new(active, family, &self.unpacked)?
                }
                (count, _) => {
                    closed = self.closed_segment(firsts[count - 1])?;
                    Reader::new(&*closed, family, &self.unpacked)?
                }
            };
            reader.shares =
                run.len() >= LEAST_STRETCH && run[0].abs_diff(run[run.len() - 1]) < run.len() as u64;
            for position in run {
                let entry = reader.find(*position)?.ok_or_else(absent)?;
                budget = budget.saturating_sub(entry.size());
                found.push(entry);
                if budget == 0 {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Log for RedbLog {
    async fn recover(&self) -> Result<u64, StoreError> {
        let mut segments = self.segments.write();
        // redb refuses all work after an I/O error until it is opened again.
        *segments = None;
        // The newest segment may have been given its name, and the process have ended before that was durable.
        self.disk.sync_folder(&self.folder).at(&self.folder)?;
        let firsts = self.list()?;
        let Some(&first) = firsts.last() else {
            *segments = Some(self.begin_segment(firsts, 1)?);
            return Ok(0);
        };
        let path = self.path(first);
        let (active, filled) = self.open_for_writing(&path, Opening::Existing).map_err(|error| {
            let gap = self.disk.read(&path).ok().flatten().and_then(|file| row::first_gap(&file, first));
            gap.map_or(error.clone(), |position| {
                StoreError::damaged(position, format!("its segment cannot be repaired ({error})"))
            })
        })?;
        let last =
            guarded(|| segment::last_position(&active)).map_err(|error| StoreError::file(&path, error))?;
        *segments = Some(Segments {
            firsts,
            active: Some(active),
            filled: AtomicU64::new(last.map_or(0, |_| filled)),
        });
        Ok(last.unwrap_or(first - 1))
    }

    async fn append(&self, Batch { records, .. }: Batch<'_>) -> Result<(), StoreError> {
        let Some((_, first)) = records.first() else { return Ok(()) };
        let is_full = |segments: &Segments| segments.filled.load(Ordering::Relaxed) >= self.segment_bytes;
        if self.segments.read().as_ref().is_some_and(is_full) {
            self.roll_over(first.position)?;
        }
        let segments = self.segments.read();
        let Some(Segments { active: Some(active), filled, .. }) = segments.as_ref() else {
            return Err(StoreError::Unavailable);
        };
        filled.fetch_add(records.iter().map(|(_, entry)| entry.size() as u64).sum(), Ordering::Relaxed);
        guarded(|| segment::append(active, records)).map_err(failed)
    }

    async fn read(
        &self,
        family: Option<&str>,
        positions: &[u64],
        budget: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let segments = self.segments.read();
        let segments = segments.as_ref().ok_or(StoreError::Unavailable)?;
        let mut found = Vec::with_capacity(positions.len());
        match guarded(|| self.read_into(segments, (family, positions, budget), &mut found)) {
            Ok(()) => Ok(found),
            Err(redb::Error::Corrupted(cause)) => Err(StoreError::damaged(positions[found.len()], cause)),
            Err(error) if is_the_disks(&error) => Err(failed(error)),
            Err(error) => Err(StoreError::damaged(positions[found.len()], error)),
        }
    }

    async fn pack(&self) -> Result<bool, StoreError> {
        let firsts = self.segments.read().as_ref().ok_or(StoreError::Unavailable)?.firsts.clone();
        let is_packed =
            |first| guarded(|| segment::is_packed(&*self.closed_segment(first)?)).unwrap_or(false);
        // They are packed in order, so after a start only the newest need a look.
        let done = self.packed_up_to.load(Ordering::Relaxed);
        let left = firsts
            .array_windows()
            .rev()
            .take_while(|[first, _]| *first >= done && (done > 0 || !is_packed(*first)));
        let Some(&[first, next]) = left.last() else {
            self.packed_up_to.store(firsts[firsts.len() - 1], Ordering::Relaxed);
            return Ok(false);
        };
        // The copy must not take the room that commits need.
        if self.disk.free_and_total(&self.folder).at(&self.folder)?.0 < self.segment_bytes.saturating_mul(2) {
            return Ok(false);
        }
        let mut packed = self.begin_packed(first)?;
        match guarded(|| packed.add_all(&*self.closed_segment(first)?)).ok().transpose()? {
            Some(count) if count == next - first => packed.finish()?,
            _ => {
                tracing::error!(first, "a damaged segment is left as it is; `docket verify` names the record")
            }
        }
        self.closed.remove(&first);
        self.packed_up_to.store(next, Ordering::Relaxed);
        Ok(true)
    }

    async fn close(&self) {
        *self.segments.write() = None;
        self.closed.clear();
    }
}

fn failed(error: redb::Error) -> StoreError {
    StoreError::Log(error.to_string())
}
