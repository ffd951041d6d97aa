use docket_contracts::autonomy::{BudgetState, OfRun};
use docket_contracts::cards::Card;
use docket_contracts::{Error, Id};

use super::rules::budget::Standing;
use super::rules::runs;
use crate::operation::*;

pub struct GetBudget(Id);

impl Operation for GetBudget {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "runs.budget",
        Method::Get,
        "/hux/v1/runs/{id}/budget",
        Access::AnyHop(Reach::Conversation),
    )
    .card(Card::Autonomy)
    .help("Gives the limits on a run and on the day, and what has been spent against them.");

    type Params = OfRun;
    type Body = ();
    type Outcome = BudgetState;
    type Reply = Typed<BudgetState>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params.id))
    }

    fn decide(self, decision: &mut Decision) -> Result<BudgetState, Error> {
        Ok(Standing::of(runs::find(decision, &self.0)?, decision)?.state(decision.views())?)
    }

    async fn present(budget: BudgetState, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(budget))
    }
}
