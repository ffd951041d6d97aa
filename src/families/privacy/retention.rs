//! Forgetting the conversations that have been idle for longer than their owner's policy keeps them.

use docket_contracts::identity::Identity;
use docket_contracts::page::Order;
use docket_contracts::privacy::ErasureCause;
use docket_contracts::{Error, Time};
use docket_projections::conversations::{Moment, by_activity};
use docket_projections::privacy::{Swept, policy, sweeps};

use super::erasing::Erasing;
use crate::operation::system_author;
use crate::store::{Extras, Transaction};

const EVERY_SECONDS: u64 = 3600;
const CONVERSATIONS_PER_TURN: usize = 64;

/// Where the sweep that is under way has got to.
#[derive(Default)]
pub struct Sweep(Option<((Time, Identity), Moment)>);

impl Sweep {
    /// Does some of what is due, and says whether there may be more.
    pub fn step(&mut self, transaction: &mut Transaction) -> Result<bool, Error> {
        let now = transaction.now();
        let Some(due) = due(transaction)? else { return Ok(false) };
        let (owner, author) = (&due.1, system_author(transaction.new_uuid(), Some(due.1.clone())));
        let days = policy(owner).require(transaction.views())?.state.facts.retention_days;
        let idle_since =
            Time { millis: now.millis - i64::from(days.map_or(u32::MAX, u32::from)) * 86_400_000 };
        // A new policy brings a new sweep, which does not go on from the old one's place.
        let place = self.0.take().filter(|(under_way, _)| *under_way == due).map(|(_, place)| place);
        let after = place.unwrap_or(Moment { at: idle_since, position: u64::MAX });

        let idle = by_activity(owner).page(transaction.views(), Some(after), CONVERSATIONS_PER_TURN)?;
        for (_, id) in &idle {
            let erasing = Erasing::begin(transaction, &author, ErasureCause::Retention, Some(id))?;
            if !erasing.is_empty() {
                erasing.finish()?;
            }
        }
        match idle.last() {
            Some((place, _)) => self.0 = Some((due, *place)),
            None => drop(transaction.append(
                &author,
                &Swept { next_at: now.plus_seconds(EVERY_SECONDS) },
                Extras::default(),
            )?),
        }
        Ok(true)
    }
}

/// One that is further off than any is ever put was put there by a clock that was ahead.
fn due(transaction: &Transaction) -> Result<Option<(Time, Identity)>, Error> {
    let (views, now) = (transaction.views(), transaction.now());
    let earliest = sweeps().first(views)?;
    if earliest.as_ref().is_none_or(|(at, _)| *at <= now) {
        return Ok(earliest);
    }
    let latest = sweeps().page_in(Order::Descending, views, None::<()>, 1)?.pop();
    Ok(latest.filter(|(at, _)| *at > now.plus_seconds(2 * EVERY_SECONDS)))
}
