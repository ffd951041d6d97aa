//! What operators and auditors ask of the log.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::identity::{Actor, Identity, TenantSlot, Token};
use crate::page::{Limit, Order};
use crate::{Id, Time};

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
    /// Only an approval's revisions, and the gate's answers that speak of it.
    pub approval_id: Option<Id>,
    /// For a page. In descending order, records before the cursor are given, and with none the newest.
    #[serde(default)]
    pub order: Order,
    /// The `X-Docket-Epoch` that the cursor was got under.
    pub epoch: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportQuery {
    /// Adds what people and models wrote. Needs the scope `log:content`.
    #[serde(default)]
    pub content: bool,
    pub family: Option<Family>,
    #[serde(alias = "tenant")]
    pub tenant_slot: Option<TenantSlot>,
    #[serde(alias = "correlation")]
    pub correlation_id: Option<Token>,
    /// Only records from this time on.
    pub since: Option<Time>,
    /// Only records up to and at this time.
    pub until: Option<Time>,
    /// Only records after this position. It goes with no other filter.
    pub after: Option<u64>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InclusionQuery {
    /// The record's position.
    pub position: u64,
    /// The size of the checkpoint to prove it against.
    pub size: u64,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConsistencyQuery {
    /// The size of the earlier checkpoint.
    pub from: u64,
    /// The size of the later one.
    pub to: u64,
}

/// An RFC 6962 proof.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Proof {
    /// In base64, from the leaves up.
    pub hashes: Vec<String>,
}

/// Where a store stands, and how long its disk will last.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub origin: String,
    pub epoch: u64,
    pub position: u64,
    /// How many records the views' file is behind, which a start after a crash would replay. Reads are never behind.
    pub lag: u64,
    pub families: BTreeMap<String, FamilySize>,
    pub disk: Disk,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FamilySize {
    pub records: u64,
    /// Of its lines and their content, before compression and without blobs.
    pub bytes: u64,
}

/// All in bytes, but for the days.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Disk {
    pub log: u64,
    pub blobs: u64,
    pub views: u64,
    pub free: u64,
    /// With less than this free, only what is urgent goes on.
    pub reserve: u64,
    /// At the rate of the last seven days.
    pub growth_per_day: u64,
    /// Until only the reserve is left; null if the store does not grow.
    pub days_until_full: Option<u64>,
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

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VolumeQuery {
    /// The length of each step.
    #[schemars(range(min = 1, max = MAX_VOLUME_STEP_SECONDS))]
    pub step_seconds: u32,
    /// How many steps; the last has the present moment in it.
    #[schemars(range(min = 1, max = MAX_VOLUME_STEPS))]
    pub steps: u32,
}

pub const MAX_VOLUME_STEPS: u32 = 200;
pub const MAX_VOLUME_STEP_SECONDS: u32 = 366 * 86_400;

/// How many records came in each of some equal spans of time.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Volume {
    /// The oldest first.
    pub items: Vec<VolumeStep>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct VolumeStep {
    pub start: Time,
    pub families: BTreeMap<String, u64>,
}
