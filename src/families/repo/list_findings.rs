use docket_contracts::Error;
use docket_contracts::repo::{Finding, FindingQuery, Listing};
use docket_projections::repo::findings;
use uuid::Uuid;

use super::rules;
use crate::operation::*;

pub struct ListFindings(FindingQuery);

impl Operation for ListFindings {
    const DESCRIPTOR: Descriptor = rules::read("ListFindings", "/repo/v0/repos/{repo}/findings")
        .help("Lists what is or was wrong with a repository's work files, by path.");

    type Params = FindingQuery;
    type Body = ();
    type Outcome = Listing<Finding>;
    type Reply = Typed<Listing<Finding>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let (views, FindingQuery { repo, open_only, limit, cursor }) = (decision.views(), self.0);
        let findings = findings(rules::find(&repo, views)?.registered.uuid, open_only);
        let rows = |after: Option<&(String, Uuid)>, count| {
            findings.page(views, after.map(|(path, id)| (&**path, *id)), count)
        };
        rules::page((cursor, limit), rows, |finding| Ok((finding.path.clone(), finding.id)), |_| true)
    }

    async fn present(page: Self::Outcome, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(page))
    }
}
