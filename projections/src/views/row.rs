//! Typed values at a key, and sorted runs of them.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Key, KeyPart, Space, ViewError, Views, ViewsMut};

/// The place of one value. Values are in postcard, which cannot skip or flatten fields.
pub struct Row<Value>(Key, PhantomData<Value>);

impl<Value: Serialize + DeserializeOwned> Row<Value> {
    pub(crate) fn at(space: Space, key: impl KeyPart) -> Self {
        Self(Key::new(space, key), PhantomData)
    }

    pub fn get(&self, views: &dyn Views) -> Result<Option<Value>, ViewError> {
        views.get(&self.0)?.map(|bytes| decode(&bytes)).transpose()
    }

    /// The value, where another view says that there is one.
    pub fn require(&self, views: &dyn Views) -> Result<Value, ViewError> {
        self.get(views)?.ok_or_else(|| ViewError("a row is missing".into()))
    }

    pub(crate) fn put(&self, views: &mut dyn ViewsMut, value: &Value) -> Result<(), ViewError> {
        let bytes = postcard::to_stdvec(value).map_err(|error| ViewError(error.to_string()))?;
        views.set(&self.0, Some(bytes));
        Ok(())
    }
}

/// The values whose keys have a common beginning, in key order.
pub struct Rows<Value>(Key, PhantomData<Value>);

impl<Value: Serialize + DeserializeOwned> Rows<Value> {
    pub(crate) fn under(space: Space, prefix: impl KeyPart) -> Self {
        debug_assert!(space as u8 >= Space::FIRST_SORTED);
        Self(Key::new(space, prefix), PhantomData)
    }

    pub fn row(&self, rest: impl KeyPart) -> Row<Value> {
        Row(self.0.then(rest), PhantomData)
    }

    pub fn page(
        &self,
        views: &dyn Views,
        after: Option<impl KeyPart>,
        limit: usize,
    ) -> Result<Vec<Value>, ViewError> {
        let start = after.map_or_else(|| self.0.clone(), |after| self.0.then(after).past());
        views.scan(&start..&self.0.past(), limit)?.iter().map(|(_, bytes)| decode(bytes)).collect()
    }
}

fn decode<Value: DeserializeOwned>(bytes: &[u8]) -> Result<Value, ViewError> {
    postcard::from_bytes(bytes).map_err(|error| ViewError(error.to_string()))
}
