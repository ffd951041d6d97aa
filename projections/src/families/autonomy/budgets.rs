//! What runs have spent, for each tree of runs and for each day.

use docket_contracts::autonomy::{Amounts, Meter, PolicyScope};
use docket_contracts::identity::Identity;
use docket_contracts::log::Family;
use docket_contracts::{Id, Time};
use serde::{Deserialize, Serialize};

use super::runs;
use crate::views::{Row, Space, ViewError, ViewsMut};
use crate::{Event, Stamp};

/// A day's spending at one of an owner's scopes, or with none in the whole tenant. Every scope is
/// counted whether or not it has a policy, since one may be set later in the day.
pub fn daily(owner: &Identity, scope: Option<&PolicyScope>, day: Time) -> Row<Amounts> {
    let day = day.start_of_day();
    match scope {
        Some(scope) => Row::at(Space::OwnerDaily, (day, (owner, &**scope))),
        None => Row::at(Space::TenantDaily, (day, &*owner.tenant_slot)),
    }
}

/// Spending, with all that it is put on.
#[derive(Serialize, Deserialize)]
pub struct Charge {
    pub root_run_id: Id,
    /// By the clock, which decides the day.
    pub at: Time,
    pub scopes: Vec<PolicyScope>,
    pub amounts: Amounts,
}

impl runs::RunState {
    /// A root's running time on the day of `now` that is not on the daily budgets yet, and where it ends.
    pub fn uncharged_seconds(&self, now: Time) -> (u64, Time) {
        let from = self.clock_charged_until.max(now.start_of_day());
        let seconds = now.seconds_since(from);
        // A report that comes long after the end is not running time.
        (if self.ended.is_some() || self.stopped { 0 } else { seconds }, from.plus_seconds(seconds))
    }
}

impl Charge {
    pub(super) fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let wall_clock_seconds = runs::change(stamp, &self.root_run_id, views, |root| {
            let seconds;
            (seconds, root.clock_charged_until) = root.uncharged_seconds(self.at);
            root.spent = root.spent.plus(&self.amounts);
            seconds
        })?;
        let amounts = self.amounts.plus(&Amounts { wall_clock_seconds, ..Amounts::default() });
        for scope in self.scopes.iter().map(Some).chain([None]) {
            let row = daily(stamp.owner()?, scope, self.at);
            let spent = row.get(views)?.unwrap_or_default();
            row.put(views, &spent.plus(&amounts))?;
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct UsageAdded {
    pub run_id: Id,
    /// Whether this is the run itself being counted as a child, and no report of its own.
    pub as_subagent: bool,
    pub charge: Charge,
    /// What the report gave a figure for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub meters: Vec<Meter>,
}

impl Event for UsageAdded {
    const FAMILY: Family = Family::Autonomy;
    const TYPE: &str = "usage.added";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        if self.as_subagent {
            runs::change(stamp, &self.run_id, views, |run| run.counted = true)?;
        }
        runs::change(stamp, &self.charge.root_run_id, views, |root| {
            root.metered.retain(|meter| !self.meters.contains(meter));
            root.metered.extend(&self.meters);
        })?;
        self.charge.project(stamp, views)
    }
}

/// The limits that a tree of runs has used up are not those of before.
#[derive(Serialize, Deserialize)]
pub struct BudgetChanged {
    pub root_run_id: Id,
    pub exhausted: Vec<Meter>,
    pub exhausted_daily: Vec<Meter>,
}

impl Event for BudgetChanged {
    const FAMILY: Family = Family::Autonomy;
    const TYPE: &str = "budget.changed";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let reported = [self.exhausted.clone(), self.exhausted_daily.clone()];
        runs::change(stamp, &self.root_run_id, views, |root| root.reported = reported)
    }
}
