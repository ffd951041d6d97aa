use docket_contracts::page::{Page, PageQuery};
use docket_contracts::projects::{Conversation, ConversationsQuery, ShownConversation};
use docket_contracts::{Error, Time};
use docket_projections::conversations::{Moment, by_activity};

use super::rules::Glimpse;
use crate::families::kept::Shelf;
use crate::operation::*;

/// Bounds the work for a page whose filter passes little; it may then be short, with a `next`.
const MOST_SCANNED: usize = 2000;

pub struct ListConversations(ConversationsQuery, Option<Moment>);

impl Operation for ListConversations {
    const DESCRIPTOR: Descriptor = Conversation::LIST;

    type Params = ConversationsQuery;
    type Body = ();
    type Outcome = Page<Glimpse>;
    type Reply = Typed<Page<ShownConversation>>;

    fn validate(Input { params, .. }: Input<Self>) -> Result<Self, Error> {
        let moment = |cursor: &str| {
            let (millis, position) = cursor.split_once('_')?;
            Some(Moment { at: Time { millis: millis.parse().ok()? }, position: position.parse().ok()? })
        };
        let after =
            params.cursor.as_deref().map(|it| moment(it).ok_or_else(PageQuery::not_a_cursor)).transpose()?;
        Ok(Self(params, after))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let Self(ConversationsQuery { project_id, archived, limit, .. }, after) = self;
        let most = if project_id.is_some() || archived.is_some() { MOST_SCANNED } else { limit.get() };
        let rows = by_activity(decision.caller.identity()).page(decision.views(), after, most + 1)?;
        let (mut items, mut next) = (Vec::new(), None);
        for (scanned, (moment, id)) in (1..).zip(&rows) {
            let glimpse = Glimpse::of(id, decision)?;
            let facts = &glimpse.state.facts;
            if (project_id.is_none() || facts.project_id == project_id)
                && archived.is_none_or(|it| facts.archived == it)
            {
                items.push(glimpse);
            }
            if items.len() == limit.get() || scanned == most {
                next = (scanned < rows.len()).then(|| format!("{}_{}", moment.at.millis, moment.position));
                break;
            }
        }
        Ok(Page { items, next, position: decision.position() })
    }

    async fn present(
        Page { items, next, position }: Self::Outcome,
        reading: Reading,
    ) -> Result<Self::Reply, Error> {
        Ok(Typed(Page { items: Glimpse::all_shown(items, &reading).await?, next, position }))
    }
}
