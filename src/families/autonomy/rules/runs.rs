//! How a run comes to be known, gets its parent, and is closed.

use docket_contracts::autonomy::{ApprovalStatus, MAX_RUN_DEPTH};
use docket_contracts::{Code, Error, Id};
use docket_projections::autonomy::approvals as views;
use docket_projections::autonomy::runs::{self, RunPlaced, RunSeen, RunState};
use docket_projections::autonomy::stops::RunStopped;

use super::approvals;
use crate::operation::Decision;
use crate::store::Extras;

/// A run that the caller may see.
pub fn find(decision: &Decision, id: &str) -> Result<RunState, Error> {
    let run = runs::run(decision.caller.identity(), id).get(decision.views())?;
    let run = run.ok_or_else(|| Code::NotFound.because("no run has this id"))?;
    decision.caller.admit(&run.conversation_id).map(|()| run)
}

/// The run, which is recorded in the conversation if it is new, wherever it is.
fn known(
    decision: &mut Decision,
    id: &Id,
    conversation_id: &Id,
    by_hearsay: bool,
) -> Result<RunState, Error> {
    let row = runs::run(decision.caller.identity(), id);
    if let Some(run) = row.get(decision.views())?.filter(|run| by_hearsay || !run.by_hearsay) {
        return decision.caller.admit(&run.conversation_id).map(|()| run);
    }
    let seen = RunSeen {
        run_id: id.clone(),
        conversation_id: conversation_id.clone(),
        started_at: decision.transaction.now(),
        by_hearsay,
    };
    decision.append(&seen, Extras::default())?;
    Ok(row.require(decision.views())?)
}

/// The run, which keeps the conversation that it was first seen with.
pub fn see(decision: &mut Decision, id: &Id, conversation_id: &Id) -> Result<RunState, Error> {
    let run = known(decision, id, conversation_id, false)?;
    if run.conversation_id != *conversation_id {
        let problem = format!("the run {id} belongs to the conversation {}", run.conversation_id);
        return Err(Code::Conflict.at("conversation_id", problem));
    }
    Ok(run)
}

/// Fixes a run's parent at its first gate call. A later call may leave the parent out, but not change it.
pub fn place(decision: &mut Decision, run: RunState, parent: Option<&Id>) -> Result<RunState, Error> {
    let conflict = |problem: String| Err(Code::Conflict.at("parent_run_id", problem));
    match (&run.parent, parent) {
        (Some(fixed), Some(sent)) if fixed != sent => {
            return conflict(format!("the run's parent is {fixed}"));
        }
        (None, Some(_)) if run.placed => return conflict("the run's first call named no parent".into()),
        _ if run.placed => return Ok(run),
        _ => {}
    }
    let parent_run = parent.map(|parent| known(decision, parent, &run.conversation_id, true)).transpose()?;
    let ancestors =
        parent_run.map(|parent| runs::lineage(decision.views(), parent)).transpose()?.unwrap_or_default();
    if ancestors.iter().any(|ancestor| ancestor.id == run.id) {
        return conflict("a run cannot descend from itself".into());
    }
    if ancestors.len() + run.height > MAX_RUN_DEPTH {
        let problem = format!("runs would be nested deeper than the limit of {MAX_RUN_DEPTH}");
        return Err(Code::Unprocessable.at("parent_run_id", problem).with("limit", MAX_RUN_DEPTH));
    }
    decision
        .append(&RunPlaced { run_id: run.id.clone(), parent_run_id: parent.cloned() }, Extras::default())?;
    if ancestors.first().is_some_and(|parent| parent.stopped) {
        close_tree(decision, &run.id)?;
    }
    find(decision, &run.id)
}

/// A run and all its descendants.
pub fn tree(decision: &Decision, id: &Id) -> Result<Vec<Id>, Error> {
    let (mut tree, mut next) = (vec![id.clone()], 0);
    while let Some(id) = tree.get(next) {
        tree.extend(runs::children(decision.caller.identity(), id).all(decision.views())?);
        next += 1;
    }
    Ok(tree)
}

/// Closes the gate for a run and its descendants, and cancels their unused approvals. A run that
/// is placed under it later is closed then, so each run knows by itself whether it is stopped.
pub fn close_tree(decision: &mut Decision, id: &Id) -> Result<(), Error> {
    let owner = decision.caller.identity();
    for run_id in tree(decision, id)? {
        for approval_id in views::open_in_run(owner, &run_id).all(decision.views())? {
            let approval = approvals::current(decision.transaction, owner, &approval_id)?;
            if let Some(open) = approval.filter(|approval| approval.state.is_open()) {
                approvals::resolve(
                    decision.transaction,
                    &decision.caller.author,
                    open,
                    ApprovalStatus::Cancelled,
                )?;
            }
        }
        if !runs::run(owner, &run_id).require(decision.views())?.stopped {
            decision.append(&RunStopped { run_id }, Extras::default())?;
        }
    }
    Ok(())
}
