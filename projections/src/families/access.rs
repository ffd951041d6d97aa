//! Keys. The log holds only the hash of each secret.

use docket_contracts::access::Key;
use docket_contracts::log::Family;
use docket_contracts::{Id, Time};
use docket_log_format::Hash;
use serde::{Deserialize, Serialize};

use crate::views::{Row, Rows, Space, ViewError, ViewsMut};
use crate::{Event, Stamp};

/// The key whose secret has this hash.
pub fn key_by_hash(hash: &Hash) -> Row<Key> {
    Row::at(Space::KeyByHash, hash.0)
}

/// The hash of each key, by its id.
pub fn hashes() -> Rows<Hash> {
    Rows::under(Space::KeyById, ())
}

#[derive(Serialize, Deserialize)]
pub struct KeyAdded {
    pub hash: Hash,
    pub key: Key,
}

impl Event for KeyAdded {
    const FAMILY: Family = Family::Access;
    const TYPE: &str = "key.added";

    fn project(&self, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        hashes().row(&*self.key.id).put(views, &self.hash)?;
        key_by_hash(&self.hash).put(views, &self.key)
    }
}

#[derive(Serialize, Deserialize)]
pub struct KeyRevoked {
    pub id: Id,
}

impl Event for KeyRevoked {
    const FAMILY: Family = Family::Access;
    const TYPE: &str = "key.revoked";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        key_by_hash(&hashes().row(&*self.id).require(views)?)
            .change(views, |key| key.revoked_at = Some(stamp.at))
    }
}

/// A key has a successor, and ends after an overlap.
#[derive(Serialize, Deserialize)]
pub struct KeyRetired {
    pub id: Id,
    pub successor_id: Id,
    pub expires_at: Time,
}

impl Event for KeyRetired {
    const FAMILY: Family = Family::Access;
    const TYPE: &str = "key.retired";

    fn project(&self, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        key_by_hash(&hashes().row(&*self.id).require(views)?)
            .change(views, |key| key.expires_at = Some(self.expires_at))
    }
}
