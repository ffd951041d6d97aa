//! Views are rows of bytes in one key space. [`Row`], [`Rows`] and [`List`] give them types.

mod key;
mod list;
mod row;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use docket_contracts::page::Order;
use docket_contracts::{Code, Error};

pub use key::{Key, KeyPart, Space};
pub use list::List;
pub(crate) use row::as_json;
pub use row::{Row, Rows};

/// A key and its value.
pub type RawRow = (Vec<u8>, Vec<u8>);

pub trait Views {
    fn get(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>, ViewError>;

    /// The first rows of a range, which must lie in one sorted [`Space`].
    fn scan(&self, keys: Range<&[u8]>, order: Order, limit: usize) -> Result<Vec<RawRow>, ViewError>;
}

pub fn in_order<T>(
    mut ascending: impl DoubleEndedIterator<Item = T>,
    order: Order,
) -> impl Iterator<Item = T> {
    std::iter::from_fn(
        move || if order == Order::Ascending { ascending.next() } else { ascending.next_back() },
    )
}

pub trait ViewsMut: Views {
    /// Sets a row, or with no value removes it.
    fn set(&mut self, key: &[u8], value: Option<&[u8]>);

    /// Sets a row that is not there. If it is soon removed again, it costs less that way.
    fn add(&mut self, key: &[u8], value: &[u8]) {
        self.set(key, Some(value));
    }

    /// Gives `grow` a list's own row with `more` bytes at its end, and keeps as many as it says. Those who follow the
    /// list are woken.
    fn grow(
        &mut self,
        list: &List,
        more: usize,
        grow: &mut dyn FnMut(&mut [u8]) -> usize,
    ) -> Result<(), ViewError>;
}

#[derive(Debug, thiserror::Error)]
pub enum ViewError {
    #[error("the views are unusable: {0}")]
    Unusable(String),
    /// They may be sound all the same.
    #[error("the disk failed under the views: {0}")]
    Disk(String),
}

impl From<ViewError> for Error {
    fn from(error: ViewError) -> Self {
        match error {
            ViewError::Unusable(_) => {
                Code::Internal.because(format!("{error}; they can be rebuilt from the log"))
            }
            ViewError::Disk(_) => {
                Code::Unavailable.because("the server's disk failed; retry with the same key")
            }
        }
    }
}

/// Views in memory, for programs that fold an export and for tests.
pub type MemoryViews = BTreeMap<Vec<u8>, Vec<u8>>;

impl Views for MemoryViews {
    fn get(&self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>, ViewError> {
        Ok(BTreeMap::get(self, key).map(Cow::from))
    }

    fn scan(&self, keys: Range<&[u8]>, order: Order, limit: usize) -> Result<Vec<RawRow>, ViewError> {
        let rows = in_order(self.range(keys.start.to_vec()..keys.end.to_vec()), order).take(limit);
        Ok(rows.map(|(key, value)| (key.clone(), value.clone())).collect())
    }
}

impl ViewsMut for MemoryViews {
    fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        match value {
            Some(value) => self.insert(key.to_vec(), value.to_vec()),
            None => self.remove(key),
        };
    }

    fn grow(
        &mut self,
        list: &List,
        more: usize,
        grow: &mut dyn FnMut(&mut [u8]) -> usize,
    ) -> Result<(), ViewError> {
        let row = self.entry(list.key().to_vec()).or_insert_with(|| List::EMPTY.into());
        row.resize(row.len() + more, 0);
        let kept = grow(row);
        row.truncate(kept);
        Ok(())
    }
}
