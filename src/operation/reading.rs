//! What an operation has to hand outside its turn: while it waits, and while it makes its reply.

use std::sync::Arc;
use std::time::Duration;

use docket_contracts::Error;
use docket_contracts::cards::Cards;
use docket_contracts::log::Family;
use docket_contracts::page::Page;
use docket_log_format::Hash;
use docket_projections::views::{List, ViewError, Views};
use docket_projections::{Snapshot, access, index};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::Descriptor;
use super::links::Links;
use super::render::{Render, splice};
use super::reply::{Rendered, Revised};
use crate::git::Checkouts;
use crate::policy::PolicyPort;
use crate::search::Search;
use crate::store::log::Entry;
use crate::store::{Content, Reserve, Store, StoreError, Topic};

/// A page ends early, with a `next`, once its records come to this much.
pub const PAGE_BYTES: usize = 8 << 20;

/// What all requests share.
pub struct Services {
    pub store: Arc<Store>,
    pub reserve: Reserve,
    pub cards: Cards,
    /// Of every operation.
    pub descriptors: Vec<Descriptor>,
    pub policy: Box<dyn PolicyPort>,
    pub checkouts: Arc<Checkouts>,
    pub search: Search,
    pub links: Links,
    /// Turns at reading a blob, and at comparing two. They bound the memory that those take.
    pub blob_reads: Arc<Semaphore>,
    pub diffs: Arc<Semaphore>,
    /// See [`Pacer`](super::Pacer).
    pub fast_lanes: Arc<Semaphore>,
    pub rooms: super::Rooms,
    /// Cancelled when the server begins to shut down.
    pub stopping: CancellationToken,
}

impl Services {
    /// Ends when, counted from this call, a commit may concern `topic` or a key, or the server is stopping.
    pub(super) fn next_change(&self, topic: Topic) -> impl Future<Output = ()> {
        let keys = Topic::of(&index::by_family(Family::Access.as_str()));
        let (grown, keys_changed) = (self.store.next_commit(topic), self.store.next_commit(keys));
        async {
            tokio::select! {
                () = grown => {}
                () = keys_changed => {}
                () = self.stopping.cancelled() => {}
            }
        }
    }
}

pub struct Reading {
    pub services: Arc<Services>,
    pub key_hash: Hash,
}

impl Reading {
    pub fn store(&self) -> &Store {
        &self.services.store
    }

    /// Whether the caller's key is still good, for requests that last.
    pub fn key_is_live(&self) -> Result<bool, StoreError> {
        let key = self.store().peek(|views| access::key_by_hash(&self.key_hash).get(views))?;
        Ok(key.is_some_and(|key| key.is_live(self.store().now())))
    }

    /// Waits until `is_time`, which is asked again whenever `list` grows. Whatever else ends the
    /// wait, such as a revoked key or a failed store, is for the decision that follows to report.
    pub async fn wait_until(
        &self,
        most: Duration,
        list: &List,
        mut is_time: impl FnMut(&dyn Views) -> Result<bool, ViewError> + Send,
    ) {
        let wait = async {
            while !most.is_zero() && !self.services.stopping.is_cancelled() {
                let change = self.services.next_change(Topic::of(list));
                match (self.key_is_live(), self.store().peek(&mut is_time)) {
                    (Ok(true), Ok(false)) => change.await,
                    _ => break,
                }
            }
        };
        let _timed_out = tokio::time::timeout(most, wait).await;
    }

    async fn entry(&self, position: u64) -> Result<Entry, StoreError> {
        Ok(self.store().read(None, &[position], usize::MAX).await?.swap_remove(0))
    }

    async fn render<T>(&self, entry: &Entry, render: Render) -> Result<Rendered<T>, Error> {
        let mut json = Vec::with_capacity(entry.size());
        render.write(self.store(), entry, &mut json).await?;
        Ok(json.into())
    }

    /// The content of the record at a position; none if it is erased.
    pub async fn content(&self, position: u64) -> Result<Option<Content>, Error> {
        self.content_of(&self.entry(position).await?).await
    }

    pub async fn content_of(&self, entry: &Entry) -> Result<Option<Content>, Error> {
        Ok(self.content_or_erasure(entry).await?.and_then(Result::ok))
    }

    /// As [`Store::content`] gives it, if the record has any.
    pub async fn content_or_erasure(&self, entry: &Entry) -> Result<Option<Result<Content, u64>>, Error> {
        let Some(content) = entry.record()?.content else { return Ok(None) };
        if !entry.has_blob() {
            return Ok(Some(self.store().content(entry, &content)?));
        }
        let turn = self.services.blob_reads.clone().acquire_owned().await;
        let (store, entry) = (self.services.store.clone(), entry.clone());
        let read = tokio::task::spawn_blocking(move || (store.content(&entry, &content), turn));
        Ok(Some(read.await.expect("reading does not panic").0?))
    }

    /// Content that is JSON, with its type.
    pub async fn text<T: DeserializeOwned>(&self, position: u64) -> Result<Option<T>, Error> {
        let entry = self.entry(position).await?;
        let content = self.content_of(&entry).await?;
        Ok(content.map(|it| entry.parse(&String::from_utf8_lossy(it.bytes()))).transpose()?)
    }

    /// The public form of one record.
    pub async fn one<T>(&self, position: u64, render: Render) -> Result<Rendered<T>, Error> {
        self.render(&self.entry(position).await?, render).await
    }

    /// The snapshot at a position, with its revision.
    pub async fn snapshot<T>(&self, position: u64) -> Result<Revised<Rendered<T>>, Error> {
        #[derive(Deserialize)]
        struct State {
            revision: u64,
        }
        let entry = self.entry(position).await?;
        let Snapshot::<State> { state, .. } = entry.parse(entry.record()?.data.get())?;
        Ok(Revised(state.revision, self.render(&entry, Render::Snapshot).await?))
    }

    /// `{"items":[…]}`, with the members of `rest` after it.
    pub async fn list<T>(
        &self,
        entries: &[Entry],
        render: Render,
        rest: impl Serialize,
    ) -> Result<Rendered<T>, Error> {
        let mut list = Items::with_capacity(entries.iter().map(Entry::size).sum());
        for entry in entries {
            render.write(self.store(), entry, list.next()).await?;
        }
        Ok(list.close(rest))
    }

    /// A page of snapshots, from the cursor and the position of each.
    pub async fn snapshots<T>(
        &self,
        family: Family,
        mut page: Page<(String, u64)>,
    ) -> Result<Rendered<Page<T>>, Error> {
        let positions: Vec<u64> = page.items.iter().map(|(_, position)| *position).collect();
        let entries = self.services.store.read_page(family, &positions, PAGE_BYTES).await?;
        let (mut list, mut count) = (Items::with_capacity(entries.iter().map(Entry::size).sum()), 0);
        while count < entries.len() && list.0.len() < PAGE_BYTES {
            Render::Snapshot.write(self.store(), &entries[count], list.next()).await?;
            count += 1;
        }
        if count < positions.len() {
            page.next = Some(page.items.swap_remove(count - 1).0);
        }
        Ok(list.close(json!({"next": page.next, "position": page.position})))
    }
}

/// A list that is being written.
struct Items(Vec<u8>);

impl Items {
    const START: &[u8] = br#"{"items":["#;

    fn with_capacity(bytes: usize) -> Self {
        let mut json = Vec::with_capacity(bytes + 128);
        json.extend_from_slice(Self::START);
        Self(json)
    }

    fn next(&mut self) -> &mut Vec<u8> {
        if self.0.len() > Self::START.len() {
            self.0.push(b',');
        }
        &mut self.0
    }

    fn close<T>(mut self, rest: impl Serialize) -> Rendered<T> {
        self.0.push(b']');
        splice(&serde_json::to_vec(&rest).expect("it has only string keys"), &mut self.0);
        self.0.push(b'}');
        self.0.into()
    }
}
