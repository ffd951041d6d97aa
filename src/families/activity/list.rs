use std::ops::Range;

use docket_contracts::Error;
use docket_contracts::activity::{EventPage, EventQuery};
use docket_contracts::cards::Card;
use docket_contracts::log::Family;
use docket_contracts::page::Order;
use docket_projections::activity;
use serde_json::json;

use super::rules;
use crate::operation::*;

pub struct ListEvents(EventQuery);

pub struct Listed {
    /// The indexes of all the events that the query selects.
    selected: Range<u64>,
    order: Order,
    /// Of those on the page, in its order.
    positions: Vec<u64>,
    head_seq: u64,
    position: u64,
}

impl Operation for ListEvents {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "events.list",
        Method::Get,
        "/hux/v1/conversations/{id}/events",
        Access::TrustedHop(Reach::Conversation),
    )
    .card(Card::Activity)
    .help("Gives a page of a conversation's events, from the oldest or back from the newest.");

    type Params = EventQuery;
    type Body = ();
    type Outcome = Listed;
    type Reply = Rendered<EventPage>;

    fn validate(Input { caller, params, .. }: Input<Self>) -> Result<Self, Error> {
        caller.admit(&params.id).map(|()| Self(params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Listed, Error> {
        let EventQuery { id, mut after_seq, mut before_seq, cursor, epoch, order, limit } = self.0;
        match order {
            Order::Ascending => after_seq = cursor.unwrap_or(after_seq),
            Order::Descending => before_seq = cursor.or(before_seq),
        }
        let events = activity::conversation_events(decision.caller.identity(), &id);
        let head_seq = events.len(decision.views())?;
        Resume { after: after_seq, epoch }.check(head_seq, decision.transaction.epoch())?;

        let end = before_seq.map_or(head_seq, |before| before.saturating_sub(1).clamp(after_seq, head_seq));
        let count = (end - after_seq).min(limit.get() as u64);
        let start = if order == Order::Ascending { after_seq } else { end - count };
        let mut positions = events.slice(decision.views(), start..start + count)?;
        if order == Order::Descending {
            positions.reverse();
        }
        Ok(Listed { selected: after_seq..end, order, positions, head_seq, position: decision.position() })
    }

    async fn present(listed: Listed, reading: Reading) -> Result<Self::Reply, Error> {
        let Listed { selected, order, positions, head_seq, position } = listed;
        let entries = reading.services.store.read_page(Family::Activity, &positions, PAGE_BYTES).await?;
        let count = entries.len() as u64;
        let last_seq =
            if order == Order::Ascending { selected.start + count } else { selected.end - count + 1 };
        let next = (count < selected.end - selected.start).then_some(last_seq);
        reading
            .list(&entries, rules::RENDER, json!({"next": next, "head_seq": head_seq, "position": position}))
            .await
    }
}
