use docket_contracts::autonomy::{OfRun, Run};
use docket_contracts::cards::Card;
use docket_contracts::{Error, Id};

use super::rules::runs;
use crate::operation::*;

pub struct GetRun(Id);

impl Operation for GetRun {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "runs.get",
        Method::Get,
        "/hux/v1/runs/{id}",
        Access::TrustedHop(Reach::Conversation),
    )
    .card(Card::Autonomy)
    // A stop names the run's conversation.
    .urgent()
    .help("Gives a run.");

    type Params = OfRun;
    type Body = ();
    type Outcome = Run;
    type Reply = Revised<Typed<Run>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params.id))
    }

    fn decide(self, decision: &mut Decision) -> Result<Run, Error> {
        runs::find(decision, &self.0).map(Run::from)
    }

    async fn present(run: Run, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Revised(run.revision, Typed(run)))
    }
}
