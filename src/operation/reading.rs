//! What an operation has to hand while it makes its reply.

use std::sync::Arc;

use docket_contracts::Error;
use docket_contracts::foundation::CardState;
use docket_contracts::log::Family;
use docket_log_format::Hash;
use docket_projections::access;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::Rendered;
use crate::store::log::Entry;
use crate::store::{Store, StoreError};

/// A page ends early, with a `next`, once its records come to this much.
pub const PAGE_BYTES: usize = 8 << 20;

/// Appends a stored record's public form, as JSON.
pub type Render = fn(&Store, &Entry, &mut Vec<u8>) -> Result<(), StoreError>;

/// What all requests share.
pub struct Services {
    pub store: Arc<Store>,
    pub cards: Vec<CardState>,
    /// Cancelled when the server begins to shut down.
    pub stopping: CancellationToken,
}

pub struct Reading {
    pub services: Arc<Services>,
    pub key_hash: Hash,
}

impl Reading {
    pub fn store(&self) -> &Store {
        &self.services.store
    }

    /// Whether the caller's key is still good, for replies that outlast their decision.
    pub fn key_is_live(&self) -> Result<bool, StoreError> {
        let key = self.store().peek(|views| access::key_by_hash(&self.key_hash).get(views))?;
        Ok(key.is_some_and(|key| key.is_live(self.store().now())))
    }

    /// The public form of one record.
    pub async fn one<T>(&self, family: Family, position: u64, render: Render) -> Result<Rendered<T>, Error> {
        let entry = &self.store().read(Some(family), &[position], usize::MAX).await?[0];
        let mut json = Vec::with_capacity(entry.size());
        render(self.store(), entry, &mut json)?;
        Ok(json.into())
    }

    /// `{"items":[…]}`, with the members of `rest` after it.
    pub fn list<T>(
        &self,
        entries: &[Entry],
        render: Render,
        rest: impl Serialize,
    ) -> Result<Rendered<T>, Error> {
        let mut json = Vec::with_capacity(entries.iter().map(Entry::size).sum::<usize>() + 128);
        json.extend_from_slice(br#"{"items":["#);
        for (index, entry) in entries.iter().enumerate() {
            if index > 0 {
                json.push(b',');
            }
            render(self.store(), entry, &mut json)?;
        }
        json.push(b']');
        match serde_json::to_vec(&rest).expect("it has only string keys").as_slice() {
            [b'{', members @ .., b'}'] if !members.is_empty() => json.extend(b",".iter().chain(members)),
            _ => {}
        }
        json.push(b'}');
        Ok(json.into())
    }
}
