//! The disk: what the store takes of it, and the reserve that is kept for what is urgent.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use docket_contracts::{Code, Error};

use super::error::AtPath;
use super::{Folder, StoreError};

const USUAL_RESERVE: u64 = 256 << 20;
/// About what a commit of its own takes of the disk.
const BYTES_PER_REQUEST: u64 = 16 << 10;

pub struct Reserve {
    folder: Folder,
    pub bytes: u64,
    is_reached: AtomicBool,
    /// Half of what was free when it was reached.
    kept_for_people: AtomicU64,
    /// What other callers may use until the next look.
    left_for_programs: AtomicU64,
}

impl Reserve {
    /// By default it is a tenth of a small disk.
    pub fn new(folder: &Folder, bytes: Option<u64>) -> Result<Self, StoreError> {
        let (_, total) = folder.free_and_total()?;
        let bytes = bytes.unwrap_or(USUAL_RESERVE.min(total / 10));
        let reserve = Self {
            folder: folder.clone(),
            bytes,
            is_reached: false.into(),
            kept_for_people: 0.into(),
            left_for_programs: 0.into(),
        };
        reserve.look();
        Ok(reserve)
    }

    pub fn look(&self) {
        let Ok((free, _)) = self.folder.free_and_total() else { return };
        match (self.is_reached.swap(free < self.bytes, Relaxed), free < self.bytes) {
            (false, true) => {
                self.kept_for_people.store(free / 2, Relaxed);
                tracing::warn!(free, "only the disk's reserve is left, so only what is urgent goes on")
            }
            (true, false) => tracing::info!(free, "the disk has room again"),
            _ => {}
        }
        self.left_for_programs.store(free.saturating_sub(self.kept_for_people.load(Relaxed)), Relaxed);
    }

    /// As of the last look.
    pub fn is_reached(&self) -> bool {
        self.is_reached.load(Relaxed)
    }

    /// Takes room for a request with a body of that size from the half that is not kept for people.
    pub fn lend(&self, bytes: usize) -> bool {
        let cost = BYTES_PER_REQUEST + 2 * bytes as u64;
        self.left_for_programs.try_update(Relaxed, Relaxed, |left| left.checked_sub(cost)).is_ok()
    }

    pub fn refusal(&self) -> Error {
        let limit = self.bytes;
        let problem = format!(
            "the server's disk has less free than its reserve of {limit} bytes, so only stops, denials, revocations, erasures and people's reads go on"
        );
        Code::Unavailable.because(problem).with("limit", limit)
    }
}

impl Folder {
    pub fn free_and_total(&self) -> Result<(u64, u64), StoreError> {
        self.disk.free_and_total(self.path()).at(self.path())
    }

    /// What the log, the blobs and the views take of the disk.
    pub fn sizes(&self) -> Result<[u64; 3], StoreError> {
        Ok([size(&self.log())?, size(&self.blobs())?, size(&self.views())?])
    }
}

fn size(folder: &Path) -> Result<u64, StoreError> {
    use std::os::unix::fs::MetadataExt;
    // A file may go between the listing and the look at it.
    let files = fs::read_dir(folder).at(folder)?.filter_map(|file| file.ok()?.metadata().ok());
    Ok(files.map(|file| 512 * file.blocks()).sum())
}
