//! Recording the expiries that the clock has brought about.

use docket_contracts::Error;
use docket_contracts::identity::Identity;
use docket_projections::autonomy::approvals::Expiry;
use docket_projections::views::Rows;

use crate::store::Transaction;

const PER_TURN: usize = 256;

/// Has `current` record some of those that are due, and says whether there may be more.
pub fn record_due<T>(
    transaction: &mut Transaction,
    expiries: Rows<Expiry>,
    current: fn(&mut Transaction, &Identity, &str) -> Result<T, Error>,
) -> Result<bool, Error> {
    for _ in 0..PER_TURN {
        match expiries.first(transaction.views())? {
            Some(next) if next.at <= transaction.now() => current(transaction, &next.owner, &next.id)?,
            _ => return Ok(false),
        };
    }
    Ok(true)
}
