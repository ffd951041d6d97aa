use std::borrow::Cow;
use std::marker::PhantomData;

use docket_contracts::kept::{KeptQuery, Shown};
use docket_contracts::page::{Limit, Order, Page, PageQuery};
use docket_contracts::{Code, Error, Id};
use docket_projections::kept::{Label, listed, stored};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::Value;

use super::{Shelf, label};
use crate::operation::*;

const ALL_FILTERS: [&str; 3] = ["conversation_id", "project_id", "source_id"];

/// Its schema has only the filters that this kind takes.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Query<K>(KeptQuery, PhantomData<K>);

impl<K: Shelf> JsonSchema for Query<K> {
    fn schema_name() -> Cow<'static, str> {
        KeptQuery::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = KeptQuery::json_schema(generator);
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.retain(|name, _| !ALL_FILTERS.contains(&&**name) || K::FILTERS.contains(&&**name));
        }
        schema
    }
}

pub struct List<K> {
    filter: Option<(&'static str, Id)>,
    order: Order,
    limit: Limit,
    cursor: Option<String>,
    kind: PhantomData<K>,
}

impl<K: Shelf> Operation for List<K> {
    const DESCRIPTOR: Descriptor = K::LIST;

    type Params = Query<K>;
    type Body = ();
    /// The id and position of each.
    type Outcome = Page<(String, u64)>;
    type Reply = Rendered<Page<Shown<K, K::Text>>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        let KeptQuery { conversation_id, project_id, source_id, order, limit, cursor } = input.params.0;
        let filters = ALL_FILTERS.into_iter().zip([conversation_id, project_id, source_id]);
        let mut filters = filters.filter_map(|(name, id)| Some((name, id?)));
        match (filters.next(), filters.next()) {
            (_, Some((name, _))) => Err(Code::Invalid.at(name, "a list takes one filter at most")),
            (Some((name, _)), _) if !K::FILTERS.contains(&name) => {
                Err(Code::Invalid.at(name, "this list has no such filter"))
            }
            (filter, None) => Ok(Self { filter, order, limit, cursor, kind: PhantomData }),
        }
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let label = self.filter.as_ref().map_or(Label::All, |(name, id)| label(name, id));
        let rows = listed::<K>(decision.caller.identity(), label);
        let ids = rows.page_in(self.order, decision.views(), self.cursor.as_deref(), self.limit.get() + 1)?;
        page_of::<K>(ids, (self.limit, self.cursor), decision, |_| true)
    }

    async fn present(page: Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshots(K::FAMILY, page).await
    }
}

/// The page of those that still pass, from the ids after the cursor. One id beyond the limit says that there are more.
pub fn page_of<K: Shelf>(
    ids: Vec<Id>,
    (limit, cursor): (Limit, Option<String>),
    decision: &mut Decision,
    passes: impl Fn(&K) -> bool,
) -> Result<Page<(String, u64)>, Error> {
    if let Some(cursor) = cursor {
        stored::<K>(decision.caller.identity(), &cursor)
            .get(decision.views())?
            .ok_or_else(PageQuery::not_a_cursor)?;
    }
    let (Page { items: ids, next, .. }, mut items) = (Page::cut(ids, limit, 0, Id::to_string), Vec::new());
    for id in ids {
        let found = K::find(decision, &id)?;
        items.extend(passes(&found.state.facts).then(|| (id.to_string(), found.position)));
    }
    Ok(Page { items, next, position: decision.position() })
}
