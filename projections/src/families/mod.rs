//! One module for each family: its events and its views.

pub mod access;
pub mod activity;
pub mod audit;
pub mod autonomy;

use autonomy::{budgets, runs, stops};
use docket_contracts::autonomy::{ApprovalState, Ceiling, Policy, ReceiptState, SideEffect};
use docket_log_format::Record;

use crate::views::ViewsMut;
use crate::{Event, ReplayError, Snapshot, Stamp};

/// Projects a record's data, and says whether this version knows its type.
pub(crate) fn project(record: &Record, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<bool, ReplayError> {
    macro_rules! known {
        ($($event:ty),+ $(,)?) => {
            match &*record.kind {
                $(<$event>::TYPE => serde_json::from_str::<$event>(record.data.get())?.project(stamp, views)?,)+
                _ => return Ok(false),
            }
        };
    }
    known![
        access::KeyAdded,
        access::KeyRevoked,
        activity::Appended,
        audit::Audited,
        audit::Summed,
        Snapshot<Policy>,
        Snapshot<Ceiling>,
        Snapshot<ApprovalState>,
        Snapshot<ReceiptState>,
        SideEffect,
        runs::RunSeen,
        runs::RunPlaced,
        runs::RunGranted,
        runs::CallJudged,
        stops::RunStopped,
        budgets::UsageAdded,
        budgets::BudgetChanged,
    ];
    Ok(true)
}
