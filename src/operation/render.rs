//! From a stored record to its public form. JSON is spliced from the stored bytes, not parsed into types.

use docket_projections::Snapshot;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::store::log::Entry;
use crate::store::{Store, StoreError};

#[derive(Clone, Copy)]
pub enum Render {
    /// A form that one family has to itself.
    With(fn(&Store, &Entry, &mut Vec<u8>) -> Result<(), StoreError>),
    /// A [`Snapshot`]'s state, and then its content.
    Snapshot,
}

impl Render {
    /// Appends one JSON object.
    pub async fn write(self, store: &Store, entry: &Entry, out: &mut Vec<u8>) -> Result<(), StoreError> {
        if let Self::With(write) = self {
            return write(store, entry, out);
        }
        let Snapshot { state, content_at } = snapshot::<&RawValue>(entry)?;
        out.extend_from_slice(state.get().strip_suffix('}').unwrap_or_default().as_bytes());
        let earlier = match content_at {
            Some(position) => store.read(None, &[position], usize::MAX).await?.pop(),
            None => None,
        };
        let holder = earlier.as_ref().unwrap_or(entry);
        splice_content(store, holder, &holder.record()?, out)?;
        out.push(b'}');
        Ok(())
    }
}

pub(super) fn snapshot<'a, State: Deserialize<'a>>(entry: &'a Entry) -> Result<Snapshot<State>, StoreError> {
    entry.parse(entry.record()?.data.get())
}

/// Adds the members of a JSON object to the one that is being written.
pub fn splice(object: &[u8], out: &mut Vec<u8>) {
    if let [b'{', members @ .., b'}'] = object
        && !members.is_empty()
    {
        out.push(b',');
        out.extend_from_slice(members);
    }
}

/// Adds the members of a record's content, or says that they were erased.
pub fn splice_content(
    store: &Store,
    entry: &Entry,
    record: &docket_log_format::Record,
    out: &mut Vec<u8>,
) -> Result<(), StoreError> {
    match record.content.map(|content| store.content(entry, &content)).transpose()? {
        Some(Ok(content)) => splice(content.bytes(), out),
        Some(Err(_erased_at)) => splice(br#"{"erased":true}"#, out),
        None => {}
    }
    Ok(())
}
