//! What an operation is, and the parts that operations are made from.

mod access;
mod caller;
pub mod canonical;
mod cursor;
mod decision;
mod descriptor;
mod feed;
mod idempotency;
pub mod json;
pub mod links;
mod pacer;
mod reading;
pub mod render;
mod reply;
pub mod scrub;
pub mod typed;

use docket_contracts::Error;
use docket_contracts::identity::Token;
pub use docket_projections::views::Views;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use access::{Access, Reach, confined, no_trust};
pub use caller::{Caller, SYSTEM_ACTOR, new_correlation_id, new_uuid, repo_scopes, system_author};
pub use cursor::{Cursor, Filter, Numbering, Resume, Source};
pub use decision::{Conduct, Decision};
pub use descriptor::{BODY_LIMIT, Descriptor, Method};
pub use feed::Feed;
pub use idempotency::Ticket;
use json::Json;
pub use pacer::{FAST_LANES, Pacer, Rooms};
pub use reading::{PAGE_BYTES, Reading, Services};
pub use render::Render;
pub use reply::{
    Attachment, Download, Events, Media, Note, Payload, Progress, Rendered, Reply, Revised, Streamed, Typed,
};

/// One thing that a caller can ask for. A value of the type is a request that has been validated.
///
/// The pipeline takes every operation through the same steps, and calls these methods at theirs.
pub trait Operation: Sized + Send + Sync + 'static {
    const DESCRIPTOR: Descriptor;

    /// The parameters in the path and in the query.
    type Params: DeserializeOwned + JsonSchema;
    /// `()` if it takes none.
    type Body: DeserializeOwned + JsonSchema;
    /// What was decided. A command's is stored under its idempotency key, so it holds no content.
    type Outcome: Send;
    type Reply: Reply;

    /// Checks the request and scrubs its text, before it takes its turn with the state.
    fn validate(input: Input<Self>) -> Result<Self, Error>;

    /// For an operation that is urgent: whether this request is not.
    fn can_wait(&self) -> bool {
        false
    }

    /// Does what is too slow for a turn: waits out a long poll, or asks a policy service.
    fn prepare(&mut self, _: &Caller, _: &Reading) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Reads the views and appends records. All others wait meanwhile, so it does nothing slow.
    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error>;

    /// Whether an outcome uses up the request's idempotency key.
    fn is_remembered(_: &Self::Outcome) -> bool {
        true
    }

    /// Takes the place of `decide` when the idempotency key is used up.
    fn repeat(self, first: Self::Outcome, _: &mut Decision) -> Result<Self::Outcome, Error> {
        Ok(first)
    }

    /// Makes the reply, once all that the decision saw is durable.
    fn present(
        outcome: Self::Outcome,
        reading: Reading,
    ) -> impl Future<Output = Result<Self::Reply, Error>> + Send;
}

/// A request whose shape is right.
pub struct Input<'a, Op: Operation> {
    pub caller: &'a Caller,
    pub params: Op::Params,
    pub body: Op::Body,
    /// The body again, with its numbers and key order as they were sent.
    pub json: Json<'a>,
    pub last_event_id: Option<u64>,
    /// Only for an operation with a wrapped body, which looks its key up itself.
    pub idempotency_key: Option<Token>,
    pub respond_async: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct NoParams {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoOtherParams {}
