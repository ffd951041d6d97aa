//! Runs, the gate that their calls pass, and the receipt for stopping one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ArgumentHash, Capability};
use crate::identity::{Identity, Token};
use crate::page::{Limit, Order, Wait};
use crate::{Id, Time};

/// The most ancestors that a run may have.
pub const MAX_RUN_DEPTH: usize = 32;
pub const MAX_CALL_PATHS: usize = 1000;
pub const MAX_CALL_CAPABILITIES: usize = 64;

/// A call that an agent is about to make.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewCall {
    pub conversation_id: Id,
    pub capability: Capability,
    /// Others that the same call uses. A `deny` of any blocks it, and it goes through unasked only if all would.
    #[schemars(length(max = MAX_CALL_CAPABILITIES))]
    pub also: Option<Vec<Capability>>,
    pub argument_hash: ArgumentHash,
    /// Marks a call with a local capability as external.
    pub external: Option<bool>,
    /// Only recorded. It never identifies a call, since agents reuse such ids.
    pub tool_call_id: Option<Token>,
    /// The absolute paths that it touches.
    #[schemars(length(max = MAX_CALL_PATHS))]
    pub paths: Option<Vec<String>>,
    /// The run's first call fixes it.
    pub parent_run_id: Option<Id>,
}

impl NewCall {
    pub fn capabilities(&self) -> impl Iterator<Item = &Capability> {
        [&self.capability].into_iter().chain(self.also.iter().flatten())
    }
}

vocabulary! {
    Reason {
        RunStopped = "run_stopped",
        BudgetExhausted = "budget_exhausted",
        OutOfScope = "out_of_scope",
        DeniedByPolicy = "denied_by_policy",
        AllowedByPolicy = "allowed_by_policy",
        Approved = "approved",
        ApprovalRequired = "approval_required",
        ApprovalPending = "approval_pending",
        ApprovalDenied = "approval_denied",
        ApprovalExpired = "approval_expired",
        ApprovalUsed = "approval_used",
    }
}

impl Reason {
    pub fn proceeds(self) -> bool {
        matches!(self, Self::AllowedByPolicy | Self::Approved)
    }
}

schema_tag!(VerdictSchema = "hux.gate_decision.v1");

/// Whether a call may go ahead.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    #[serde(default)]
    pub schema: VerdictSchema,
    pub proceed: bool,
    pub reason: Reason,
    /// The approval that the reason speaks of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<Id>,
    /// Whether this call had proceeded already under its idempotency key. It is not counted again.
    pub replayed: bool,
}

impl Verdict {
    pub fn new(reason: Reason, approval_id: Option<Id>) -> Self {
        Self { schema: VerdictSchema::V1, proceed: reason.proceeds(), reason, approval_id, replayed: false }
    }
}

vocabulary! {
    /// `stop_requested` means that the gate is closed and nobody has vouched that the processes are gone.
    RunStatus {
        Running = "running",
        Completed = "completed",
        Failed = "failed",
        StopRequested = "stop_requested",
        Cancelled = "cancelled",
    }
}

schema_tag!(RunSchema = "hux.run.v1");

/// One spell of an agent's work.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub schema: RunSchema,
    pub id: Id,
    pub revision: u64,
    /// Who it was first seen from.
    pub identity: Identity,
    pub conversation_id: Id,
    pub parent_run_id: Option<Id>,
    pub status: RunStatus,
    pub started_at: Time,
}

/// A request to stop a run and its descendants.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewStop {
    pub conversation_id: Id,
    /// That none of the run's processes is left. It counts only from worker trust.
    pub process_registry_empty: Option<bool>,
    pub reason: Option<String>,
}

vocabulary! {
    /// Only `failed_to_cancel` is not final.
    StopOutcome { Cancelled = "cancelled", AlreadyComplete = "already_complete", FailedToCancel = "failed_to_cancel" }
}

/// An external call that was released.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SideEffect {
    pub run_id: Id,
    pub capability: Capability,
    pub argument_hash: ArgumentHash,
    pub tool_call_id: Option<Token>,
    pub approval_id: Id,
    pub decided_by: Identity,
    pub released_at: Time,
}

schema_tag!(ReceiptSchema = "hux.cancellation_receipt.v1");

/// All of a receipt but its content.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReceiptState {
    pub schema: ReceiptSchema,
    pub id: Id,
    pub revision: u64,
    /// Who made this revision.
    pub identity: Identity,
    pub conversation_id: Id,
    pub run_id: Id,
    pub outcome: StopOutcome,
    /// Whether the gateway has vouched for that.
    pub process_registry_empty: bool,
    pub requested_by: Identity,
    pub requested_at: Time,
    /// Those of the run and its descendants, oldest first. Stopping does not undo them.
    pub side_effects: Vec<SideEffect>,
}

/// What is known to be true of a stop.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    #[serde(flatten)]
    pub state: ReceiptState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// True once its content is erased; `reason` is then absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erased: Option<bool>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct OfRun {
    /// The run.
    pub id: Id,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ReceiptQuery {
    /// The run.
    pub id: Id,
    /// Holds the reply for up to this many seconds, until the receipt is final or past `after_revision`.
    #[serde(default)]
    pub wait: Wait,
    /// By default 0 for worker trust, which waits to hear of a stop, and the present revision for others.
    pub after_revision: Option<u64>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct RunsQuery {
    pub status: Option<RunStatus>,
    #[serde(default)]
    pub order: Order,
    #[serde(default)]
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<Id>,
}
