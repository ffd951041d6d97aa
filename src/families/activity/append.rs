use docket_contracts::activity::{Event, InConversation, NewEvent};
use docket_contracts::cards::Card;
use docket_contracts::{Error, Id};

use super::rules::{self, Draft, Tail};
use crate::operation::*;

pub struct AppendEvent {
    conversation: Id,
    draft: Draft,
}

impl Operation for AppendEvent {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "events.append",
        Method::Post,
        "/hux/v1/conversations/{id}/events",
        Access::AnyHop(Reach::Conversation),
    )
    .card(Card::Activity)
    .body(BODY_LIMIT)
    .creates()
    .if_match(rules::IF_MATCH)
    .help("Appends an event to a conversation, which needs no creating.");

    type Params = InConversation;
    type Body = NewEvent;
    /// The event's position.
    type Outcome = u64;
    type Reply = Rendered<Event>;

    fn validate(Input { caller, params, body, json, .. }: Input<Self>) -> Result<Self, Error> {
        caller.admit(&params.id)?;
        Ok(Self { conversation: params.id, draft: Draft::new(caller, body, json)? })
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        let mut tail = Tail::of(&self.conversation, 1, decision)?;
        tail.push(self.draft, decision);
        tail.append(decision)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.one(position, rules::RENDER).await
    }
}
