//! How an approval moves from one state to the next.

use docket_contracts::activity::ServerKind;
use docket_contracts::autonomy::{ApprovalState, ApprovalStatus, SideEffect};
use docket_contracts::identity::{Identity, Token};
use docket_contracts::{Code, Error, Time};
use docket_projections::autonomy::approvals;
use docket_projections::{Latest, Snapshot};
use serde_json::json;

use crate::families::{activity, expiring};
use crate::operation::{Decision, system_author};
use crate::store::{Author, Extras, Transaction};

pub type Stored = Latest<ApprovalState>;

/// How far a clock may be set back, or two nodes' differ, without consequence.
const SKEW_SECONDS: u64 = 60;

/// Nothing says how old one from the future is, so it counts as too old.
fn is_out_of_time(approval: &ApprovalState, now: Time) -> bool {
    approval.expires_at <= now || now.plus_seconds(SKEW_SECONDS) < approval.created_at
}

/// An approval as the clock has it. If the timer has yet to record its expiry, this does.
pub fn current(transaction: &mut Transaction, owner: &Identity, id: &str) -> Result<Option<Stored>, Error> {
    let row = approvals::approval(owner, id);
    match row.get(transaction.views())? {
        Some(due) if due.state.is_open() && is_out_of_time(&due.state, transaction.now()) => {
            let mut author = system_author(transaction.new_uuid(), Some(due.state.identity.clone()));
            author.correlate(&due.state.correlation_id);
            resolve(transaction, &author, due, ApprovalStatus::Expired)?;
            Ok(row.get(transaction.views())?)
        }
        other => Ok(other),
    }
}

/// An approval that the caller may see.
pub fn find(decision: &mut Decision, id: &str) -> Result<Stored, Error> {
    let approval = current(decision.transaction, decision.caller.identity(), id)?;
    let approval = approval.ok_or_else(|| Code::NotFound.because("no approval has this id"))?;
    decision.caller.admit(&approval.state.conversation_id).map(|()| approval)
}

/// Records some of the expiries that are due, and says whether there may be more.
pub fn expire_due(transaction: &mut Transaction) -> Result<bool, Error> {
    expiring::record_due(transaction, approvals::expiries(), current)
}

/// Appends an approval's next revision, and gives its position.
fn revise(
    transaction: &mut Transaction,
    author: &Author,
    Latest { mut state, content_at, .. }: Stored,
) -> Result<u64, Error> {
    state.revision += 1;
    Ok(transaction.append(author, &Snapshot { state, content_at }, Extras::default())?)
}

/// Gives an approval another status, and tells its conversation.
pub fn resolve(
    transaction: &mut Transaction,
    author: &Author,
    mut approval: Stored,
    status: ApprovalStatus,
) -> Result<u64, Error> {
    approval.state.status = status;
    let ApprovalState { id, conversation_id, run_id, choice, .. } = approval.state.clone();
    let position = revise(transaction, author, approval)?;
    let detail = json!({"approval_id": id, "status": status, "choice": choice});
    activity::announce(
        transaction,
        author,
        (&conversation_id, Some(&run_id)),
        ServerKind::ApprovalResolved,
        detail,
    )?;
    Ok(position)
}

/// Uses an approved approval up. If it was asked as external, that is a release.
pub fn use_up(
    transaction: &mut Transaction,
    author: &Author,
    mut approval: Stored,
    tool_call_id: Option<Token>,
) -> Result<(), Error> {
    let (state, now) = (approval.state.clone(), transaction.now());
    approval.state.used_at = Some(now);
    revise(transaction, author, approval)?;
    if !state.external {
        return Ok(());
    }
    let released = SideEffect {
        run_id: state.run_id,
        capability: state.capability,
        argument_hash: state.argument_hash.expect("it was found by its hash"),
        tool_call_id,
        approval_id: state.id,
        decided_by: state.decided_by.expect("an approved approval has its decider"),
        released_at: now,
    };
    transaction.append(author, &released, Extras::default())?;
    let SideEffect { run_id, capability, argument_hash, tool_call_id, approval_id, .. } = released;
    let detail = json!({"approval_id": approval_id, "capability": capability, "argument_hash": argument_hash, "tool_call_id": tool_call_id});
    activity::announce(
        transaction,
        author,
        (&state.conversation_id, Some(&run_id)),
        ServerKind::SideEffectReleased,
        detail,
    )
}
