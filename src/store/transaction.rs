//! One decision's turn with the state: it reads the views and appends records, all or none.

use std::sync::OnceLock;

use bytes::Bytes;
use docket_contracts::identity::{Actor, Identity};
use docket_contracts::{Id, Time};
use docket_log_format::record::{Raw, commitment};
use docket_log_format::{ContentRef, Hash, Record};
use docket_projections::views::Views;
use docket_projections::{Event, Head, Stamp, index};
use serde_json::value::{RawValue, to_raw_value};
use smallvec::SmallVec;
use ulid::Ulid;

use super::blobs::{Blob, IN_A_FILE};
use super::log::Entry;
use super::views::Mark;
use super::{State, Store, StoreError};

/// Room for a typical line and a seal, so that writing them allocates once.
const LINE_CAPACITY: usize = 704;

/// Whose doing a record is. It is serialised once for all the records of a request.
pub struct Author {
    minted: String,
    /// One that a caller gave, or that of the chain which the request has joined.
    chosen: OnceLock<String>,
    actor: Box<RawValue>,
    identity: Option<(Identity, Box<RawValue>)>,
}

impl Author {
    pub fn new(correlation_id: String, actor: &Actor, identity: Option<Identity>) -> Self {
        Self::with_actor(
            correlation_id,
            to_raw_value(actor).expect("an actor has only string keys"),
            identity,
        )
    }

    /// The same actor in the same chain, for an owner's records.
    pub fn on_behalf_of(&self, owner: &Identity) -> Self {
        Self::with_actor(self.correlation_id().into(), self.actor.clone(), Some(owner.clone()))
    }

    fn with_actor(minted: String, actor: Box<RawValue>, identity: Option<Identity>) -> Self {
        let identity = identity.map(|identity| {
            let json = to_raw_value(&identity).expect("an identity has only string keys");
            (identity, json)
        });
        Self { minted, chosen: OnceLock::new(), actor, identity }
    }

    pub fn correlation_id(&self) -> &str {
        self.chosen.get().unwrap_or(&self.minted)
    }

    pub fn into_correlation_id(self) -> String {
        self.chosen.into_inner().unwrap_or(self.minted)
    }

    pub fn correlate(&mut self, correlation_id: &str) {
        self.chosen = correlation_id.to_owned().into();
    }

    /// Continues an earlier request's chain, unless the caller has named one. It comes before any append.
    pub fn join(&self, correlation_id: &str) {
        self.chosen.get_or_init(|| correlation_id.into());
    }

    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref().map(|(identity, _)| identity)
    }
}

/// What a record may carry besides its event.
#[derive(Clone, Default)]
pub struct Extras<'a> {
    /// Content, and the id of the key to encrypt it under.
    pub content: Option<(u64, &'a [u8])>,
    /// Content keys to destroy once the record is durable, and before anyone is told that it is.
    pub erases: Vec<u64>,
    /// In place of the author's.
    pub correlation_id: Option<&'a str>,
    /// In place of `content`. [`Transaction::append_blob`] sets it.
    pub blob: Option<ContentRef>,
}

impl Extras<'_> {
    fn is_covered_by(&self, next: &Self) -> bool {
        let [key, next_key] = [self, next].map(|it| it.content.map(|(key, _)| key));
        key == next_key
            && self.correlation_id == next.correlation_id
            && self.erases.is_empty()
            && self.blob.is_none()
    }
}

pub struct Transaction<'a> {
    state: &'a mut State,
    store: &'a Store,
    now: Time,
    /// Where to return to unless the transaction is kept.
    start: Option<Savepoint>,
}

pub struct Savepoint {
    head: Head,
    views: Mark,
    records: usize,
    erased: usize,
}

impl<'a> Transaction<'a> {
    pub(super) fn begin(state: &'a mut State, store: &'a Store, now: Time) -> Self {
        let mut transaction = Self { state, store, now, start: None };
        transaction.start = Some(transaction.savepoint());
        transaction
    }

    pub(super) fn keep(mut self) {
        self.start = None;
    }

    pub fn savepoint(&self) -> Savepoint {
        let State { head, views, pending, .. } = &*self.state;
        Savepoint {
            head: head.clone(),
            views: views.mark(),
            records: pending.records.len(),
            erased: pending.erased.len(),
        }
    }

    pub fn roll_back(&mut self, to: Savepoint) {
        self.state.head = to.head;
        self.state.views.roll_back(to.views);
        self.state.pending.records.truncate(to.records);
        self.state.pending.erased.truncate(to.erased);
    }

    /// The views, with every record appended so far in them, durable or not.
    pub fn views(&self) -> &dyn Views {
        &self.state.views
    }

    pub fn head(&self) -> &Head {
        &self.state.head
    }

    pub fn epoch(&self) -> u64 {
        self.store.manifest.epoch
    }

    /// The clock's time, which expiries are judged by.
    pub fn now(&self) -> Time {
        self.now
    }

    /// The time that records get: the clock's, unless the clock has gone back.
    pub fn at(&self) -> Time {
        self.now.max(self.state.head.at)
    }

    pub fn random<const N: usize>(&self) -> [u8; N] {
        self.store.random.bytes()
    }

    pub fn new_uuid(&self) -> uuid::Uuid {
        uuid::Builder::from_unix_timestamp_millis(self.at().millis as u64, &self.random()).into_uuid()
    }

    /// A prefix and a ULID. The position leads its random part, so ids sort in the log's order.
    pub fn new_id(&self, prefix: &str) -> Id {
        self.id_after(self.state.head.position, prefix)
    }

    /// For the record that will follow that position.
    pub fn id_after(&self, position: u64, prefix: &str) -> Id {
        let random = u128::from(position) << 40 | u128::from(u64::from_le_bytes(self.random()) >> 24);
        let ulid = Ulid::from_parts(self.at().millis as u64, random);
        let mut id = SmallVec::<[u8; 48]>::from_slice(prefix.as_bytes());
        id.push(b'_');
        id.extend_from_slice(ulid.array_to_str(&mut [0; ulid::ULID_LEN]).as_bytes());
        str::from_utf8(&id).ok().and_then(|id| id.parse().ok()).expect("a ULID is an id")
    }

    /// The content key that is in use, or a fresh one if there is none or it was erased.
    pub fn content_key(&mut self, in_use: Option<u64>) -> Result<u64, StoreError> {
        match in_use {
            Some(key) if index::erasure(key).get(self.views())?.is_none() => Ok(key),
            _ => self.store.keys.allocate(&self.store.random),
        }
    }

    /// A hash of `digest` that dies with the content key; none if the key is gone.
    pub fn fingerprint(&self, content_key: u64, digest: &Hash) -> Result<Option<Hash>, StoreError> {
        Ok(self.store.keys.get(content_key)?.map(|key| key.fingerprint(digest)))
    }

    /// Appends a record, folds it into the views, and gives its position.
    pub fn append<E: Event>(
        &mut self,
        author: &Author,
        event: &E,
        extras: Extras,
    ) -> Result<u64, StoreError> {
        self.append_all(author, [(event, extras)])
    }

    /// The same for several, and gives the last position. Where one covers those before it, only that is folded.
    pub fn append_all<'e, E: Event + 'e>(
        &mut self,
        author: &Author,
        events: impl IntoIterator<Item = (&'e E, Extras<'e>), IntoIter: Clone>,
    ) -> Result<u64, StoreError> {
        if !self.state.leads {
            return Err(StoreError::NotLeading);
        }
        let (at, Store { keys, random, .. }) = (self.at(), self.store);
        let State { head, views, pending, written_time, .. } = &mut *self.state;
        if written_time.0 != at {
            *written_time = (at, at.to_string());
        }
        let (first, mut events) = (head.position + 1, events.into_iter().peekable());
        let room =
            events.clone().map(|(_, extras)| LINE_CAPACITY + extras.content.map_or(0, |(_, it)| it.len()));
        // They share one allocation. `sizes` has that of each line, and of each whole record.
        let (mut written, mut sizes) = (Vec::with_capacity(room.sum()), SmallVec::<[_; 1]>::new());
        let (mut key, mut covered, mut folded) = (None, 0, 0);
        while let Some((event, extras)) = events.next() {
            let is_covered = events
                .peek()
                .is_some_and(|(next, its)| event.is_covered_by(next) && extras.is_covered_by(its));
            let (position, start) = (head.position + covered + 1, written.len());
            let salted = extras.content.map(|(key, content)| (key, random.bytes(), content));
            let content =
                salted.map(|(key, salt, content)| ContentRef { key, commitment: commitment(&salt, content) });
            let record = Record {
                position,
                family: E::FAMILY.as_str().into(),
                seq: head.seq(E::FAMILY) + covered + 1,
                kind: E::TYPE.into(),
                at: written_time.1.as_str().into(),
                correlation_id: extras.correlation_id.unwrap_or(author.correlation_id()).into(),
                actor: Raw(author.actor.get()),
                identity: author.identity.as_ref().map(|(_, json)| Raw(json.get())),
                data: event,
                content: content.or(extras.blob),
                erases: extras.erases,
            };
            record.write(&mut written);
            let line_len = written.len() - start;
            if let Some((id, salt, content)) = salted {
                if covered == 0 {
                    key = keys.get(id)?;
                }
                key.as_ref().ok_or(StoreError::KeyLost(id))?.seal(
                    position,
                    (&salt, content),
                    random,
                    &mut written,
                );
            } else if extras.blob.is_some() {
                written.extend_from_slice(IN_A_FILE);
            }
            sizes.push((line_len, written.len() - start));

            if is_covered {
                covered += 1;
                continue;
            }
            let (identity, content_key) = (author.identity(), record.content.map(|content| content.key));
            let stamp = Stamp { position, covered, at, identity, content_key, bytes: written.len() - folded };
            docket_projections::apply(&record, &stamp, head, views)?;
            pending.erased.extend(record.erases);
            (covered, folded) = (0, written.len());
        }
        let mut written = Bytes::from(written);
        let entries = (first..)
            .zip(sizes)
            .map(|(position, (line_len, len))| Entry::of(position, written.split_to(len), line_len));
        pending.records.extend(entries.map(|entry| (E::FAMILY.as_str(), entry)));
        Ok(head.position)
    }

    /// Appends a record whose content is a blob.
    pub fn append_blob<E: Event>(
        &mut self,
        author: &Author,
        event: &E,
        blob: &mut Blob,
    ) -> Result<u64, StoreError> {
        if !self.store.keys.is_usable(blob.content.key)? {
            return Err(StoreError::Unavailable);
        }
        blob.is_recorded = true;
        self.append(author, event, Extras { blob: Some(blob.content), ..Extras::default() })
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if let Some(start) = self.start.take() {
            self.roll_back(start);
        }
        self.state.pending.grown.extend(self.state.views.settle());
    }
}
