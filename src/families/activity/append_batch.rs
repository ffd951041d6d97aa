use docket_contracts::activity::{EventBatch, InConversation, MAX_BATCH_EVENTS, NewEvents};
use docket_contracts::cards::Card;
use docket_contracts::log::Family;
use docket_contracts::{Code, Error, Id};

use super::AppendEvent;
use super::rules::{self, Draft, Tail};
use crate::operation::json::Json;
use crate::operation::*;

pub struct AppendEvents {
    conversation: Id,
    drafts: Vec<(Option<Ticket>, Draft)>,
}

impl Operation for AppendEvents {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "events.append_batch",
        Method::Post,
        "/hux/v1/conversations/{id}/events/batch",
        Access::AnyHop(Reach::Conversation),
    )
    .card(Card::Activity)
    .body(4 << 20)
    .creates()
    .if_match(rules::IF_MATCH)
    .help("Appends up to 1,000 events to a conversation, all or none.");

    type Params = InConversation;
    type Body = NewEvents;
    /// The events' positions.
    type Outcome = Vec<u64>;
    type Reply = Rendered<EventBatch>;

    fn validate(Input { caller, params, body, mut json, .. }: Input<Self>) -> Result<Self, Error> {
        caller.admit(&params.id)?;
        if body.items.len() > MAX_BATCH_EVENTS {
            let problem = format!("{} events are over the limit of {MAX_BATCH_EVENTS}", body.items.len());
            return Err(Code::TooLarge.at("items", problem).with("limit", MAX_BATCH_EVENTS));
        }
        let sent = match json.take("items") {
            Json::Array(sent) if !sent.is_empty() => sent,
            _ => return Err(Code::Unprocessable.at("items", "must hold at least one event")),
        };
        // An item's key is that of a single append, so a retry may regroup its events.
        let single = AppendEvent::DESCRIPTOR.fill([&*params.id]);
        let drafts = body.items.into_iter().zip(sent).enumerate().map(|(index, (event, json))| {
            if !matches!(json, Json::Object(_)) {
                return Err(Code::Unprocessable.at(&format!("items[{index}]"), "must be an object"));
            }
            let ticket = event
                .idempotency_key
                .as_ref()
                .map(|key| Ticket::new(caller, (Method::Post, &single), key, &json));
            Ok((
                ticket,
                Draft::new(caller, event, json).map_err(|error| error.within(&format!("items[{index}]")))?,
            ))
        });
        Ok(Self { drafts: drafts.collect::<Result<_, _>>()?, conversation: params.id })
    }

    fn decide(self, decision: &mut Decision) -> Result<Vec<u64>, Error> {
        let (count, mut tail) = (self.drafts.len(), None);
        let mut positions = Vec::with_capacity(count);
        for (index, (ticket, draft)) in self.drafts.into_iter().enumerate() {
            let earlier =
                decision.recall(ticket.as_ref()).map_err(|error| error.within(&format!("items[{index}]")))?;
            if let Some(position) = earlier {
                positions.push(position);
                continue;
            }
            // A batch of nothing but repeats is not held to `If-Match`.
            let tail = match &mut tail {
                Some(tail) => tail,
                None => tail.insert(Tail::of(&self.conversation, count, decision)?),
            };
            positions.push(tail.push(draft, decision));
            decision.remember(ticket.as_ref(), &positions[index])?;
        }
        tail.map(|tail| tail.append(decision)).transpose().map(|_| positions)
    }

    async fn present(positions: Vec<u64>, reading: Reading) -> Result<Self::Reply, Error> {
        let entries = reading.store().read(Some(Family::Activity), &positions, usize::MAX).await?;
        reading.list(&entries, rules::RENDER, ()).await
    }
}
