//! Approvals, found by id, by status, by the call that they are for and by when they expire.

use docket_contracts::autonomy::{ApprovalState, ApprovalStatus};
use docket_contracts::identity::Identity;
use docket_contracts::log::Family;
use docket_contracts::{Id, Time};
use serde::{Deserialize, Serialize};

use crate::views::{List, Row, Rows, Space, ViewError, ViewsMut};
use crate::{Event, Latest, Snapshot, Stamp, conversations};

/// What an approval is for. Only an approval with all of these the same releases a call.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub run_id: &'a str,
    pub capability: &'a str,
    /// Empty for an approval that has none, which no call's is.
    pub argument_hash: &'a str,
    pub external: bool,
}

pub fn approval(owner: &Identity, id: &str) -> Row<Latest<ApprovalState>> {
    Row::at(Space::Approval, (owner, id))
}

/// The ids of an owner's approvals, or of those with one status, each under itself.
pub fn listed(owner: &Identity, status: Option<ApprovalStatus>) -> Rows<Id> {
    Rows::under(Space::ApprovalsListed, (owner, status.map_or("", ApprovalStatus::as_str)))
}

/// The ids of a run's approvals that may yet release a call.
pub fn open_in_run(owner: &Identity, run_id: &str) -> Rows<Id> {
    Rows::under(Space::ApprovalsOpen, (owner, run_id))
}

/// Those for one call, the approved ahead of the pending.
pub fn open_for(owner: &Identity, call: Call) -> Rows<Id> {
    open_in_run(owner, call.run_id).within(((call.argument_hash, call.capability), call.external))
}

/// The approval for a call that was the last to be used up, denied, expired or cancelled.
pub fn last_closed(owner: &Identity, call: Call) -> Row<Id> {
    Row::at(
        Space::ApprovalClosed,
        ((owner, call.run_id), ((call.argument_hash, call.capability), call.external)),
    )
}

#[derive(Serialize, Deserialize)]
pub struct Expiry {
    pub at: Time,
    pub owner: Identity,
    pub id: Id,
}

/// Every open approval, the first to expire first.
pub fn expiries() -> Rows<Expiry> {
    Rows::under(Space::ApprovalExpiry, ())
}

/// Each change to one of an owner's approvals.
pub fn owner_changes(owner: &Identity) -> List {
    List::at(Space::OwnerApprovals, owner)
}

pub fn tenant_changes(tenant_slot: &str) -> List {
    List::at(Space::TenantApprovals, tenant_slot)
}

/// An approval's revisions, and the gate's answers that speak of it.
pub fn story(id: &str) -> List {
    List::at(Space::ApprovalStory, id)
}

impl Event for Snapshot<ApprovalState> {
    const FAMILY: Family = Family::Autonomy;
    const TYPE: &str = "approval.changed";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let ApprovalState { identity: owner, id, status, expires_at, .. } = &self.state;
        let call = Call {
            run_id: &self.state.run_id,
            capability: &self.state.capability,
            argument_hash: self.state.argument_hash.as_deref().unwrap_or_default(),
            external: self.state.external,
        };
        let open = |status| open_for(owner, call).row((status == ApprovalStatus::Pending, &**id));
        let expiry = expiries().row((*expires_at, &**id));

        let row = approval(owner, id);
        match row.get(views)? {
            Some(before) => {
                listed(owner, Some(before.state.status)).row(&**id).remove(views);
                open(before.state.status).remove(views);
            }
            None => listed(owner, None).row(&**id).put(views, id)?,
        }
        row.put(views, &self.latest(stamp))?;
        listed(owner, Some(*status)).row(&**id).put(views, id)?;
        if self.state.is_open() {
            open(*status).put(views, id)?;
            expiry.put(views, &Expiry { at: *expires_at, owner: owner.clone(), id: id.clone() })?;
        } else {
            expiry.remove(views);
            last_closed(owner, call).put(views, id)?;
        }
        story(id).push(views, stamp.position)?;
        owner_changes(owner).push(views, stamp.position)?;
        tenant_changes(&owner.tenant_slot).push(views, stamp.position)?;
        conversations::note_content(stamp, &self.state.conversation_id, views)
    }
}
