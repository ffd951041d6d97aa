use docket_contracts::Error;
use docket_contracts::autonomy::{AtScope, Policy, PolicyScope, Terms};
use docket_contracts::cards::Card;
use docket_projections::autonomy::policies::policy;

use super::rules::{policies, terms};
use crate::operation::*;

pub struct PutPolicy {
    scope: PolicyScope,
    terms: Terms,
}

impl Operation for PutPolicy {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "policies.put",
        Method::Put,
        "/hux/v1/policies/{scope}",
        Access::Human(Reach::Conversation),
    )
    .card(Card::Autonomy)
    .body(BODY_LIMIT)
    .creates()
    .if_match(terms::IF_MATCH)
    .help("Sets the owner's policy at one scope, in place of the one that is there.");

    type Params = AtScope;
    type Body = Terms;
    /// The position of the new revision.
    type Outcome = u64;
    type Reply = Revised<Rendered<Policy>>;

    fn validate(Input { caller, params, body, json, .. }: Input<Self>) -> Result<Self, Error> {
        policies::admit(caller, &params.scope)?;
        Ok(Self {
            terms: terms::checked(body, &json, (&params.scope, Some(caller.identity())))?,
            scope: params.scope,
        })
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        let in_force = policy(decision.caller.identity(), &self.scope).get(decision.views())?;
        let replaced = decision.replace_revision(in_force.map(|policy| policy.revision))?;
        policies::set(decision, self.scope, self.terms, replaced)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
