//! Stopped runs and their receipts.

use docket_contracts::Id;
use docket_contracts::autonomy::ReceiptState;
use docket_contracts::identity::Identity;
use docket_contracts::log::Family;
use serde::{Deserialize, Serialize};

use super::runs;
use crate::views::{List, Row, Space, ViewError, ViewsMut};
use crate::{Event, Latest, Snapshot, Stamp, conversations};

pub fn receipt(owner: &Identity, run_id: &str) -> Row<Latest<ReceiptState>> {
    Row::at(Space::Receipt, (owner, run_id))
}

/// The closing of a run's gate, and each revision of its receipt.
pub fn receipt_changes(owner: &Identity, run_id: &str) -> List {
    List::at(Space::ReceiptChanges, (owner, run_id))
}

/// The gate has closed for a run, for good.
#[derive(Serialize, Deserialize)]
pub struct RunStopped {
    pub run_id: Id,
}

impl Event for RunStopped {
    const FAMILY: Family = Family::Autonomy;
    const TYPE: &str = "run.stopped";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        receipt_changes(stamp.owner()?, &self.run_id).push(views, stamp.position)?;
        runs::change(stamp, &self.run_id, views, |run| run.stopped = true)
    }
}

impl Event for Snapshot<ReceiptState> {
    const FAMILY: Family = Family::Autonomy;
    const TYPE: &str = "receipt.issued";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let ReceiptState { identity: owner, run_id, conversation_id, outcome, .. } = &self.state;
        receipt(owner, run_id).put(views, &self.latest(stamp))?;
        receipt_changes(owner, run_id).push(views, stamp.position)?;
        runs::change(stamp, run_id, views, |run| run.outcome = Some(*outcome))?;
        conversations::note_content(stamp, conversation_id, views)
    }
}
