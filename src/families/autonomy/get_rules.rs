use docket_contracts::activity::InConversation;
use docket_contracts::autonomy::Rules;
use docket_contracts::cards::Card;
use docket_contracts::{Error, Id};

use super::rules::policies::Policies;
use crate::operation::*;

pub struct GetRules(Id);

impl Operation for GetRules {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "policies.rules",
        Method::Get,
        "/hux/v1/conversations/{id}/rules",
        Access::AnyHop(Reach::Conversation),
    )
    .card(Card::Autonomy)
    .help("Gives the rules that name a call's capability here: the tenant's, and then the narrowest policy's first.");

    type Params = InConversation;
    type Body = ();
    type Outcome = Rules;
    type Reply = Typed<Rules>;

    fn validate(Input { caller, params, .. }: Input<Self>) -> Result<Self, Error> {
        caller.admit(&params.id).map(|()| Self(params.id))
    }

    fn decide(self, decision: &mut Decision) -> Result<Rules, Error> {
        let Policies(mut layers) =
            Policies::over_conversations(decision.caller.identity(), [&self.0], decision.views())?;
        // The ceiling's come first, so that no owner's rule can rename what they name.
        layers.rotate_right(1);
        let rules = layers.into_iter().filter_map(|layer| layer.terms).flat_map(|terms| terms.rules);
        Ok(Rules { schema: Default::default(), rules: rules.collect() })
    }

    async fn present(rules: Rules, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(rules))
    }
}
