//! One module for each family: its events and its views.

pub mod access;
pub mod activity;
pub mod artifacts;
pub mod audit;
pub mod autonomy;
pub mod conversations;
pub mod kept;
pub mod memory;
pub mod privacy;
pub mod repo;
mod research;

use autonomy::{budgets, runs, stops};
use docket_contracts::artifacts::Artifact;
use docket_contracts::autonomy::{ApprovalState, Ceiling, Policy, ReceiptState, SideEffect};
use docket_contracts::memory::Memory;
use docket_contracts::privacy::{Erasure, PrivacyTerms};
use docket_contracts::projects::{Conversation, Project};
use docket_contracts::research::{Citation, Notebook, Passage, Source};
use kept::Change;
use serde::de::IgnoredAny;

use crate::fold::parse_as;
use crate::{Event, Parser, ReplayError, Snapshot, Step};

pub(crate) fn parse<'a>(
    parser: &mut Parser<'a>,
    kind: &str,
    line: &'a [u8],
    bytes: usize,
) -> Result<Step<'a>, ReplayError> {
    macro_rules! known {
        ($($event:ty),+ $(,)?) => {
            match kind {
                $(<$event>::TYPE => parse_as(parser, line, bytes, Some(<$event>::project)),)+
                _ => parse_as::<IgnoredAny>(parser, line, bytes, None),
            }
        };
    }
    known![
        access::KeyAdded,
        access::KeyRevoked,
        access::KeyRetired,
        activity::Appended,
        audit::Audited,
        audit::Summed,
        audit::Restored,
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
        Change<Memory>,
        Change<PrivacyTerms>,
        Change<Erasure>,
        Change<Project>,
        Change<Conversation>,
        Change<Artifact>,
        Change<Source>,
        Change<Passage>,
        Change<Citation>,
        Change<Notebook>,
        privacy::Swept,
        artifacts::BytesStored,
        repo::Happened<repo::Registered>,
        repo::Happened<repo::HostPathSet>,
        repo::Happened<repo::LifecycleSet>,
        repo::Happened<repo::Observed>,
        repo::Happened<repo::Reconciled>,
        repo::Happened<repo::WorkIndexed>,
        repo::Happened<repo::WorkRemoved>,
        repo::Happened<repo::DriftDetected>,
        repo::Happened<repo::DriftResolved>,
        repo::Happened<repo::ApprovalRequested>,
        repo::Happened<repo::Accepted>,
        repo::Happened<repo::Running>,
        repo::Happened<repo::Prepared>,
        repo::Happened<repo::Undone>,
        repo::Happened<repo::Applied>,
        repo::Happened<repo::Rejected>,
        repo::Happened<repo::Failed>,
    ]
}
