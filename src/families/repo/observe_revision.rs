use docket_contracts::repo::{Data, Revision, RevisionQuery};
use docket_contracts::{Code, Error};
use docket_projections::repo::Repo;

use super::rules;
use crate::operation::*;

pub struct ObserveRevision(RevisionQuery);

impl Operation for ObserveRevision {
    const DESCRIPTOR: Descriptor = rules::read("ObserveRevision", "/repo/v0/repos/{repo}/revision")
        .help("Asks Git where HEAD is now, and whether anything is uncommitted.");

    type Params = RevisionQuery;
    type Body = ();
    type Outcome = (Repo, Option<String>);
    type Reply = Typed<Data<Revision>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        Ok((rules::find(&self.0.repo, decision.views())?, self.0.host_id))
    }

    async fn present((repo, asked): Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        let checkouts = &reading.services.checkouts;
        let host_id = checkouts.host_id.clone();
        if asked.is_some_and(|asked| asked != host_id) {
            return Err(Code::Unprocessable
                .at("host_id", format!("this server sees only the checkouts of {host_id}")));
        }
        let (head, dirty) = checkouts
            .probe(&repo, |checkout| Ok((checkout.head()?, !checkout.uncommitted(&[])?.is_empty())))
            .await?;
        let branch = head.git_ref.map(|name| name.trim_start_matches("refs/heads/").to_owned());
        Ok(Typed(Data {
            data: Revision { host_id, head_sha: head.sha, branch, dirty, observed_at: reading.store().now() },
        }))
    }
}
