use docket_contracts::activity::InConversation;
use docket_contracts::cards::Card;
use docket_contracts::kept::Kept;
use docket_contracts::privacy::{Erasure, ErasureCause};
use docket_contracts::projects::Conversation;
use docket_contracts::{Error, Id};

use super::erasing::Erasing;
use crate::families::kept::{IF_MATCH_IF_SENT, Shelf};
use crate::operation::*;

pub struct ForgetConversation(Id);

impl Operation for ForgetConversation {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "conversations.forget",
        Method::Post,
        "/hux/v1/conversations/{id}/forget",
        Access::Human(Reach::Conversation),
    )
    .card(Card::Privacy)
    .if_match(IF_MATCH_IF_SENT)
    .urgent()
    .help("Erases a conversation's content, and the memories and unpromoted artifacts that came from it.");

    type Params = InConversation;
    type Body = ();
    /// The receipt's position.
    type Outcome = u64;
    type Reply = Revised<Rendered<Kept<Erasure>>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params.id))
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        let revision = Conversation::find(decision, &self.0)?.state.revision;
        decision.check_revision(revision)?;
        Erasing::begin(
            decision.transaction,
            &decision.caller.author,
            ErasureCause::Conversation,
            Some(&self.0),
        )?
        .finish()
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
