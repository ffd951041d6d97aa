//! The steps that every operation takes, each written once: identify, check the flag, authorize,
//! validate, look up the idempotency key, check the revision, decide, commit, reply.

mod admission;
mod answer;
mod audit;
mod body;
mod catalog;
mod execute;
mod identify;
mod request;

use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use docket_contracts::access::Key;
use docket_contracts::{Code, Error, Id};
use docket_log_format::Hash;
use futures_util::FutureExt;
use hyper::HeaderMap;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use admission::{Gate, Pass, Rank};
pub use answer::Answer;
use audit::Tally;
use body::{Incoming, LARGE_BYTES, Turns};
pub use body::{most_bytes, read_up_to};
pub use catalog::{Catalog, Entry, Shapes};
use execute::Stop;
pub use identify::LOCAL_OWNER;
use identify::Party;
use request::{Marks, Request};
pub use request::{Target, parse_body};

use crate::git::Checkouts;
use crate::operation::{Caller, FAST_LANES, Media, Payload, Services};
use crate::policy::{Allowlist, PolicyPort, PolicyService};
use crate::search::Search;
use crate::settings::{Settings, seconds};
use crate::store::{Author, Reserve, Store};

const LARGE_AT_ONCE: usize = 3;

pub struct Pipeline {
    pub services: Arc<Services>,
    pub catalog: Catalog,
    pub waiting: Arc<Gate>,
    pub streams: Arc<Gate>,
    pub turns: Turns,
    pub stall: Duration,
    tally: Tally,
}

/// How much of a request this node does. A follower answers some itself, once the leader has audited them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Share {
    Whole,
    /// It answers with the position that the follower must have reached.
    TheAudit,
    AllButTheAudit,
}

#[derive(Clone, Copy)]
pub enum Status {
    Done,
    Created,
    /// It goes on after the reply.
    Accepted,
}

pub struct Success {
    pub status: Status,
    pub revision: Option<u64>,
    pub media: Media,
    pub payload: Payload,
    /// To be held for as long as the payload is being sent.
    pub pass: Option<Pass>,
}

impl Success {
    fn holding(self, pass: Pass) -> Self {
        let pass = match &self.payload {
            Payload::Whole(body) => pass.for_reply(body.len()),
            Payload::Feed(_) | Payload::Chunks(_) => Some(pass),
        };
        Self { pass, ..self }
    }
}

impl Pipeline {
    pub fn new(store: Arc<Store>, catalog: Catalog, settings: &Settings) -> anyhow::Result<Self> {
        let Settings { cards, limits, .. } = settings;
        let policy: Box<dyn PolicyPort> = match &settings.policy_url {
            Some(url) => Box::new(
                PolicyService::new(url, seconds(settings.policy_timeout_seconds))
                    .context("cannot use policy_url")?,
            ),
            None => Box::new(Allowlist),
        };
        let checkouts = Checkouts::new(
            settings
                .host_id
                .as_ref()
                .or(store.manifest().node.as_ref())
                .map_or("local".into(), Id::to_string),
            settings.repo_roots.clone(),
            seconds(settings.git_timeout_seconds),
        );
        let services = Services {
            reserve: Reserve::new(store.folder(), settings.reserve_bytes)?,
            store,
            cards: cards.clone(),
            descriptors: catalog.0.iter().map(|entry| entry.descriptor).collect(),
            policy,
            checkouts,
            search: Search::default(),
            links: Default::default(),
            blob_reads: Semaphore::new(LARGE_AT_ONCE).into(),
            diffs: Semaphore::new(1).into(),
            fast_lanes: Semaphore::new(FAST_LANES).into(),
            rooms: Default::default(),
            stopping: CancellationToken::new(),
        };
        Ok(Self {
            services: Arc::new(services),
            catalog,
            waiting: Gate::new("waiting requests", limits.waiting, limits.waiting_per_key),
            streams: Gate::new("open streams", limits.streams, limits.streams_per_key),
            turns: Turns::new(LARGE_AT_ONCE),
            stall: limits.stall(),
            tally: Tally::default(),
        })
    }

    pub fn store(&self) -> &Store {
        &self.services.store
    }

    /// Takes a request through every step. One that has no `target` is refused, and audited too.
    pub async fn call(
        &self,
        target: Result<Target<'_>, Error>,
        share: Share,
        headers: &HeaderMap,
        body: &mut impl Incoming,
    ) -> Answer {
        let sent = request::correlation_id(headers);
        let from_header = sent.as_ref().ok().and_then(Option::as_deref);
        let correlation_id = from_header.map_or_else(|| self.store().new_uuid().into(), str::to_owned);

        let entry = target.as_ref().ok().map(|target| target.entry);
        let bytes = entry
            .map_or(0, |entry| most_bytes(body, entry.descriptor.body_limit.unwrap_or(0)))
            .min(LARGE_BYTES);
        let (pass, key_hash, key) = match self.let_in(entry, headers, bytes).await {
            Ok(admitted) => admitted,
            Err(error) => {
                // That a route does not exist is no secret, and it is the more useful thing to hear.
                return Answer::to_a_stranger(correlation_id, target.err().unwrap_or(error));
            }
        };

        let (Party { identity, watched_tenant }, identified) =
            match identify::party(entry.map(|it| &it.descriptor), &key, headers) {
                Ok(party) => (party, Ok(())),
                Err(error) => (Party::default(), Err(error)),
            };
        let mut author = Author::new(correlation_id, &key.actor, identity);
        from_header.into_iter().for_each(|id| author.correlate(id));
        let mut caller = Caller {
            key,
            key_hash,
            author,
            watched_tenant,
            request_id: OnceLock::new(),
            correlated_by_header: from_header.is_some(),
        };

        let reserve = &self.services.reserve;
        if reserve.is_reached() && !entry.is_some_and(|it| it.descriptor.may_use(reserve, &caller, bytes)) {
            // A record for each would use the reserve up.
            self.tally.short_of_space.fetch_add(1, Ordering::Relaxed);
            return Answer::to(caller, Err(reserve.refusal()));
        }

        let run = async {
            let target = target.as_ref().map_err(Error::clone)?;
            identified?;
            target.entry.descriptor.admit(&self.services.cards, &caller.key, caller.is_human())?;
            sent?;
            self.run((target, share), headers, body, &mut caller).await
        };
        let result =
            match AssertUnwindSafe(run).catch_unwind().await.unwrap_or_else(|_| Err(panicked().into())) {
                Ok(success) => Ok(success.holding(pass)),
                Err(Stop::Audited(error)) => Err(error),
                Err(Stop::Unaudited(error)) => {
                    Err(self.audit_refusal(&caller, target.ok().as_ref(), error).await)
                }
            };
        Answer::to(caller, result)
    }

    /// Finds the caller's key, and takes its places for a body of that size.
    pub async fn let_in(
        &self,
        entry: Option<&Entry>,
        headers: &HeaderMap,
        bytes: usize,
    ) -> Result<(Pass, Hash, Arc<Key>), Error> {
        let lasts = entry.is_some_and(|entry| entry.media.is_stream() || entry.descriptor.waits);
        let (gate, descriptor) =
            (if lasts { &self.streams } else { &self.waiting }, entry.map(|it| &it.descriptor));
        let identified = self.identify_key(headers).await;
        let admitted = identified
            .and_then(|(hash, key)| Ok((gate.enter(hash, Rank::of(&key, descriptor), bytes)?, hash, key)));
        admitted.inspect_err(|error| self.tally.count(error.code))
    }

    /// None for a stranger.
    pub async fn rank(&self, entry: Option<&Entry>, headers: &HeaderMap) -> Option<Rank> {
        let brief = entry.filter(|it| !it.media.is_stream()).map(|it| &it.descriptor);
        self.identify_key(headers).await.ok().map(|(_, key)| Rank::of(&key, brief))
    }

    async fn run(
        &self,
        (target, share): (&Target<'_>, Share),
        headers: &HeaderMap,
        body: &mut impl Incoming,
        caller: &mut Caller,
    ) -> Result<Success, Stop> {
        let descriptor = &target.entry.descriptor;
        let (body, _turns) = body::read(body, descriptor, self.stall, &self.turns).await?;
        let bytes = body.as_ref().map_or(0, |it| it.len());
        let (json, marks) = self
            .turns
            .aside_if_large(bytes, || {
                let json = request::parse_body(body.as_deref())?;
                if let Some(id) = request::token_in(request::marked(descriptor, &json), "correlation_id")?
                    .filter(|_| !caller.correlated_by_header)
                {
                    caller.author.correlate(&id);
                }
                Marks::read(target, headers, &json, caller).map(|marks| (json, marks))
            })
            .await?;
        (target.entry.execute)(self, Request { target, share, caller, bytes, json, marks }).await
    }
}

fn panicked() -> Error {
    Code::Internal
        .because("the server hit a fault of its own; the correlation id finds it in the server's log")
}
