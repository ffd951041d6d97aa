//! The views that every record feeds, whatever its type.

use docket_log_format::Hash;
use docket_log_format::merkle::Subtree;

use crate::Stamp;
use crate::views::{List, Row, Space, ViewError, ViewsMut};

pub fn by_family(family: &str) -> List {
    List::at(Space::ByFamily, family)
}

pub fn by_tenant(tenant_slot: &str) -> List {
    List::at(Space::ByTenant, tenant_slot)
}

/// It may hold other records too. The UUIDv7s of one millisecond share a list, or nearly every request would add one.
pub fn by_correlation(correlation_id: &str) -> List {
    let is_a_uuid_v7 = correlation_id.len() == 36 && correlation_id.get(13..15) == Some("-7");
    List::at(Space::ByCorrelation, if is_a_uuid_v7 { &correlation_id[..15] } else { correlation_id })
}

/// The position of the record that erased a content key.
pub fn erasure(content_key: u64) -> Row<u64> {
    Row::at(Space::Erasure, content_key)
}

/// The tree's nodes from this height up are kept. A lower one is hashed anew from its records.
pub const LOWEST_KEPT: u32 = 6;

pub fn subtree(Subtree { height, index }: Subtree) -> Row<[u8; 32]> {
    Row::at(Space::Subtree, (u64::from(height), index))
}

pub fn keep_subtree(node: Subtree, hash: &Hash, views: &mut dyn ViewsMut) {
    if node.height >= LOWEST_KEPT {
        subtree(node).put(views, &hash.0).expect("bytes can be encoded");
    }
}

pub(crate) fn project(
    (family, correlation_id): (&str, &str),
    erases: &[u64],
    stamp: &Stamp,
    views: &mut dyn ViewsMut,
) -> Result<(), ViewError> {
    by_family(family).extend(views, stamp.positions())?;
    by_correlation(correlation_id).extend(views, stamp.positions())?;
    if let Some(identity) = stamp.identity {
        by_tenant(&identity.tenant_slot).extend(views, stamp.positions())?;
    }
    erases.iter().try_for_each(|key| erasure(*key).put(views, &stamp.position))
}
