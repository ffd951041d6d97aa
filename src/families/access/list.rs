use docket_contracts::Error;
use docket_contracts::access::{Key, Scope};
use docket_contracts::page::{Page, PageQuery};
use docket_projections::access;

use super::rules;
use crate::operation::*;

pub struct ListKeys(PageQuery);

impl Operation for ListKeys {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("keys.list", Method::Get, "/admin/v1/keys", Access::Scope(Scope::LogAdmin))
            .help("Lists the keys, oldest first, revoked ones included.");

    type Params = PageQuery;
    type Body = ();
    type Outcome = Page<Key>;
    type Reply = Typed<Page<Key>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Page<Key>, Error> {
        let PageQuery { limit, cursor } = self.0;
        if let Some(cursor) = &cursor {
            access::hashes().row(&**cursor).get(decision.views())?.ok_or_else(PageQuery::not_a_cursor)?;
        }
        let keys = rules::page(decision.views(), cursor.as_deref(), limit.get() + 1)?;
        Ok(Page::cut(keys, limit, decision.position(), |key| key.id.to_string()))
    }

    async fn present(page: Page<Key>, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(page))
    }
}
