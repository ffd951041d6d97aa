use docket_contracts::Error;
use docket_contracts::activity::{Event, StreamQuery};
use docket_contracts::cards::Card;
use docket_contracts::log::Family;
use docket_projections::activity;

use super::rules;
use crate::operation::*;

pub struct StreamOwner(Resume);

impl Operation for StreamOwner {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("events.stream_all", Method::Get, "/hux/v1/stream", Access::TrustedHop(Reach::Owner))
            .card(Card::Activity)
            .help("Streams the events of all the owner's conversations. A frame's id is the log position.");

    type Params = StreamQuery;
    type Body = ();
    type Outcome = Cursor;
    type Reply = Events<Event>;

    fn validate(Input { params, last_event_id, .. }: Input<Self>) -> Result<Self, Error> {
        Ok(Self(Resume { after: last_event_id.unwrap_or(params.after), epoch: params.epoch }))
    }

    fn decide(self, decision: &mut Decision) -> Result<Cursor, Error> {
        let list = activity::owner_events(decision.caller.identity());
        let source = Source::of(Family::Activity, list, Numbering::Position);
        Cursor::open(source, self.0, decision)
    }

    async fn present(cursor: Cursor, reading: Reading) -> Result<Self::Reply, Error> {
        Ok(Feed::open(cursor, rules::RENDER, reading).await?.into())
    }
}
