//! A file of the disk, as redb takes it.

use std::ops::Bound;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

const STRETCH: u64 = 1 << 20;
static PIECE: [u8; 16 << 10] = [0; 16 << 10];

#[derive(Debug)]
pub struct Backend {
    file: Box<dyn StorageBackend>,
    /// If it is prefilled: for each stretch, whether it is known to hold nothing yet.
    blank: Option<Mutex<Vec<bool>>>,
}

impl Backend {
    pub fn plain(file: Box<dyn StorageBackend>) -> Self {
        Self { file, blank: None }
    }

    /// An fsync after a write to new blocks must also commit the file system's journal, and takes about three times as
    /// long as one after an overwrite. So this fills each stretch with zeros when it is first touched.
    pub fn prefilled(file: Box<dyn StorageBackend>) -> Result<Self, BackendError> {
        Ok(Self { blank: Some(Mutex::new(vec![false; file.len()?.div_ceil(STRETCH) as usize])), file })
    }
}

type Offset = Bound<u64>;

impl StorageBackend for Backend {
    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let Some(mut blank) = self.blank.as_ref().map(Mutex::lock) else { return self.file.set_len(len) };
        self.file.set_len(len)?;
        blank.resize(len.div_ceil(STRETCH) as usize, true);
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let Some(mut blank) = self.blank.as_ref().map(Mutex::lock) else {
            return self.file.write(offset, data);
        };
        for stretch in offset / STRETCH..(offset + data.len() as u64).div_ceil(STRETCH) {
            if blank.get_mut(stretch as usize).is_some_and(std::mem::take) {
                let start = stretch * STRETCH;
                let end = self.file.len()?.min(start + STRETCH);
                // One large write would be cached, and later written back, as one large piece.
                for start in (start..end).step_by(PIECE.len()) {
                    self.file.write(start, &PIECE[..PIECE.len().min((end - start) as usize)])?;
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
