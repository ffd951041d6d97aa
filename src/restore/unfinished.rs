//! What was under way at the cut. It may have been done since, so it must not be done again.

use docket_contracts::autonomy::ApprovalStatus;
use docket_contracts::repo::{CommandState, Evidence};
use docket_contracts::{Code, Error};
use docket_projections::autonomy::approvals::{Expiry, approval, expiries};
use docket_projections::repo::{self, Command, Ended, Failed, Happened};

use crate::families::autonomy::approvals;
use crate::store::{Author, Extras, Transaction};

pub fn cancel_approvals(transaction: &mut Transaction, author: &Author) -> Result<usize, Error> {
    let open = expiries().all(transaction.views())?;
    for Expiry { owner, id, .. } in &open {
        let unused = approval(owner, id).require(transaction.views())?;
        approvals::resolve(transaction, &author.on_behalf_of(owner), unused, ApprovalStatus::Cancelled)?;
    }
    Ok(open.len())
}

pub fn fail_commands(transaction: &mut Transaction, author: &Author) -> Result<usize, Error> {
    let queued = repo::queued().all(transaction.views())?;
    for (_, id) in &queued {
        let Command { accepted, cause, .. } = repo::command(id).require(transaction.views())?;
        let error = Code::Conflict.because("the store was restored before this command had ended; look at the repository before you send it anew");
        let error = error.into_failure(accepted.correlation_id).error;
        let evidence = Evidence::new(CommandState::Failed, transaction.now());
        let ended = Ended { command_id: id.clone(), kind: accepted.kind, code: error.code, error, evidence };
        transaction.append(author, &Happened { cause, payload: Failed(ended) }, Extras::default())?;
    }
    Ok(queued.len())
}
