//! Reading the records of a page, which may lie all over the log.

use std::sync::Arc;

use docket_contracts::log::Family;
use pollster::block_on;

use super::log::Entry;
use super::{Store, StoreError};

/// More pages than this at once are read as any other, so that threads stay few.
pub(super) const SHARED_PAGES: usize = 4;
const READERS: usize = 4;
/// Fewer are read sooner than they are handed over.
const LEAST_SHARED_OUT: usize = 32;
/// Records that are this far apart share no row.
const APART: u64 = 32;

impl Store {
    /// As [`Store::read`]. Scattered records are read on several other threads, so that their waits for the disk
    /// overlap and hold up no other request.
    pub async fn read_page(
        self: &Arc<Self>,
        family: Family,
        positions: &[u64],
        mut budget: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let gaps = positions.array_windows().filter(|[a, b]| a.abs_diff(*b) >= APART).count();
        let turn =
            (gaps >= LEAST_SHARED_OUT && !self.is_stepped).then(|| self.shared_pages.try_acquire().ok());
        let Some(Some(_turn)) = turn else {
            return self.read(Some(family), positions, budget).await;
        };
        let parts = positions.chunks(positions.len().div_ceil(READERS));
        let readers = Vec::from_iter(parts.clone().map(|part| {
            let (store, part) = (self.clone(), part.to_vec());
            tokio::task::spawn_blocking(move || block_on(store.read(Some(family), &part, budget / READERS)))
        }));
        let mut found = Vec::with_capacity(positions.len());
        for (part, reader) in parts.zip(readers) {
            let mut read = reader.await.expect("reading does not panic")?;
            if read.len() < part.len() {
                read = self.read(Some(family), part, budget).await?;
            }
            for entry in read {
                budget = budget.saturating_sub(entry.size());
                found.push(entry);
                if budget == 0 {
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }
}
