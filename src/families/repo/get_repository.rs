use docket_contracts::Error;
use docket_contracts::repo::{Counts, Data, OfRepo, Repository};
use docket_projections::repo::Repo;

use super::rules;
use crate::operation::*;

pub struct GetRepository(OfRepo);

impl Operation for GetRepository {
    const DESCRIPTOR: Descriptor =
        rules::read("GetRepository", "/repo/v0/repos/{repo}").help("Gives a repository.");

    type Params = OfRepo;
    type Body = ();
    type Outcome = (Repo, Counts);
    type Reply = Typed<Data<Repository>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        Ok(rules::with_counts(rules::find(&self.0.repo, decision.views())?, decision.views())?)
    }

    async fn present(found: Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(Data { data: rules::repository(found, &reading).await }))
    }
}
