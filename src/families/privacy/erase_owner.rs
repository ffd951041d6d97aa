//! Erasing an owner, at their own word or an operator's.

use docket_contracts::Error;
use docket_contracts::access::Scope;
use docket_contracts::cards::Card;
use docket_contracts::identity::{Identity, Surface, Trust};
use docket_contracts::kept::Kept;
use docket_contracts::privacy::{Erasure, ErasureCause, OfSubject};

use super::erasing::Erasing;
use crate::operation::*;

pub struct EraseOwner;

impl Operation for EraseOwner {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("privacy.erase", Method::Post, "/hux/v1/privacy/erase", Access::Human(Reach::Owner))
            .card(Card::Privacy)
            .urgent()
            .help("Erases all of the owner's content.");

    type Params = NoOtherParams;
    type Body = ();
    /// The receipt's position.
    type Outcome = u64;
    type Reply = Revised<Rendered<Kept<Erasure>>>;

    fn validate(_: Input<Self>) -> Result<Self, Error> {
        Ok(Self)
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        Erasing::begin(decision.transaction, &decision.caller.author, ErasureCause::Owner, None)?.finish()
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}

pub struct EraseSubject(OfSubject);

impl Operation for EraseSubject {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "subjects.erase",
        Method::Post,
        "/admin/v1/subjects/{slot}/{subject}/erase",
        Access::Scope(Scope::LogAdmin),
    )
    .urgent()
    .help("Erases all of an owner's content, on their behalf.");

    type Params = OfSubject;
    type Body = ();
    type Outcome = u64;
    type Reply = <EraseOwner as Operation>::Reply;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        // The surface and trust are those of no human, and the actor says who it was.
        let owner = Identity {
            tenant_slot: self.0.slot,
            subject: self.0.subject,
            surface: Surface::Worker,
            trust: Trust::Router,
        };
        let author = decision.caller.author.on_behalf_of(&owner);
        Erasing::begin(decision.transaction, &author, ErasureCause::Owner, None)?.finish()
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        EraseOwner::present(position, reading).await
    }
}
