//! What the reads give.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::WorkKind;
use crate::Time;

checked_string! {
    /// A repository's name. It matches whatever its letter case.
    Slug, "^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$", "1 to 100 of the characters A-Z a-z 0-9 . _ -, starting with a letter or digit, and no UUID",
    |text| text.len() <= 100
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && Uuid::try_parse(text).is_err()
}

vocabulary! {
    Lifecycle { Active = "active", Maintenance = "maintenance", Deprecated = "deprecated", Archived = "archived" }
}

/// Such as `category`, `domain` and `capability_tags`.
pub type Classification = Map<String, Value>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Agents {
    pub coach: Option<String>,
    pub lead: Option<String>,
    pub director: Option<String>,
}

/// By kind, then by status.
pub type WorkCounts = BTreeMap<WorkKind, BTreeMap<String, u64>>;

/// How current an answer from the index is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Freshness {
    /// The commit that the index describes.
    pub head_sha: Option<String>,
    /// When that commit was indexed.
    pub observed_at: Option<Time>,
    /// Whether HEAD has moved since. The server catches up by itself.
    pub stale: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Repository {
    pub uuid: Uuid,
    pub slug: Slug,
    pub remote_url: Option<String>,
    pub description: Option<String>,
    pub classification: Option<Classification>,
    pub lifecycle: Lifecycle,
    /// By host id.
    pub host_paths: BTreeMap<String, String>,
    pub agents: Agents,
    #[serde(flatten)]
    pub freshness: Freshness,
    /// Why this host's checkout cannot be read, if it has one and it cannot.
    pub checkout_error: Option<String>,
    pub work_counts: WorkCounts,
    /// The statuses that its Backlog.md tasks may have, in their order.
    #[serde(default)]
    pub backlog_statuses: Vec<String>,
}

/// The checkout as Git has it now.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    pub host_id: String,
    pub head_sha: String,
    /// Null when HEAD is detached.
    pub branch: Option<String>,
    pub dirty: bool,
    pub observed_at: Time,
}

/// A workplan or a task, as its file has it at HEAD.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkEntry {
    pub uuid: Uuid,
    pub canonical_id: String,
    pub kind: WorkKind,
    pub title: String,
    pub status: String,
    pub priority: Option<String>,
    pub parent_id: Option<String>,
    pub depends_on: Vec<String>,
    pub blocking_reason: Option<String>,
    /// A task that is not started, and whose dependencies are done.
    pub ready: bool,
    /// Unfinished, and marked as blocked or given a blocking reason.
    pub stalled: bool,
    pub source_path: String,
    /// Of the whole file.
    pub content_hash: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkRecord {
    /// The repository's slug.
    pub repo: Slug,
    #[serde(flatten)]
    pub entry: WorkEntry,
    #[serde(flatten)]
    pub freshness: Freshness,
}

vocabulary! {
    FindingRule {
        Unparseable = "unparseable",
        DuplicateId = "duplicate_id",
        DuplicateUuid = "duplicate_uuid",
        UncommittedChange = "uncommitted_change",
        UnknownStatus = "unknown_status",
        MissingId = "missing_id",
        MissingDependency = "missing_dependency",
        DependencyCycle = "dependency_cycle",
        FinishedWithOpenTasks = "finished_with_open_tasks",
        BlockedByFinishedWork = "blocked_by_finished_work",
    }
}

vocabulary! {
    /// An open `high` finding blocks writes to its path.
    Severity { High = "high", Low = "low" }
}

impl FindingRule {
    pub const fn severity(self) -> Severity {
        match self {
            Self::Unparseable | Self::DuplicateId | Self::DuplicateUuid | Self::UncommittedChange => {
                Severity::High
            }
            _ => Severity::Low,
        }
    }
}

/// Something wrong with the work files. It closes when its cause is gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub id: Uuid,
    pub rule: FindingRule,
    pub severity: Severity,
    pub path: String,
    pub line: usize,
    pub message: String,
    pub open: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct FindingCounts {
    pub high: u64,
    pub low: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub counts: WorkCounts,
    pub ready: u64,
    pub stalled: u64,
    pub open_findings: FindingCounts,
    /// The time of the last commit that was indexed or command that was accepted.
    pub last_activity: Option<Time>,
}

/// How a repository's work stands.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Signals {
    #[serde(flatten)]
    pub counts: Counts,
    #[serde(flatten)]
    pub freshness: Freshness,
}
