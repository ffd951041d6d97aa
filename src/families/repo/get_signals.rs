use docket_contracts::Error;
use docket_contracts::repo::{Counts, Data, OfRepo, Signals};
use docket_projections::repo::Repo;

use super::rules;
use crate::operation::*;

pub struct GetSignals(OfRepo);

impl Operation for GetSignals {
    const DESCRIPTOR: Descriptor = rules::read("GetSignals", "/repo/v0/repos/{repo}/signals")
        .help("Counts a repository's work by status, what is ready or stalled, and its open findings.");

    type Params = OfRepo;
    type Body = ();
    type Outcome = (Repo, Counts);
    type Reply = Typed<Data<Signals>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        Ok(rules::with_counts(rules::find(&self.0.repo, decision.views())?, decision.views())?)
    }

    async fn present((repo, counts): Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        let (freshness, _) = rules::freshness(&repo, &reading).await;
        Ok(Typed(Data { data: Signals { counts, freshness } }))
    }
}
