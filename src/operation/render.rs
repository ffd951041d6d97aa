//! From a stored record to its public form. JSON is spliced from the stored bytes, not parsed into types.

use docket_projections::Snapshot;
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
        let record = entry.record()?;
        let Snapshot::<&RawValue> { state, content_at } = entry.parse(record.data.get())?;
        out.extend_from_slice(state.get().strip_suffix('}').unwrap_or_default().as_bytes());
        match content_at {
            Some(position) => {
                let holder = &store.read(record.family.parse().ok(), &[position], usize::MAX).await?[0];
                splice_content(store, holder, &holder.record()?, out)?;
            }
            None => splice_content(store, entry, &record, out)?,
        }
        out.push(b'}');
        Ok(())
    }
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
    let (Some(content), start) = (&record.content, out.len()) else { return Ok(()) };
    if !store.write_content(entry, content, out)? {
        out.extend_from_slice(br#"{"erased":true}"#);
    }
    match &mut out[start..] {
        [open @ b'{', _, .., b'}'] => {
            *open = b',';
            out.pop();
        }
        _ => out.truncate(start),
    }
    Ok(())
}
