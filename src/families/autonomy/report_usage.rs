use docket_contracts::autonomy::{BudgetState, OfRun, Usage};
use docket_contracts::cards::Card;
use docket_contracts::{Error, Id};
use docket_projections::autonomy::budgets::UsageAdded;

use super::rules::budget::Standing;
use super::rules::runs;
use crate::operation::*;
use crate::store::Extras;

pub struct ReportUsage {
    run_id: Id,
    usage: Usage,
}

impl Operation for ReportUsage {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "runs.usage",
        Method::Post,
        "/hux/v1/runs/{id}/usage",
        Access::AnyHop(Reach::Conversation),
    )
    .card(Card::Autonomy)
    .body(BODY_LIMIT)
    .help("Adds to what a run has spent, and gives its budget.");

    type Params = OfRun;
    type Body = Usage;
    type Outcome = BudgetState;
    type Reply = Typed<BudgetState>;

    fn validate(Input { caller, params, body, .. }: Input<Self>) -> Result<Self, Error> {
        caller.admit(&body.conversation_id).map(|()| Self { run_id: params.id, usage: body })
    }

    fn decide(self, decision: &mut Decision) -> Result<BudgetState, Error> {
        let standing =
            Standing::of(runs::see(decision, &self.run_id, &self.usage.conversation_id)?, decision)?;
        let added = UsageAdded {
            run_id: self.run_id,
            as_subagent: false,
            meters: self.usage.meters(),
            charge: standing.charge(self.usage.amounts()),
        };
        decision.append(&added, Extras::default())?;
        standing.report(decision)?;
        Ok(standing.state(decision.views())?)
    }

    async fn present(budget: BudgetState, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(budget))
    }
}
