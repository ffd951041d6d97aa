//! A file of the disk, as redb takes it.

use std::collections::BTreeSet;
use std::ops::Bound;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

const PAGE: u64 = 4 << 10;
/// Pages are filled this many at a time.
const STRETCH: usize = 256;
/// One large write would be cached, and later written back, as one large piece.
static PIECE: [u8; 16 << 10] = [0; 16 << 10];

#[derive(Debug)]
pub struct Backend {
    file: Box<dyn StorageBackend>,
    /// Only if it is prefilled.
    blanks: Option<Mutex<Blanks>>,
}

#[derive(Debug)]
struct Blanks {
    /// For each page, whether it is known to hold nothing yet.
    pages: Vec<bool>,
    /// The stretches that had such a page written since the last sync.
    begun: BTreeSet<usize>,
    /// How many there were.
    written: usize,
}

impl Backend {
    pub fn plain(file: Box<dyn StorageBackend>) -> Self {
        Self { file, blanks: None }
    }

    /// An fsync after a write to new blocks must also commit the file system's journal, and takes about three times as
    /// long as one after an overwrite. So the first fsync in a stretch fills the rest of it with zeros.
    pub fn prefilled(file: Box<dyn StorageBackend>) -> Result<Self, BackendError> {
        let pages = vec![false; file.len()?.div_ceil(PAGE) as usize];
        Ok(Self { blanks: Some(Mutex::new(Blanks { pages, begun: BTreeSet::new(), written: 0 })), file })
    }

    fn fill(&self, Blanks { pages, begun, written }: &mut Blanks) -> Result<(), BackendError> {
        // Commits of that size reach new blocks all the time, and zeros would only double what they write.
        if std::mem::take(written) >= STRETCH / 4 {
            begun.clear();
        }
        let pages_in_a_piece = PIECE.len() / PAGE as usize;
        while let Some(stretch) = begun.pop_first() {
            let (mut start, len) = ((stretch * STRETCH) as u64 * PAGE, self.file.len()?);
            let pieces =
                pages.chunks_mut(STRETCH).nth(stretch).unwrap_or_default().chunks_mut(pages_in_a_piece);
            for alike in pieces.flat_map(|piece| piece.chunk_by_mut(|a, b| a == b)) {
                let end = len.min(start + alike.len() as u64 * PAGE);
                if alike[0] {
                    alike.fill(false);
                    self.file.write(start, &PIECE[..(end - start) as usize])?;
                }
                start = end;
            }
        }
        Ok(())
    }
}

type Offset = Bound<u64>;

impl StorageBackend for Backend {
    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let Some(mut blanks) = self.blanks.as_ref().map(Mutex::lock) else { return self.file.set_len(len) };
        self.file.set_len(len)?;
        blanks.pages.resize(len.div_ceil(PAGE) as usize, true);
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        if let Some(mut blanks) = self.blanks.as_ref().map(Mutex::lock) {
            for page in (offset / PAGE) as usize..(offset + data.len() as u64).div_ceil(PAGE) as usize {
                // Never left short, or a later `set_len` would take what is written here for blank.
                if blanks.pages.len() <= page {
                    blanks.pages.resize(page + 1, false);
                }
                if std::mem::take(&mut blanks.pages[page]) {
                    blanks.begun.insert(page / STRETCH);
                    blanks.written += 1;
                }
            }
        }
        self.file.write(offset, data)
    }

    fn len(&self) -> Result<u64, BackendError> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.file.read(offset, out)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.blanks.iter().try_for_each(|blanks| self.fill(&mut blanks.lock()))?;
        self.file.sync_data()
    }

    fn close(&self) -> Result<(), BackendError> {
        self.file.close()
    }

    fn try_lock_range(&self, start: Offset, end: Offset) -> Result<bool, BackendError> {
        self.file.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Offset, end: Offset) -> Result<bool, BackendError> {
        self.file.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Offset, end: Offset) -> Result<(), BackendError> {
        self.file.lock_range(start, end)
    }

    fn lock_shared_range(&self, start: Offset, end: Offset) -> Result<(), BackendError> {
        self.file.lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Offset, end: Offset) -> Result<(), BackendError> {
        self.file.unlock_range(start, end)
    }

    fn query_lock_range(&self, start: Offset, end: Offset) -> Result<bool, BackendError> {
        self.file.query_lock_range(start, end)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use redb::backends::InMemoryBackend;

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 32, ..Config::default() })]

        #[test]
        fn zeros_never_cover_what_was_written(steps in prop::collection::vec((0..4, 0..2_500_000usize, 1..40_000usize), 0..30)) {
            let (file, mut model) = (Backend::prefilled(Box::new(InMemoryBackend::new())).unwrap(), Vec::new());
            for (step, at, len) in steps {
                match step {
                    0 => {
                        model.resize(at, 0);
                        file.set_len(at as u64).unwrap();
                    }
                    1 => file.sync_data().unwrap(),
                    _ if at / 2 + len <= model.len() => {
                        model[at / 2..][..len].fill(7);
                        file.write(at as u64 / 2, &vec![7; len]).unwrap();
                    }
                    _ => {}
                }
            }
            file.sync_data().unwrap();
            let mut read = vec![1; file.len().unwrap() as usize];
            file.read(0, &mut read).unwrap();
            prop_assert!(read == model);
        }
    }
}
