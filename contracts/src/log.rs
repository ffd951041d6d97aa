//! What operators and auditors ask of the log.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Time;
use crate::identity::{Actor, Identity, TenantSlot, Token};
use crate::page::Limit;

vocabulary! {
    Family {
        Activity = "activity",
        Autonomy = "autonomy",
        Memory = "memory",
        Privacy = "privacy",
        Project = "project",
        Artifact = "artifact",
        Research = "research",
        Repo = "repo",
        Access = "access",
        Audit = "audit",
    }
}

/// One line of the log, exactly as it is hashed. It never holds content.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LogRecord {
    pub position: u64,
    pub family: String,
    /// Its place in its family.
    pub seq: u64,
    #[serde(rename = "type")]
    pub kind: String,
    pub at: Time,
    pub correlation_id: String,
    pub actor: Actor,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    pub data: Map<String, Value>,
    /// The `key` and `commitment` of the content that is stored beside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Map<String, Value>>,
    /// The content keys that it destroys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erases: Option<Vec<u64>>,
}

// An unknown parameter is refused here and below: a misspelt filter would silently not apply.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogQuery {
    /// Only records after this position. On a stream, `Last-Event-ID` wins over it.
    #[serde(default, alias = "cursor")]
    pub after: u64,
    /// The size of a page. A stream has no end.
    #[serde(default)]
    pub limit: Limit,
    pub family: Option<Family>,
    pub tenant_slot: Option<TenantSlot>,
    pub correlation_id: Option<Token>,
    /// The `X-Docket-Epoch` that the cursor was got under.
    pub epoch: Option<u64>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportQuery {
    /// Adds what people and models wrote. Needs the scope `log:content`.
    #[serde(default)]
    pub content: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplayQuery {
    /// Only compares the rebuilt views with the live ones.
    #[serde(default)]
    pub check: bool,
}

/// What a rebuild of the views came to.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Replay {
    /// The last record that the digest covers.
    pub position: u64,
    /// The SHA-256 of the rebuilt views' logical contents, in hex.
    pub digest: String,
    /// How many records are of a type that this version does not know.
    pub skipped: u64,
    /// With `check`, whether the live views had the same digest at that position.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matches: Option<bool>,
}
