//! What every reply and event has, and how failures are told.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::{CommandSummary, Evidence};
use crate::identity::Actor;
use crate::{Code, Error, Time};

schema_tag!(ApiVersion = "0.1");

vocabulary! {
    AuthzDecision { Allow = "allow", Deny = "deny" }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Authz {
    /// The actor's id; null without a valid key.
    pub subject: Option<String>,
    /// The `repo:` scopes that the key holds.
    pub scopes: Vec<String>,
    pub decision: AuthzDecision,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Envelope {
    pub api_version: ApiVersion,
    /// One for a whole chain of observations, commands and events.
    pub correlation_id: String,
    /// One for each call.
    pub request_id: Uuid,
    /// Null without a valid key.
    pub actor: Option<Actor>,
    pub authz: Authz,
}

/// The reply to a single read.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Reply")]
pub struct Data<T> {
    pub data: T,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub struct Listing<T, Cursor = String> {
    pub items: Vec<T>,
    /// The `cursor` of the next page; null at the end. A page can be short before then.
    pub next: Option<Cursor>,
}

vocabulary! {
    ErrorCode {
        Unauthorized = "unauthorized",
        PolicyDenied = "policy_denied",
        NotFound = "not_found",
        Conflict = "conflict",
        PreconditionFailed = "precondition_failed",
        ValidationError = "validation_error",
        Internal = "internal",
        Unavailable = "unavailable",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    pub code: ErrorCode,
    pub message: String,
    pub correlation_id: String,
    pub details: Map<String, Value>,
    /// Whether the same request, under the same idempotency key, may fare better.
    pub retryable: bool,
}

/// What a reply that is not a success adds to the envelope.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub error: Fault,
    /// These two are there once a command was accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<CommandSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
}

/// The part of an [`Error`] that the HUX contract has no words for.
#[derive(Clone, Debug, Default)]
pub struct Particulars {
    pub code: Option<ErrorCode>,
    pub retryable: Option<bool>,
    pub command: Option<(CommandSummary, Evidence)>,
}

impl ErrorCode {
    pub fn because(self, message: impl Into<String>) -> Error {
        let nearest = match self {
            Self::Unauthorized | Self::PolicyDenied => Code::Forbidden,
            Self::NotFound => Code::NotFound,
            Self::Conflict | Self::PreconditionFailed => Code::Conflict,
            Self::ValidationError => Code::Unprocessable,
            Self::Internal => Code::Internal,
            Self::Unavailable => Code::Unavailable,
        };
        Error {
            repo: Some(Box::new(Particulars { code: Some(self), ..Particulars::default() })),
            ..nearest.because(message)
        }
    }
}

impl Error {
    pub fn retryable(mut self, retryable: bool) -> Self {
        self.repo.get_or_insert_default().retryable = Some(retryable);
        self
    }

    pub fn of_command(mut self, command: CommandSummary, evidence: Evidence) -> Self {
        self.repo.get_or_insert_default().command = Some((command, evidence));
        self
    }

    pub fn status(&self) -> u16 {
        let is_stale =
            self.repo.as_ref().is_some_and(|repo| repo.code == Some(ErrorCode::PreconditionFailed));
        if is_stale { 412 } else { self.code.status() }
    }

    pub fn into_failure(self, correlation_id: String) -> Failure {
        let Particulars { code, retryable, command } = *self.repo.unwrap_or_default();
        let code = code.unwrap_or(match self.code {
            Code::Unauthorized | Code::Forbidden => ErrorCode::Unauthorized,
            Code::NotFound | Code::FlagOff => ErrorCode::NotFound,
            Code::Conflict => ErrorCode::Conflict,
            Code::Invalid | Code::TooLarge | Code::Unprocessable | Code::PreconditionRequired => {
                ErrorCode::ValidationError
            }
            Code::Internal => ErrorCode::Internal,
            Code::RateLimited | Code::Unavailable => ErrorCode::Unavailable,
        });
        let (retryable, (command, evidence)) =
            (retryable.unwrap_or(code == ErrorCode::Unavailable), command.unzip());
        Failure {
            error: Fault { code, message: self.message, correlation_id, details: self.details, retryable },
            command,
            evidence,
        }
    }
}

impl From<Fault> for Error {
    fn from(Fault { code, message, details, retryable, .. }: Fault) -> Self {
        Self { details, ..code.because(message).retryable(retryable) }
    }
}

vocabulary! {
    EventType {
        Registered = "repo.registered",
        HostPathSet = "repo.host_path.set",
        LifecycleSet = "repo.lifecycle.set",
        Observed = "repo.observed",
        Reconciled = "repo.reconciled",
        WorkIndexed = "repo.work.indexed",
        WorkRemoved = "repo.work.removed",
        DriftDetected = "repo.drift.detected",
        DriftResolved = "repo.drift.resolved",
        ApprovalRequested = "repo.approval.requested",
        Accepted = "repo.command.accepted",
        Running = "repo.command.running",
        Prepared = "repo.command.prepared",
        Undone = "repo.command.undone",
        Applied = "repo.command.applied",
        Rejected = "repo.command.rejected",
        Failed = "repo.command.failed",
    }
}

/// Something that happened to a repository. Its envelope is that of the call that caused it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RepoEvent {
    #[serde(flatten)]
    pub envelope: Envelope,
    /// Its place among the events of all repositories.
    pub seq: u64,
    #[serde(rename = "type")]
    pub kind: EventType,
    pub at: Time,
    pub repo_uuid: Uuid,
    pub payload: Map<String, Value>,
}
