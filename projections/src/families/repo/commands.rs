//! Commands, from acceptance to their end. The queue of each repository is a view, so it outlives a crash.

use docket_contracts::Id;
use docket_contracts::identity::Actor;
use docket_contracts::repo::{
    CommandReport, CommandState, CommandSummary, CommandType, ErrorCode, EventType, Evidence, Fault,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::{Cause, Payload, repositories};
use crate::Stamp;
use crate::views::{Row, Rows, Space, ViewError, ViewsMut, as_json};

#[derive(Serialize, Deserialize)]
pub struct Command {
    #[serde(with = "as_json")]
    pub accepted: Accepted,
    pub cause: Cause,
    /// Of its latest acceptance, which is its place in the queue.
    pub position: u64,
    #[serde(with = "as_json")]
    pub report: CommandReport,
}

pub fn command(id: &str) -> Row<Command> {
    Row::at(Space::Command, id)
}

/// The ids of all commands, or of those of one repository or state, each under itself.
pub fn commands(repo: Option<Uuid>, state: Option<CommandState>) -> Rows<Id> {
    Rows::under(Space::CommandsListed, (repo.unwrap_or_default(), state.map_or("", CommandState::as_str)))
}

/// The repository and id of each command that has not ended, under its repository and then in order.
pub fn queued() -> Rows<(Uuid, Id)> {
    Rows::under(Space::CommandsQueued, ())
}

pub fn queued_for(repo: Uuid) -> Rows<(Uuid, Id)> {
    queued().within(repo)
}

/// The approval that the server raised for an actor's command with that hash.
pub fn raised_approval(actor: &str, argument_hash: &str) -> Row<Id> {
    Row::at(Space::CommandApproval, (actor, argument_hash))
}

/// Replaces a command, and keeps its place in the lists and the queue in step.
fn store(
    id: &Id,
    views: &mut dyn ViewsMut,
    new: impl FnOnce(Option<Command>) -> Option<Command>,
) -> Result<(), ViewError> {
    let listed =
        |it: &Command, state| [None, Some(it.cause.repo_uuid)].map(|repo| commands(repo, state).row(&**id));
    let in_queue = |it: &Command| queued_for(it.cause.repo_uuid).row(it.position);
    let old = command(id).get(views)?;
    if let Some(old) = &old {
        listed(old, Some(old.report.command.state)).iter().for_each(|row| row.remove(views));
        in_queue(old).remove(views);
    }
    let new = new(old).ok_or_else(|| ViewError::Unusable(format!("the command {id} was never accepted")))?;
    let state = new.report.command.state;
    [None, Some(state)]
        .into_iter()
        .flat_map(|state| listed(&new, state))
        .try_for_each(|row| row.put(views, id))?;
    if !state.has_ended() {
        in_queue(&new).put(views, &(new.cause.repo_uuid, id.clone()))?;
    }
    command(id).put(views, &new)
}

fn report(
    id: &Id,
    state: CommandState,
    views: &mut dyn ViewsMut,
    change: impl FnOnce(&mut CommandReport),
) -> Result<(), ViewError> {
    store(id, views, |command| {
        let mut command = command?;
        command.report.command.state = state;
        change(&mut command.report);
        Some(command)
    })
}

#[derive(Serialize, Deserialize)]
pub struct ApprovalRequested {
    #[serde(rename = "type")]
    pub kind: CommandType,
    pub actor_id: Id,
    pub argument_hash: String,
    pub approval_id: Id,
}

impl Payload for ApprovalRequested {
    const TYPE: EventType = EventType::ApprovalRequested;

    fn project(&self, _: &Cause, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        raised_approval(&self.actor_id, &self.argument_hash).put(views, &self.approval_id)
    }
}

/// All that is needed to run a command, now or after a crash. One that may be retried is accepted again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Accepted {
    pub command_id: Id,
    #[serde(rename = "type")]
    pub kind: CommandType,
    pub params: Value,
    pub expected_head_sha: Option<String>,
    pub force: bool,
    pub reason: Option<String>,
    pub approval_id: Option<Id>,
    pub actor: Actor,
    pub correlation_id: String,
}

impl Payload for Accepted {
    const TYPE: EventType = EventType::Accepted;

    fn project(&self, cause: &Cause, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let command =
            CommandSummary { id: self.command_id.clone(), kind: self.kind, state: CommandState::Accepted };
        let report = CommandReport {
            evidence: Evidence::new(command.state, stamp.at),
            command,
            result: None,
            error: None,
        };
        let command =
            Command { accepted: self.clone(), cause: cause.clone(), position: stamp.position, report };
        store(&self.command_id, views, |_| Some(command))?;
        if self.kind == CommandType::Register {
            return Ok(());
        }
        repositories::counts(cause.repo_uuid).change(views, |counts| counts.last_activity = Some(stamp.at))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Running {
    pub command_id: Id,
}

impl Payload for Running {
    const TYPE: EventType = EventType::Running;

    fn project(&self, _: &Cause, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        report(&self.command_id, CommandState::Running, views, |_| {})
    }
}

/// One field of one record, from the value that it has at the parent commit to its new one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    /// The record's id and occurrence; none in a file that is only settings.
    pub record: Option<(String, u64)>,
    pub field: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    pub mode: String,
    /// None for a new file.
    pub old_blob: Option<String>,
    pub new_blob: String,
    pub content_hash: String,
    pub edits: Vec<Edit>,
}

/// A commit exists, and its branch is about to be moved to it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Prepared {
    pub command_id: Id,
    pub git_sha: String,
    pub parent_sha: String,
    pub git_ref: String,
    pub changes: Vec<FileChange>,
    pub result: Map<String, Value>,
}

impl Payload for Prepared {
    const TYPE: EventType = EventType::Prepared;

    fn project(&self, cause: &Cause, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        repositories::change(cause, views, |repo| repo.unsettled = Some(self.clone()))
    }
}

/// A prepared commit never reached its branch, and nothing of it is left.
#[derive(Serialize, Deserialize)]
pub struct Undone {
    pub command_id: Id,
    pub git_sha: String,
}

impl Payload for Undone {
    const TYPE: EventType = EventType::Undone;

    fn project(&self, cause: &Cause, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        repositories::change(cause, views, |repo| repo.unsettled = None)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Applied {
    pub command_id: Id,
    #[serde(rename = "type")]
    pub kind: CommandType,
    pub git_sha: Option<String>,
    pub files: Vec<String>,
    pub result: Map<String, Value>,
    pub evidence: Evidence,
}

impl Payload for Applied {
    const TYPE: EventType = EventType::Applied;

    fn project(&self, cause: &Cause, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        repositories::change(cause, views, |repo| {
            drop(repo.unsettled.take_if(|it| it.command_id == self.command_id))
        })?;
        report(&self.command_id, CommandState::Applied, views, |report| {
            (report.result, report.evidence, report.error) =
                (Some(self.result.clone()), self.evidence.clone(), None);
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Ended {
    pub command_id: Id,
    #[serde(rename = "type")]
    pub kind: CommandType,
    pub code: ErrorCode,
    pub error: Fault,
    pub evidence: Evidence,
}

impl Ended {
    fn project(&self, state: CommandState, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        report(&self.command_id, state, views, |it| {
            (it.evidence, it.error) = (self.evidence.clone(), Some(self.error.clone()))
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Rejected(pub Ended);

impl Payload for Rejected {
    const TYPE: EventType = EventType::Rejected;

    fn project(&self, _: &Cause, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        self.0.project(CommandState::Rejected, views)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Failed(pub Ended);

impl Payload for Failed {
    const TYPE: EventType = EventType::Failed;

    fn project(&self, _: &Cause, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        self.0.project(CommandState::Failed, views)
    }
}
