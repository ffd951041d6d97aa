use docket_contracts::activity::InConversation;
use docket_contracts::projects::Conversation;
use docket_contracts::{Error, Id};

use super::rules::{Glimpse, OneConversation};
use crate::families::kept::Shelf;
use crate::operation::*;

pub struct GetConversation(Id);

impl Operation for GetConversation {
    const DESCRIPTOR: Descriptor = Conversation::GET;

    type Params = InConversation;
    type Body = ();
    type Outcome = Glimpse;
    type Reply = OneConversation;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params.id))
    }

    fn decide(self, decision: &mut Decision) -> Result<Glimpse, Error> {
        Glimpse::of(&self.0, decision)
    }

    async fn present(glimpse: Glimpse, reading: Reading) -> Result<Self::Reply, Error> {
        glimpse.reply(&reading).await
    }
}
