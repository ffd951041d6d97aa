//! Which records a query selects.

use docket_contracts::Error;
use docket_contracts::identity::{Identity, TenantSlot, Token};
use docket_contracts::log::{Family, LogQuery};
use docket_contracts::page::Order;
use docket_projections::autonomy::approvals::story;
use docket_projections::index;
use docket_projections::views::{List, Views};

use crate::operation::{Cursor, Decision, Filter, Numbering, Render, Resume, Source};

pub fn open(query: LogQuery, decision: &Decision) -> Result<Cursor, Error> {
    let LogQuery { after, family, tenant_slot, correlation_id, approval_id, order, epoch, .. } = query;
    let source =
        select((family, tenant_slot, correlation_id), approval_id.as_deref().map(story), decision.views())?;
    let cursor = Cursor::open(source, Resume { after, epoch }, decision)?;
    if order == Order::Descending { cursor.turned_back(decision) } else { Ok(cursor) }
}

/// Follows `within`, or else the shortest of the lists that are named, and filters by the rest.
pub fn select(
    (family, tenant_slot, correlation_id): (Option<Family>, Option<TenantSlot>, Option<Token>),
    within: Option<List>,
    views: &dyn Views,
) -> Result<Source, Error> {
    let lists = [
        family.map(|family| index::by_family(family.as_str())),
        tenant_slot.as_deref().map(index::by_tenant),
        correlation_id.as_deref().map(index::by_correlation),
    ];
    let sized = lists.into_iter().flatten().map(|list| Ok((list.len(views)?, list)));
    let sized = sized.collect::<Result<Vec<_>, Error>>()?;

    let is_exact = correlation_id.is_none() && sized.len() + usize::from(within.is_some()) <= 1;
    let matches_all: Filter = Box::new(move |entry| {
        let record = entry.record()?;
        let identity: Option<Identity> = record.identity.map(|raw| entry.parse(raw.get())).transpose()?;
        Ok(family.is_none_or(|family| record.family == family.as_str())
            && tenant_slot.as_ref().is_none_or(|slot| identity.is_some_and(|it| it.tenant_slot == *slot))
            && correlation_id.as_deref().is_none_or(|id| record.correlation_id == id))
    });
    let filter = (!is_exact).then_some(matches_all);
    let list = within.or(sized.into_iter().min_by_key(|(len, _)| *len).map(|(_, list)| list));
    let family = family.filter(|_| filter.is_none());
    Ok(Source { list, filter, family, numbering: Numbering::Position })
}

/// A record is public as it stands.
pub const RENDER: Render = Render::With(|_, entry, out| {
    out.extend_from_slice(entry.line());
    Ok(())
});
