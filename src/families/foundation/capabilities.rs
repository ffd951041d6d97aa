use docket_contracts::cards::Card;
use docket_contracts::foundation::{Capabilities, CardState};
use docket_contracts::identity::Identity;
use docket_contracts::{Error, VERSION};

use crate::operation::*;

pub struct GetCapabilities;

impl Operation for GetCapabilities {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "capabilities.get",
        Method::Get,
        "/hux/v1/capabilities",
        Access::AnyHop(Reach::Nothing),
    )
    .card(Card::Foundation)
    .always_on()
    .help("Lists the cards and their routes, and says who the server takes the caller to be.");

    type Params = NoParams;
    type Body = ();
    type Outcome = Identity;
    type Reply = Typed<Capabilities>;

    fn validate(_: Input<Self>) -> Result<Self, Error> {
        Ok(Self)
    }

    fn decide(self, decision: &mut Decision) -> Result<Identity, Error> {
        Ok(decision.caller.identity().clone())
    }

    async fn present(identity: Identity, reading: Reading) -> Result<Self::Reply, Error> {
        let cards = Card::ALL.iter().map(|card| state(*card, &reading.services)).collect();
        Ok(Typed(Capabilities {
            schema: Default::default(),
            contract_version: VERSION.into(),
            identity,
            cards,
        }))
    }
}

fn state(card: Card, services: &Services) -> CardState {
    let its = services.descriptors.iter().filter(|it| it.card == Some(card));
    let routes = its.map(|it| format!("{} {}", it.method.as_str(), it.path)).collect();
    CardState { card, enabled: services.cards.is_on(card), requires: card.requires().into(), routes }
}
