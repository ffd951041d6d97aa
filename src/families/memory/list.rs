use docket_contracts::kept::Shown;
use docket_contracts::log::Family;
use docket_contracts::memory::{MemoriesQuery, Memory, MemoryText};
use docket_contracts::page::{Order, Page};
use docket_contracts::{Code, Error, Id};
use docket_projections::kept::{Label, listed};

use super::rules;
use crate::families::kept::{Shelf, page_of};
use crate::operation::*;

pub struct ListMemories {
    query: MemoriesQuery,
    /// A topic is content, so only the search index knows it.
    on_topic: Option<Result<Vec<Id>, Error>>,
}

impl Operation for ListMemories {
    const DESCRIPTOR: Descriptor = Memory::LIST;

    type Params = MemoriesQuery;
    type Body = ();
    /// The id and position of each.
    type Outcome = Page<(String, u64)>;
    type Reply = Rendered<Page<Shown<Memory, MemoryText>>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        if input.params.topic.is_some() && input.params.order == Order::Descending {
            return Err(Code::Invalid.at("order", "a topic is listed only in ascending order"));
        }
        Ok(Self { query: input.params, on_topic: None })
    }

    async fn prepare(&mut self, caller: &Caller, reading: &Reading) {
        let MemoriesQuery { status, topic: Some(topic), limit, cursor, .. } = &self.query else { return };
        let after = cursor.as_deref().unwrap_or_default();
        let found = reading.services.search.ask(reading.store(), caller.identity(), |index| {
            index.on_topic(topic, *status, after, limit.get() + 1)
        });
        self.on_topic = Some(found.await.map_err(Error::from));
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let MemoriesQuery { status, topic, order, limit, cursor } = self.query;
        rules::expire_due(decision.transaction)?;
        let rows = listed::<Memory>(
            decision.caller.identity(),
            status.map_or(Label::All, |it| Label::Status(it.as_str())),
        );
        let ids = self.on_topic.unwrap_or_else(|| {
            Ok(rows.page_in(order, decision.views(), cursor.as_deref(), limit.get() + 1)?)
        })?;
        page_of(ids, (limit, cursor), decision, |it: &Memory| {
            status.is_none_or(|status| it.status == status) && (topic.is_none() || it.status.has_content())
        })
    }

    async fn present(page: Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshots(Family::Memory, page).await
    }
}
