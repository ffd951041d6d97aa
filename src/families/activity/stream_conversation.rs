use docket_contracts::activity::{ConversationStreamQuery, Event};
use docket_contracts::cards::Card;
use docket_contracts::log::Family;
use docket_contracts::{Error, Id};
use docket_projections::activity;

use super::rules;
use crate::operation::*;

pub struct StreamConversation {
    conversation: Id,
    resume: Resume,
}

impl Operation for StreamConversation {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "events.stream",
        Method::Get,
        "/hux/v1/conversations/{id}/events/stream",
        Access::TrustedHop(Reach::Conversation),
    )
    .card(Card::Activity)
    .help("Streams a conversation's events, past and then live. A frame's id is the event's `seq`.");

    type Params = ConversationStreamQuery;
    type Body = ();
    type Outcome = Cursor;
    type Reply = Events<Event>;

    fn validate(Input { caller, params, last_event_id, .. }: Input<Self>) -> Result<Self, Error> {
        caller.admit(&params.id)?;
        let resume = Resume { after: last_event_id.unwrap_or(params.after_seq), epoch: params.epoch };
        Ok(Self { conversation: params.id, resume })
    }

    fn decide(self, decision: &mut Decision) -> Result<Cursor, Error> {
        let list = activity::conversation_events(decision.caller.identity(), &self.conversation);
        let source = Source::of(Family::Activity, list, Numbering::Seq);
        Cursor::open(source, self.resume, decision)
    }

    async fn present(cursor: Cursor, reading: Reading) -> Result<Self::Reply, Error> {
        Ok(Feed::open(cursor, rules::RENDER, reading).await?.into())
    }
}
