//! Commands, and the evidence of what they did.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::{ApiVersion, Classification, Fault, Lifecycle, Slug, WorkKind};
use crate::access::Scope;
use crate::identity::{Actor, Token};
use crate::{Id, Time};

vocabulary! {
    CommandType {
        Register = "repo.register",
        SetHostPath = "repo.set_host_path",
        SetLifecycle = "repo.set_lifecycle",
        Reconcile = "repo.reconcile",
        RebuildIndex = "repo.rebuild_index",
        UpdateTaskStatus = "repo.work.update_task_status",
        UpdateWorkplanStatus = "repo.work.update_workplan_status",
        WritebackIds = "repo.work.writeback_ids",
        AssignAgents = "repo.agents.assign",
    }
}

impl CommandType {
    pub const fn scope(self) -> Scope {
        match self {
            Self::Register | Self::SetHostPath => Scope::RepoRegister,
            Self::SetLifecycle => Scope::RepoLifecycle,
            Self::Reconcile | Self::RebuildIndex => Scope::RepoReconcile,
            Self::UpdateTaskStatus | Self::UpdateWorkplanStatus => Scope::RepoWorkStatus,
            Self::WritebackIds => Scope::RepoWritebackIds,
            Self::AssignAgents => Scope::RepoAgentAssign,
        }
    }

    pub fn params_schema(self, generator: &mut SchemaGenerator) -> Schema {
        match self {
            Self::Register => generator.root_schema_for::<Register>(),
            Self::SetHostPath => generator.root_schema_for::<SetHostPath>(),
            Self::SetLifecycle => generator.root_schema_for::<SetLifecycle>(),
            Self::Reconcile => generator.root_schema_for::<Reconcile>(),
            Self::RebuildIndex => generator.root_schema_for::<RebuildIndex>(),
            Self::UpdateTaskStatus => generator.root_schema_for::<UpdateTaskStatus>(),
            Self::UpdateWorkplanStatus => generator.root_schema_for::<UpdateWorkplanStatus>(),
            Self::WritebackIds => generator.root_schema_for::<WritebackIds>(),
            Self::AssignAgents => generator.root_schema_for::<AssignAgents>(),
        }
    }

    pub const fn commits(self) -> bool {
        matches!(
            self,
            Self::UpdateTaskStatus | Self::UpdateWorkplanStatus | Self::WritebackIds | Self::AssignAgents
        )
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RepoRef {
    pub slug: Option<Slug>,
    pub uuid: Option<Uuid>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCommand {
    #[serde(rename = "type")]
    pub kind: CommandType,
    /// Required of all but `repo.register`.
    pub repo: Option<RepoRef>,
    /// `contracts/repo-catalog.json` has the schema for each type.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub params: Option<IgnoredAny>,
    /// Required, here or as `Idempotency-Key`.
    pub idempotency_key: Option<Token>,
    pub api_version: Option<ApiVersion>,
    pub correlation_id: Option<Token>,
    /// Refuses the command if HEAD is not this commit.
    pub expected_head_sha: Option<String>,
    /// It must be the key's, if it is given.
    pub actor: Option<Actor>,
    /// Goes into the commit message.
    pub reason: Option<String>,
    /// Writes despite open `high` findings. It needs `repo:admin` and a reason.
    pub force: Option<bool>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandRequest {
    pub command: NewCommand,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Register {
    pub slug: Slug,
    /// Credentials in it are dropped.
    pub remote_url: Option<String>,
    /// Holds unless the repository has a `.repo-classification.yaml`.
    pub classification: Option<Classification>,
    pub description: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetHostPath {
    /// By default the server's own.
    pub host_id: Option<Id>,
    pub path: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetLifecycle {
    pub lifecycle: Lifecycle,
    /// Required, here or on the command.
    pub reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reconcile {
    /// Reads every file again, changed or not.
    pub full: Option<bool>,
    /// Looks for uncommitted changes only here. The index is always brought up to HEAD.
    pub paths: Option<Vec<String>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RebuildIndex {
    /// The kinds whose entries are all announced again; by default both.
    pub kinds: Option<Vec<WorkKind>>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateTaskStatus {
    /// Its id or its UUID.
    pub task_id: String,
    /// In a workplan wait, todo, progress, done or cancel; otherwise one of the repository's `backlog_statuses`.
    pub status: String,
    pub blocking_reason: Option<String>,
    /// Says which is meant where two tasks have the id.
    pub source_path: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateWorkplanStatus {
    /// Its id or its UUID.
    pub workplan_id: String,
    /// proposed, ready, active, blocked, backlog, finished or archived.
    pub status: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WritebackIds {
    /// An id or a UUID; by default all that lack a UUID.
    pub record_ref: Option<String>,
    /// By default the one that the index already shows.
    pub uuid: Option<Uuid>,
}

/// A role that is left out stays as it is, and null clears it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AssignAgents {
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub coach: Option<Option<Id>>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub lead: Option<Option<Id>>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub director: Option<Option<Id>>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<Id>>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

vocabulary! {
    /// Only `applied` is success. `rejected` changed nothing, and `failed` had started.
    CommandState { Accepted = "accepted", Running = "running", Applied = "applied", Rejected = "rejected", Failed = "failed" }
}

impl CommandState {
    pub const fn has_ended(self) -> bool {
        !matches!(self, Self::Accepted | Self::Running)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CommandSummary {
    pub id: Id,
    #[serde(rename = "type")]
    pub kind: CommandType,
    pub state: CommandState,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// Never `running`: a command counts as accepted until it ends.
    pub status: CommandState,
    /// The commit that it made, or HEAD if it had none to make.
    pub git_sha: Option<String>,
    pub git_refs: Vec<String>,
    /// Always null, since nothing is pushed.
    pub forge_pr_url: Option<String>,
    pub files_touched: Vec<String>,
    /// Of each file as the commit has it.
    pub content_hashes: BTreeMap<String, String>,
    pub observed_at: Time,
    pub notes: Vec<String>,
}

impl Evidence {
    pub fn new(status: CommandState, observed_at: Time) -> Self {
        let (git_refs, files_touched, content_hashes, notes) = Default::default();
        Self {
            status,
            git_sha: None,
            git_refs,
            forge_pr_url: None,
            files_touched,
            content_hashes,
            observed_at,
            notes,
        }
    }
}

/// How a command stands.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CommandReport {
    pub command: CommandSummary,
    pub result: Option<Map<String, Value>>,
    pub evidence: Evidence,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Fault>,
}

/// A command's own reply, and the same again under `data`, as for any other read.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CommandRead {
    #[serde(flatten)]
    pub report: CommandReport,
    pub data: CommandReport,
}
