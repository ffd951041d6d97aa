//! The views that every record feeds, whatever its type.

use docket_log_format::Record;

use crate::Stamp;
use crate::views::{List, Row, Space, ViewError, ViewsMut};

pub fn by_family(family: &str) -> List {
    List::at(Space::ByFamily, family)
}

pub fn by_tenant(tenant_slot: &str) -> List {
    List::at(Space::ByTenant, tenant_slot)
}

pub fn by_correlation(correlation_id: &str) -> List {
    List::at(Space::ByCorrelation, correlation_id)
}

/// The position of the record that erased a content key.
pub fn erasure(content_key: u64) -> Row<u64> {
    Row::at(Space::Erasure, content_key)
}

pub(crate) fn project<Data>(
    record: &Record<Data>,
    stamp: &Stamp,
    views: &mut dyn ViewsMut,
) -> Result<(), ViewError> {
    by_family(&record.family).push(views, stamp.position)?;
    by_correlation(&record.correlation_id).push(views, stamp.position)?;
    if let Some(identity) = stamp.identity {
        by_tenant(&identity.tenant_slot).push(views, stamp.position)?;
    }
    record.erases.iter().try_for_each(|key| erasure(*key).put(views, &stamp.position))
}
