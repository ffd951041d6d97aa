//! The parameters of the reads. An unknown one is refused.

use schemars::JsonSchema;
use serde::Deserialize;
use uuid::Uuid;

use super::{CommandState, Lifecycle, WorkKind};
use crate::Id;
use crate::page::Limit;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfRepo {
    /// A slug or a UUID.
    pub repo: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RepoQuery {
    pub domain: Option<String>,
    pub category: Option<String>,
    pub lifecycle: Option<Lifecycle>,
    /// One of its `capability_tags`.
    pub tag: Option<String>,
    #[serde(default)]
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevisionQuery {
    /// A slug or a UUID.
    pub repo: String,
    /// It must be this server's, if it is given.
    pub host_id: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkQuery {
    /// Only this repository, by slug or UUID.
    pub repo: Option<String>,
    pub kind: Option<WorkKind>,
    pub status: Option<String>,
    pub ready: Option<bool>,
    #[serde(default)]
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfWork {
    /// A slug or a UUID.
    pub repo: String,
    pub canonical_id: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfUuid {
    pub uuid: Uuid,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindingQuery {
    /// A slug or a UUID.
    pub repo: String,
    #[serde(default)]
    pub open_only: bool,
    #[serde(default)]
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfCommand {
    pub id: Id,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandQuery {
    /// Only this repository, by slug or UUID.
    pub repo: Option<String>,
    pub state: Option<CommandState>,
    #[serde(default)]
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RepoEventQuery {
    /// Only this repository, by slug or UUID.
    pub repo: Option<String>,
    /// Only events after this one. On a stream, `Last-Event-ID` wins over it.
    #[serde(default, alias = "cursor")]
    pub after_seq: u64,
    /// The size of a page. A stream has no end.
    #[serde(default)]
    pub limit: Limit,
    /// The `X-Docket-Epoch` that the cursor was got under.
    pub epoch: Option<u64>,
}
