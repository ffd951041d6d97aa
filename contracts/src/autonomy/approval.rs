//! Approvals: an agent asks, and a human decides.

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Capability;
use crate::activity::Evidence;
use crate::identity::Identity;
use crate::page::{Limit, Order, Wait};
use crate::{Id, Time};

pub const DEFAULT_EXPIRY_SECONDS: u64 = 900;
pub const MAX_EXPIRY_SECONDS: u64 = 30 * 24 * 3600;

checked_string! {
    /// Identifies a call by its tool and arguments.
    ArgumentHash, "^sha256:[0-9a-f]{64}$", "sha256: and then 64 lower-case hex digits",
    |text| text.strip_prefix("sha256:")
        .is_some_and(|hex| hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')))
}

/// What the human is shown.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewRequest {
    #[schemars(length(min = 1))]
    pub summary: String,
    /// Only an approval that was asked as external releases an external call. By default, whether the capability is.
    pub external: Option<bool>,
    /// At most one `tool_call` has a `hash`. It names the call to release; without one, none can be.
    pub evidence: Option<Vec<Evidence>>,
    pub tool: Option<String>,
    /// With `tool`, lets the server check the hash.
    #[schemars(with = "Option<Value>")]
    pub arguments: Option<IgnoredAny>,
}

/// A request for a human's approval.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewApproval {
    pub conversation_id: Id,
    pub run_id: Id,
    pub capability: Capability,
    pub request: NewRequest,
    /// How long it may be decided and used.
    #[schemars(range(min = 1, max = MAX_EXPIRY_SECONDS), extend("default" = DEFAULT_EXPIRY_SECONDS))]
    pub expires_in_s: Option<u64>,
}

vocabulary! {
    ApprovalStatus {
        Pending = "pending",
        Approved = "approved",
        Denied = "denied",
        Expired = "expired",
        Cancelled = "cancelled",
    }
}

vocabulary! {
    /// `run` and `always` also allow a local capability from then on. An external call they release only once.
    Choice { Once = "once", Run = "run", Always = "always", Deny = "deny" }
}

/// A human's answer to an approval.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewDecision {
    pub choice: Choice,
}

schema_tag!(ApprovalSchema = "hux.approval.v1");

/// All of an approval but its content.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalState {
    pub schema: ApprovalSchema,
    pub id: Id,
    pub revision: u64,
    /// Who asked.
    pub identity: Identity,
    /// That of the request that asked.
    pub correlation_id: String,
    pub conversation_id: Id,
    pub run_id: Id,
    pub capability: Capability,
    pub external: bool,
    pub argument_hash: Option<ArgumentHash>,
    /// Whether the tool and arguments that are shown are exactly those that the hash is of.
    pub verified: bool,
    /// How many parts of the request became `[redacted]`. The call has them, and the human cannot see them.
    pub scrubbed: u64,
    pub status: ApprovalStatus,
    pub created_at: Time,
    pub expires_at: Time,
    pub choice: Option<Choice>,
    pub decided_by: Option<Identity>,
    pub decided_at: Option<Time>,
    /// When the gate let its call through.
    pub used_at: Option<Time>,
}

impl ApprovalState {
    /// Whether it may yet release a call.
    pub fn is_open(&self) -> bool {
        matches!(self.status, ApprovalStatus::Pending | ApprovalStatus::Approved) && self.used_at.is_none()
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    pub summary: String,
    pub external: bool,
    pub evidence: Vec<Evidence>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
}

/// An agent's request to make one call, and what became of it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    #[serde(flatten)]
    pub state: ApprovalState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Request>,
    /// True once its content is erased; `request` is then absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erased: Option<bool>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct OfApproval {
    /// The approval.
    pub id: Id,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ApprovalQuery {
    /// The approval.
    pub id: Id,
    /// Holds the reply for up to this many seconds, until it is no longer pending.
    #[serde(default)]
    pub wait: Wait,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ApprovalsQuery {
    pub status: Option<ApprovalStatus>,
    #[serde(default)]
    pub order: Order,
    #[serde(default)]
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<Id>,
}
