//! Whether an operation is on, and whether this caller may use it.

use docket_contracts::access::Scope;
use docket_contracts::cards::Cards;
use docket_contracts::identity::{ActorType, Identity, Trust};
use docket_contracts::{Code, Error};

use crate::operation::{Access, Caller, Descriptor, Method, Reach};

pub(super) fn check(descriptor: &Descriptor, cards: &Cards, caller: &Caller) -> Result<(), Error> {
    if let Some(card) = descriptor.card.filter(|_| !descriptor.always_on)
        && let Some(missing) = cards.first_missing(card)
    {
        let message = format!(
            "this route is part of {card}, which is off: the server's --cards does not name {missing}"
        );
        return Err(Code::FlagOff.because(message).with("card", card.as_str()));
    }
    match descriptor.access {
        Access::Scope(scope) => caller.require(scope),
        Access::TrustedHop(_) if caller.key.trust == Some(Trust::Worker) => {
            Err(Code::Forbidden.because("worker trust does not reach this route"))
        }
        Access::Human(_) if !caller.identity().is_human() => Err(Code::Forbidden
            .because("only a human may do this: router or relay trust, on chat, telegram or voice")),
        access if access.reach() == Some(Reach::Owner) && caller.key.conversation_id.is_some() => {
            Err(caller.confined())
        }
        _ => Ok(()),
    }
}

/// Whether a request may use the disk's reserve.
pub(super) fn is_urgent(descriptor: &Descriptor, caller: &Caller) -> bool {
    let is_a_person = caller.author.identity().is_some_and(Identity::is_human)
        || caller.key.actor.kind == ActorType::Human
        || caller.key.has(Scope::LogRead);
    descriptor.urgent || descriptor.method == Method::Get && is_a_person
}
