//! Which records a query selects.

use docket_contracts::Error;
use docket_contracts::identity::Identity;
use docket_contracts::log::LogQuery;
use docket_projections::index;

use crate::operation::{Cursor, Decision, Filter, Numbering, Render, Resume, Source};

/// Follows the shortest of the lists that the query names, and filters by the rest.
pub fn open(query: LogQuery, decision: &Decision) -> Result<Cursor, Error> {
    let LogQuery { after, family, tenant_slot, correlation_id, epoch, .. } = query;
    let lists = [
        family.map(|family| index::by_family(family.as_str())),
        tenant_slot.as_deref().map(index::by_tenant),
        correlation_id.as_deref().map(index::by_correlation),
    ];
    let sized = lists.into_iter().flatten().map(|list| Ok((list.len(decision.views())?, list)));
    let sized = sized.collect::<Result<Vec<_>, Error>>()?;

    let matches_all: Filter = Box::new(move |entry| {
        let record = entry.record()?;
        let identity: Option<Identity> = record.identity.map(|raw| entry.parse(raw.get())).transpose()?;
        Ok(family.is_none_or(|family| record.family == family.as_str())
            && tenant_slot.as_ref().is_none_or(|slot| identity.is_some_and(|it| it.tenant_slot == *slot))
            && correlation_id.as_deref().is_none_or(|id| record.correlation_id == id))
    });
    let filter = (sized.len() > 1).then_some(matches_all);
    let list = sized.into_iter().min_by_key(|(len, _)| *len).map(|(_, list)| list);
    let family = family.filter(|_| filter.is_none());
    Cursor::open(
        Source { list, filter, family, numbering: Numbering::Position },
        Resume { after, epoch },
        decision,
    )
}

/// A record is public as it stands.
pub const RENDER: Render = Render::With(|_, entry, out| {
    out.extend_from_slice(entry.line());
    Ok(())
});
