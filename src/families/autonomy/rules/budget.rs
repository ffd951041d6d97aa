//! What a tree of runs may spend, and has spent.

use docket_contracts::activity::ServerKind;
use docket_contracts::autonomy::{
    Amounts, Balance, BudgetState, DailyBalance, Meter, PathScope, PolicyScope,
};
use docket_contracts::{Error, Time};
use docket_projections::autonomy::budgets::{self, BudgetChanged, Charge};
use docket_projections::autonomy::runs::{self, RunState};
use docket_projections::views::{ViewError, Views};
use serde_json::json;

use super::folders;
use super::policies::Policies;
use crate::families::activity;
use crate::operation::Decision;
use crate::store::Extras;

/// A run with all that governs it, as it stands at one moment.
pub struct Standing {
    /// The run, then its ancestors.
    pub lineage: Vec<RunState>,
    pub policies: Policies,
    now: Time,
}

impl Standing {
    pub fn of(run: RunState, decision: &Decision) -> Result<Self, ViewError> {
        let lineage = runs::lineage(decision.views(), run)?;
        Ok(Self {
            policies: Policies::over(&lineage, decision.views())?,
            lineage,
            now: decision.transaction.now(),
        })
    }

    pub fn run(&self) -> &RunState {
        &self.lineage[0]
    }

    fn root(&self) -> &RunState {
        &self.lineage[self.lineage.len() - 1]
    }

    pub fn charge(&self, amounts: Amounts) -> Charge {
        let scopes = self.policies.0.iter().filter_map(|layer| layer.scope.clone()).collect();
        Charge { root_run_id: self.root().id.clone(), at: self.now, scopes, amounts }
    }

    /// The balances of the run and of the day, with every charge so far in them.
    pub fn balances(&self, views: &dyn Views) -> Result<[Balance; 2], ViewError> {
        let root = runs::run(&self.root().identity, &self.root().id).require(views)?;
        let running = |wall_clock_seconds| Amounts { wall_clock_seconds, ..Amounts::default() };

        let mut run = Balance {
            spent: root.spent.plus(&running(self.now.seconds_since(root.started_at))),
            ..Balance::default()
        };
        for &meter in Meter::ALL {
            run.limits[meter] = self.policies.terms().filter_map(|terms| terms.budgets[meter]).min();
        }

        let global = PolicyScope::global();
        let uncharged = running(root.uncharged_seconds(self.now).0);
        let spent_at = |scope| {
            Ok(budgets::daily(&root.identity, scope, self.now)
                .get(views)?
                .unwrap_or_default()
                .plus(&uncharged))
        };
        let mut day = Balance { spent: spent_at(Some(&global))?, ..Balance::default() };
        for layer in &self.policies.0 {
            let Some(limits) = layer.terms.as_ref().map(|terms| &terms.daily_budgets) else { continue };
            let spent: Amounts = spent_at(layer.scope.as_ref())?;
            for (meter, limit) in Meter::ALL.iter().filter_map(|&meter| Some((meter, limits[meter]?))) {
                if left(&day, meter).is_none_or(|least| limit.saturating_sub(spent[meter]) < least) {
                    (day.limits[meter], day.spent[meter]) = (Some(limit), spent[meter]);
                }
            }
        }
        Ok([run, day].map(|balance| {
            let exhausted =
                Meter::ALL.iter().copied().filter(|meter| left(&balance, *meter) == Some(0)).collect();
            Balance { exhausted, ..balance }
        }))
    }

    /// The limits that are used up: the run's, and the day's.
    pub fn exhausted(&self, views: &dyn Views) -> Result<[Vec<Meter>; 2], ViewError> {
        let is_limited = |meter| {
            self.policies.terms().any(|terms| terms.budgets[meter].or(terms.daily_budgets[meter]).is_some())
        };
        if !Meter::ALL.iter().copied().any(is_limited) {
            return Ok(Default::default());
        }
        Ok(self.balances(views)?.map(|balance| balance.exhausted))
    }

    /// Tells the conversation of each limit once, when it is first seen to be used up.
    pub fn report(&self, decision: &mut Decision) -> Result<(), Error> {
        let (now, before) = (self.exhausted(decision.views())?, &self.root().reported);
        if now == *before {
            return Ok(());
        }
        let is_news =
            now.iter().zip(before).any(|(now, before)| now.iter().any(|meter| !before.contains(meter)));
        let [exhausted, exhausted_daily] = now;
        let changed = BudgetChanged { root_run_id: self.root().id.clone(), exhausted, exhausted_daily };
        decision.append(&changed, Extras::default())?;
        if is_news {
            let about = (&self.run().conversation_id, Some(&self.run().id));
            activity::announce(
                decision.transaction,
                &decision.caller.author,
                about,
                ServerKind::BudgetExhausted,
                json!(changed),
            )?;
        }
        Ok(())
    }

    pub fn state(&self, views: &dyn Views) -> Result<BudgetState, ViewError> {
        let [mut run, balance] = self.balances(views)?;
        let scopes = self.policies.terms().filter_map(|terms| terms.budgets.scope.clone());
        run.limits.scope = scopes.reduce(|a, b| PathScope { paths: folders::in_common(&a.paths, &b.paths) });
        let day = self.now.to_string().split('T').next().unwrap_or_default().to_owned();
        let (run_id, root_run_id) = (self.run().id.clone(), self.root().id.clone());
        let metered = runs::run(&self.root().identity, &root_run_id).require(views)?.metered;
        let is_unmetered = |meter: &Meter| run.spent[*meter] == 0 && !metered.contains(meter);
        Ok(BudgetState {
            unmetered: [Meter::Tokens, Meter::SpendMicros].into_iter().filter(is_unmetered).collect(),
            schema: Default::default(),
            run_id,
            root_run_id,
            run,
            daily: DailyBalance { day, balance },
        })
    }
}

fn left(balance: &Balance, meter: Meter) -> Option<u64> {
    balance.limits[meter].map(|limit| limit.saturating_sub(balance.spent[meter]))
}
