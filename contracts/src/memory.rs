//! HUX-02: what an agent remembers about a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::autonomy::PolicyScope;
use crate::identity::{Surface, Trust};
use crate::kept::Words;
use crate::page::{Limit, Order};
use crate::{Id, Time};

vocabulary! {
    MemoryStatus {
        Proposed = "proposed",
        Active = "active",
        Superseded = "superseded",
        Expired = "expired",
        Rejected = "rejected",
        Forgotten = "forgotten",
        NoStore = "no_store",
    }
}

impl MemoryStatus {
    pub const fn has_content(self) -> bool {
        matches!(self, Self::Proposed | Self::Active | Self::Superseded)
    }
}

vocabulary! {
    #[derive(Default)]
    Sensitivity { Public = "public", #[default] Personal = "personal", Sensitive = "sensitive", Restricted = "restricted" }
}

vocabulary! {
    /// From the laxest to the strictest.
    ApprovalMode { Automatic = "automatic", Ask = "ask", NoStore = "no_store" }
}

vocabulary! {
    #[derive(Default)]
    TtlPolicy { #[default] Never = "never", ExpiresAt = "expires_at" }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Ttl {
    pub policy: TtlPolicy,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
}

/// Where a memory came from.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Provenance {
    pub surface: Surface,
    pub trust: Trust,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<Id>,
}

schema_tag!(MemorySchema = "hux.memory.v1");

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    pub schema: MemorySchema,
    pub status: MemoryStatus,
    pub scope: PolicyScope,
    pub sensitivity: Sensitivity,
    /// The mode that held: the strictest of the request's and the policy's.
    pub approval_mode: ApprovalMode,
    pub ttl: Ttl,
    pub retrievable: bool,
    pub provenance: Provenance,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<Id>,
    /// For an edit, the first memory of its chain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_id: Option<Id>,
}

impl Memory {
    pub fn is_due(&self, now: Time) -> bool {
        self.status.has_content() && self.ttl.expires_at.is_some_and(|end| end <= now)
    }

    pub fn is_retrievable(&self, now: Time) -> bool {
        self.retrievable_until() > Some(now)
    }

    /// When a search will no longer give it; none if it does not now.
    pub fn retrievable_until(&self) -> Option<Time> {
        let is_offered = self.status == MemoryStatus::Active && self.retrievable;
        is_offered.then(|| self.ttl.expires_at.unwrap_or(Time { millis: i64::MAX }))
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemoryText {
    pub content: Words,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    /// What it was learnt from, such as an evidence reference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// How a new memory is to be kept. An edit takes its `scope`, `sensitivity` and `ttl` from the old one by default.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct MemoryTerms {
    pub scope: Option<PolicyScope>,
    pub sensitivity: Option<Sensitivity>,
    pub ttl: Option<Ttl>,
    pub approval_mode: Option<ApprovalMode>,
    /// The active memory that this is an edit of. `If-Match` must be its revision.
    pub supersedes: Option<Id>,
    pub conversation_id: Option<Id>,
    pub run_id: Option<Id>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct MemoryChange {
    pub retrievable: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct MemoriesQuery {
    pub status: Option<MemoryStatus>,
    pub topic: Option<String>,
    /// A topic is listed only in ascending order.
    #[serde(default)]
    pub order: Order,
    #[serde(default)]
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct RetrieveQuery {
    /// Words to look for. Without any, the newest memories are given.
    pub q: Option<String>,
    /// Only memories that apply there: its own, its project's and the global ones.
    pub scope: Option<PolicyScope>,
    #[serde(default)]
    pub limit: Limit,
}
