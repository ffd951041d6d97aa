use docket_contracts::autonomy::{AtScope, Policy, PolicyScope};
use docket_contracts::cards::Card;
use docket_contracts::{Code, Error};
use docket_projections::autonomy::policies::policy;

use super::rules::policies;
use crate::operation::*;

pub struct GetPolicy(PolicyScope);

impl Operation for GetPolicy {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "policies.get",
        Method::Get,
        "/hux/v1/policies/{scope}",
        Access::AnyHop(Reach::Conversation),
    )
    .card(Card::Autonomy)
    .help("Gives the owner's policy at one scope.");

    type Params = AtScope;
    type Body = ();
    type Outcome = u64;
    type Reply = Revised<Rendered<Policy>>;

    fn validate(Input { caller, params, .. }: Input<Self>) -> Result<Self, Error> {
        policies::admit(caller, &params.scope).map(|()| Self(params.scope))
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        let in_force = policy(decision.caller.identity(), &self.0).get(decision.views())?;
        let unset =
            || Code::NotFound.because("no policy is set at this scope; with none at any, the level is safe");
        Ok(in_force.ok_or_else(unset)?.position)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
