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
        let (owner, views) = (decision.caller.identity(), decision.views());
        if let Some(in_force) = policy(owner, &self.0).get(views)? {
            return Ok(in_force.position);
        }
        let level = policies::inherited_level(owner, &self.0, views)?;
        Err(Code::NotFound
            .because(format!("no policy is set at this scope, where the level is {level}"))
            .with("level", level.as_str()))
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
