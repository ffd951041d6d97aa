//! Runs, their ancestry, and the calls that they brought to the gate.

use docket_contracts::autonomy::{
    Amounts, ArgumentHash, Capability, Meter, Reason, Run, RunSchema, RunStatus, SideEffect, StopOutcome,
};
use docket_contracts::identity::{Identity, Token};
use docket_contracts::log::Family;
use docket_contracts::{Id, Time};
use serde::{Deserialize, Serialize};

use super::approvals;
use super::budgets::Charge;
use crate::views::{Row, Rows, Space, ViewError, Views, ViewsMut};
use crate::{Event, Stamp};

#[derive(Clone, Serialize, Deserialize)]
pub struct RunState {
    pub id: Id,
    pub revision: u64,
    pub identity: Identity,
    pub conversation_id: Id,
    /// Of the record that it was first seen in.
    pub position: u64,
    pub started_at: Time,

    /// Whether only a child has named it, so that its conversation is a guess.
    pub by_hearsay: bool,
    /// Whether its first gate call has come, which fixes its parent.
    pub placed: bool,
    pub parent: Option<Id>,
    /// How many generations of descendants it has.
    pub height: usize,
    /// Whether it has been counted against `subagents`.
    pub counted: bool,

    /// How it ended by itself, before any stop.
    pub ended: Option<RunStatus>,
    pub stopped: bool,
    pub outcome: Option<StopOutcome>,
    /// What humans have allowed for this run.
    pub allowed: Vec<Capability>,

    // A root keeps these for its whole tree.
    pub spent: Amounts,
    /// What any report has given a figure for.
    pub metered: Vec<Meter>,
    /// Up to when its running time has been put on the daily budgets.
    pub clock_charged_until: Time,
    /// The limits that its conversation has been told are used up: the run's, and the day's.
    pub reported: [Vec<Meter>; 2],
}

impl RunState {
    pub fn status(&self) -> RunStatus {
        match (self.outcome, self.stopped) {
            (Some(StopOutcome::Cancelled), _) => RunStatus::Cancelled,
            (Some(StopOutcome::AlreadyComplete), _) | (_, false) => self.ended.unwrap_or(RunStatus::Running),
            (_, true) => self.ended.unwrap_or(RunStatus::StopRequested),
        }
    }
}

impl From<RunState> for Run {
    fn from(state: RunState) -> Self {
        let status = state.status();
        let RunState { id, revision, identity, conversation_id, parent, started_at, .. } = state;
        Self {
            schema: RunSchema::V1,
            id,
            revision,
            identity,
            conversation_id,
            parent_run_id: parent,
            status,
            started_at,
        }
    }
}

pub fn run(owner: &Identity, id: &str) -> Row<RunState> {
    Row::at(Space::Run, (owner, id))
}

/// The ids of an owner's runs, or of those with one status, each under its `position`.
pub fn listed(owner: &Identity, status: Option<RunStatus>) -> Rows<Id> {
    Rows::under(Space::RunsListed, (owner, status.map_or("", RunStatus::as_str)))
}

pub fn children(owner: &Identity, id: &str) -> Rows<Id> {
    Rows::under(Space::RunChildren, (owner, id))
}

/// A run's own released calls, each with the position of its record.
pub fn side_effects(owner: &Identity, id: &str) -> Rows<(u64, SideEffect)> {
    Rows::under(Space::SideEffects, (owner, id))
}

/// A run, then its parent, and so on up to its root.
pub fn lineage(views: &dyn Views, run: RunState) -> Result<Vec<RunState>, ViewError> {
    let mut lineage = vec![run];
    while let Some(RunState { identity, parent: Some(parent), .. }) = lineage.last() {
        lineage.push(self::run(identity, parent).require(views)?);
    }
    Ok(lineage)
}

/// Changes a run, and keeps its revision and its place in the lists in step.
pub(super) fn change<T>(
    stamp: &Stamp,
    id: &str,
    views: &mut dyn ViewsMut,
    change: impl FnOnce(&mut RunState) -> T,
) -> Result<T, ViewError> {
    let (owner, row) = (stamp.owner()?, run(stamp.owner()?, id));
    let mut run = row.require(views)?;
    let (status, had_parent) = (run.status(), run.parent.is_some());
    let changed = change(&mut run);
    if run.status() != status {
        listed(owner, Some(status)).row(run.position).remove(views);
        listed(owner, Some(run.status())).row(run.position).put(views, &run.id)?;
    }
    run.revision += u64::from(run.status() != status || run.parent.is_some() != had_parent);
    row.put(views, &run).map(|()| changed)
}

/// Takes note of an activity event that says that a run has started or ended.
pub(crate) fn observe(
    stamp: &Stamp,
    (conversation_id, run_id): (&Id, &Id),
    ended: Option<RunStatus>,
    views: &mut dyn ViewsMut,
) -> Result<(), ViewError> {
    match run(stamp.owner()?, run_id).get(views)? {
        Some(run) if run.by_hearsay && !run.stopped => change(stamp, run_id, views, |run| {
            (run.conversation_id, run.by_hearsay, run.ended) = (conversation_id.clone(), false, ended)
        }),
        // Another conversation has no say over it, and an end that follows a stop is the stop's doing.
        Some(run) if run.conversation_id != *conversation_id || run.stopped => Ok(()),
        Some(_) => change(stamp, run_id, views, |run| run.ended = ended),
        None => {
            let seen = RunSeen {
                run_id: run_id.clone(),
                conversation_id: conversation_id.clone(),
                started_at: stamp.at,
                by_hearsay: false,
            };
            seen.add(stamp, ended, views)
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct RunSeen {
    pub run_id: Id,
    pub conversation_id: Id,
    pub started_at: Time,
    /// Whether it was only named as a parent.
    pub by_hearsay: bool,
}

impl RunSeen {
    fn add(
        &self,
        stamp: &Stamp,
        ended: Option<RunStatus>,
        views: &mut dyn ViewsMut,
    ) -> Result<(), ViewError> {
        let owner = stamp.owner()?;
        let state = RunState {
            id: self.run_id.clone(),
            revision: 1,
            identity: owner.clone(),
            conversation_id: self.conversation_id.clone(),
            position: stamp.position,
            started_at: self.started_at,
            by_hearsay: self.by_hearsay,
            placed: false,
            parent: None,
            height: 0,
            counted: false,
            ended,
            stopped: false,
            outcome: None,
            allowed: Vec::new(),
            spent: Amounts::default(),
            metered: Vec::new(),
            clock_charged_until: self.started_at,
            reported: Default::default(),
        };
        for status in [None, Some(state.status())] {
            listed(owner, status).row(stamp.position).put(views, &self.run_id)?;
        }
        run(owner, &self.run_id).put(views, &state)
    }
}

impl Event for RunSeen {
    const FAMILY: Family = Family::Autonomy;
    const TYPE: &str = "run.seen";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        if run(stamp.owner()?, &self.run_id).get(views)?.is_none() {
            return self.add(stamp, None, views);
        }
        change(stamp, &self.run_id, views, |run| {
            (run.conversation_id, run.by_hearsay) = (self.conversation_id.clone(), false)
        })
    }
}

/// A run's first gate call has fixed its parent, or that it has none.
#[derive(Serialize, Deserialize)]
pub struct RunPlaced {
    pub run_id: Id,
    pub parent_run_id: Option<Id>,
}

impl Event for RunPlaced {
    const FAMILY: Family = Family::Autonomy;
    const TYPE: &str = "run.placed";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let (spent, mut height) = change(stamp, &self.run_id, views, |run| {
            (run.placed, run.parent) = (true, self.parent_run_id.clone());
            (run.spent, run.height)
        })?;
        if let Some(parent) = &self.parent_run_id {
            children(stamp.owner()?, parent).row(stamp.position).put(views, &self.run_id)?;
        }
        let mut next = self.parent_run_id.clone();
        while let Some(id) = next {
            height += 1;
            next = change(stamp, &id, views, |ancestor| {
                ancestor.height = ancestor.height.max(height);
                if ancestor.parent.is_none() {
                    // What it spent while it was a root of its own is its new root's now.
                    ancestor.spent = ancestor.spent.plus(&spent);
                }
                ancestor.parent.clone()
            })?;
        }
        Ok(())
    }
}

/// A human chose `run` for a local capability.
#[derive(Serialize, Deserialize)]
pub struct RunGranted {
    pub run_id: Id,
    pub capability: Capability,
    pub approval_id: Id,
}

impl Event for RunGranted {
    const FAMILY: Family = Family::Autonomy;
    const TYPE: &str = "run.granted";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        change(stamp, &self.run_id, views, |run| {
            if !run.allowed.contains(&self.capability) {
                run.allowed.push(self.capability.clone());
            }
        })
    }
}

/// The gate's answer to one call.
#[derive(Serialize, Deserialize)]
pub struct CallJudged {
    pub run_id: Id,
    pub capability: Capability,
    pub argument_hash: ArgumentHash,
    pub external: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<Token>,
    pub reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<Id>,
    /// Only if it proceeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charge: Option<Charge>,
}

impl Event for CallJudged {
    const FAMILY: Family = Family::Autonomy;
    const TYPE: &str = "call.judged";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        if let Some(id) = &self.approval_id {
            approvals::story(id).push(views, stamp.position)?;
        }
        let Some(charge) = &self.charge else { return Ok(()) };
        charge.project(stamp, views)?;
        // A run that makes calls has not ended, whatever was said before.
        change(stamp, &self.run_id, views, |run| run.ended = None)
    }
}

/// An external call was let through. The record names its approval, hash and decider.
impl Event for SideEffect {
    const FAMILY: Family = Family::Autonomy;
    const TYPE: &str = "call.released";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        side_effects(stamp.owner()?, &self.run_id)
            .row(stamp.position)
            .put(views, &(stamp.position, self.clone()))
    }
}
