//! HUX-01: the events of a conversation.

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::identity::{Identity, Token};
use crate::page::{Limit, Order};
use crate::{Id, Time};

pub const MAX_BATCH_EVENTS: usize = 1000;

vocabulary! {
    /// The kinds of event that callers post. The server writes others itself.
    PostedKind {
        MessageUser = "message.user",
        MessageAssistant = "message.assistant",
        DecisionRoute = "decision.route",
        DecisionPlan = "decision.plan",
        ToolCall = "tool.call",
        ToolResult = "tool.result",
        DelegationStarted = "delegation.started",
        DelegationCompleted = "delegation.completed",
        DelegationFailed = "delegation.failed",
        RunStarted = "run.started",
        RunCompleted = "run.completed",
        RunFailed = "run.failed",
    }
}

impl PostedKind {
    /// The keys that `detail` keeps.
    pub const fn detail_keys(self) -> &'static [&'static str] {
        use PostedKind::*;
        match self {
            MessageUser | MessageAssistant => &["message_id", "text"],
            DecisionRoute | DecisionPlan => &["choice", "alternatives", "reason", "steps"],
            ToolCall => &["tool", "tool_call_id", "argument_hash", "arguments"],
            ToolResult => &["tool", "tool_call_id", "ok", "duration_ms", "output"],
            DelegationStarted | DelegationCompleted | DelegationFailed => &["child_run_id", "goal", "error"],
            RunStarted | RunCompleted | RunFailed => &["model", "duration_ms", "error"],
        }
    }
}

vocabulary! {
    /// The kinds of event that only the server writes, in the same commit as their cause.
    ServerKind {
        ApprovalRequested = "approval.requested",
        ApprovalResolved = "approval.resolved",
        SideEffectReleased = "side_effect.released",
        SideEffectBlocked = "side_effect.blocked",
        BudgetExhausted = "budget.exhausted",
        RunStopRequested = "run.stop_requested",
        RunCancelled = "run.cancelled",
        MemoryProposed = "memory.proposed",
        MemoryCommitted = "memory.committed",
        MemorySuppressed = "memory.suppressed",
        MemorySuperseded = "memory.superseded",
        MemoryExpired = "memory.expired",
        MemoryRejected = "memory.rejected",
        MemoryForgotten = "memory.forgotten",
        ArtifactCreated = "artifact.created",
        ArtifactVersioned = "artifact.versioned",
        ArtifactPromoted = "artifact.promoted",
        ArtifactForgotten = "artifact.forgotten",
        CitationAttached = "citation.attached",
        ConversationForgotten = "conversation.forgotten",
    }
}

vocabulary! {
    EvidenceKind {
        Message = "message",
        ToolCall = "tool_call",
        ToolResult = "tool_result",
        ArtifactVersion = "artifact_version",
        Source = "source",
        Passage = "passage",
        Memory = "memory",
        Approval = "approval",
        Run = "run",
        Url = "url",
        File = "file",
        Receipt = "receipt",
    }
}

/// A reference to something that bears a record out.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub kind: EvidenceKind,
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<String>,
}

/// An event to append.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewEvent {
    pub kind: PostedKind,
    #[schemars(length(min = 1))]
    pub summary: String,
    pub turn: Option<u64>,
    pub run_id: Option<Id>,
    /// Keys that the kind does not allow are dropped, and secrets are scrubbed.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub detail: Option<IgnoredAny>,
    pub evidence: Option<Vec<Evidence>>,
    /// Used unless the request has an `X-Correlation-Id`.
    pub correlation_id: Option<Token>,
    /// Does what `Idempotency-Key` does. In a batch it guards this event alone.
    pub idempotency_key: Option<Token>,
}

/// Events to append together, all or none.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewEvents {
    #[schemars(length(min = 1, max = MAX_BATCH_EVENTS))]
    pub items: Vec<NewEvent>,
}

/// What was taken out of an event before it was stored.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Redaction {
    /// The `detail` keys that its kind does not allow.
    pub dropped: Vec<String>,
    /// How many secrets became `[redacted]`.
    pub scrubbed: u64,
}

schema_tag!(EventSchema = "hux.event.v1");

/// Something that happened in a conversation.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub schema: EventSchema,
    /// Its place in the whole log.
    pub position: u64,
    pub at: Time,
    pub correlation_id: String,
    pub identity: Identity,
    pub id: Id,
    pub conversation_id: Id,
    /// Its place in the conversation: 1, 2, 3 and so on.
    pub seq: u64,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Map<String, Value>>")]
    pub detail: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Vec<Evidence>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redaction: Option<Redaction>,
    /// True once its content is erased; `summary`, `detail`, `evidence` and `redaction` are then absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erased: Option<bool>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct EventBatch {
    pub items: Vec<Event>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct EventPage {
    pub items: Vec<Event>,
    /// The `after_seq` of the next page, or in descending order its `before_seq`; null at the end.
    pub next: Option<u64>,
    /// The log position that the page was read at. A stream after it misses nothing.
    pub position: u64,
    /// The `seq` of the conversation's newest event; 0 if it has none.
    pub head_seq: u64,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct InConversation {
    /// The conversation.
    pub id: Id,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct EventQuery {
    /// The conversation.
    pub id: Id,
    /// Only events after this one. In ascending order, pass the `next` of the page before.
    #[serde(default)]
    pub after_seq: u64,
    /// Only events before this one. In descending order, pass the `next` of the page before.
    pub before_seq: Option<u64>,
    /// The `next` of the page before, in either order.
    pub cursor: Option<u64>,
    /// The `X-Docket-Epoch` that the cursor was got under.
    pub epoch: Option<u64>,
    #[serde(default)]
    pub order: Order,
    #[serde(default)]
    pub limit: Limit,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ConversationStreamQuery {
    /// The conversation.
    pub id: Id,
    /// The last `seq` that the client has. `Last-Event-ID` wins over it.
    #[serde(default)]
    pub after_seq: u64,
    /// The `X-Docket-Epoch` that the cursor was got under.
    pub epoch: Option<u64>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct StreamQuery {
    /// The last log position that the client has. `Last-Event-ID` wins over it.
    #[serde(default)]
    pub after: u64,
    /// The `X-Docket-Epoch` that the cursor was got under.
    pub epoch: Option<u64>,
}
