//! Typed values at a key, and sorted runs of them.

use std::marker::PhantomData;

use docket_contracts::page::Order;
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
        self.get(views)?.ok_or_else(|| ViewError::Unusable("a row is missing".into()))
    }

    pub(crate) fn put(&self, views: &mut dyn ViewsMut, value: &Value) -> Result<(), ViewError> {
        encode(value).map(|bytes| views.set(&self.0, Some(&bytes)))
    }

    /// As [`ViewsMut::add`].
    pub(crate) fn add(&self, views: &mut dyn ViewsMut, value: &Value) -> Result<(), ViewError> {
        encode(value).map(|bytes| views.add(&self.0, &bytes))
    }

    pub(crate) fn change(
        &self,
        views: &mut dyn ViewsMut,
        change: impl FnOnce(&mut Value),
    ) -> Result<(), ViewError> {
        let mut value = self.require(views)?;
        change(&mut value);
        self.put(views, &value)
    }

    pub(crate) fn remove(&self, views: &mut dyn ViewsMut) {
        views.set(&self.0, None);
    }
}

/// The values whose keys have a common beginning, in key order.
pub struct Rows<Value>(Key, PhantomData<Value>);

impl<Value: Serialize + DeserializeOwned> Rows<Value> {
    pub(crate) fn under(space: Space, prefix: impl KeyPart) -> Self {
        debug_assert!(space as u8 >= Space::FIRST_SORTED);
        Self(Key::new(space, prefix), PhantomData)
    }

    pub(crate) fn within(&self, prefix: impl KeyPart) -> Self {
        Self(self.0.then(prefix), PhantomData)
    }

    pub fn first(&self, views: &dyn Views) -> Result<Option<Value>, ViewError> {
        Ok(self.page(views, None::<()>, 1)?.pop())
    }

    pub fn all(&self, views: &dyn Views) -> Result<Vec<Value>, ViewError> {
        self.page(views, None::<()>, usize::MAX)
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
        self.page_in(Order::Ascending, views, after, limit)
    }

    pub fn page_in(
        &self,
        order: Order,
        views: &dyn Views,
        cursor: Option<impl KeyPart>,
        limit: usize,
    ) -> Result<Vec<Value>, ViewError> {
        let (start, end) = match (cursor.map(|cursor| self.0.then(cursor)), order) {
            (None, _) => (self.0.clone(), self.0.past()),
            (Some(after), Order::Ascending) => (after.past(), self.0.past()),
            (Some(before), Order::Descending) => (self.0.clone(), before),
        };
        views.scan(&start..&end, order, limit)?.iter().map(|(_, bytes)| decode(bytes)).collect()
    }
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>, ViewError> {
    postcard::to_io(value, Vec::with_capacity(256)).map_err(|error| ViewError::Unusable(error.to_string()))
}

fn decode<Value: DeserializeOwned>(bytes: &[u8]) -> Result<Value, ViewError> {
    postcard::from_bytes(bytes).map_err(|error| ViewError::Unusable(error.to_string()))
}

/// For a field of a value whose type postcard cannot take.
pub(crate) mod as_json {
    use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
    use serde::ser::{self, Serialize, Serializer};

    pub fn serialize<S: Serializer>(value: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(value).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        serde_json::from_str(<&str>::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
