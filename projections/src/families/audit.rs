//! How each request ended, and the idempotency keys that it used up.

use std::borrow::Cow;
use std::collections::BTreeMap;

use docket_contracts::Id;
use docket_contracts::foundation::Outcome;
use docket_contracts::identity::Identity;
use docket_contracts::log::Family;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::views::{List, Row, Space, ViewError, ViewsMut};
use crate::{Event, Stamp};

/// The first half of a SHA-256 or HMAC-SHA-256.
pub type ShortHash = [u8; 16];

pub fn owner_outcomes(owner: &Identity) -> List {
    List::at(Space::OwnerAudit, owner)
}

/// What the first request under an idempotency key came to.
pub fn claimed(key: &ShortHash) -> Row<Claimed> {
    Row::at(Space::Claim, key)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Claimed {
    pub fingerprint: ShortHash,
    pub content_key: Option<u64>,
    pub result: String,
}

/// An idempotency key, used.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    /// A hash of the key, its caller and its route.
    #[serde(with = "hex::serde::no_prefix")]
    pub key: ShortHash,
    /// A hash of the payload; keyed by `content_key` if the payload has content.
    #[serde(with = "hex::serde::no_prefix")]
    pub fingerprint: ShortHash,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_key: Option<u64>,
    /// What the reply is made from: ids and positions, never content.
    pub result: Box<RawValue>,
}

impl From<&Claim> for Claimed {
    fn from(claim: &Claim) -> Self {
        Self {
            fingerprint: claim.fingerprint,
            content_key: claim.content_key,
            result: claim.result.get().into(),
        }
    }
}

/// A request by a known key.
#[derive(Serialize, Deserialize)]
pub struct Audited<'a> {
    #[serde(borrow)]
    pub action: Cow<'a, str>,
    #[serde(borrow)]
    pub resource: Cow<'a, str>,
    pub outcome: Outcome,
    pub key_id: Cow<'a, Id>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<Claim>,
    /// For an export, each family's last `seq` before this record, which shows that none was left off its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_seqs: Option<BTreeMap<String, u64>>,
}

impl Event for Audited<'_> {
    const FAMILY: Family = Family::Audit;
    const TYPE: &'static str = "audit.outcome";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        if let Some(owner) = stamp.identity {
            owner_outcomes(owner).push(views, stamp.position)?;
        }
        self.claims.iter().try_for_each(|claim| claimed(&claim.key).put(views, &claim.into()))
    }
}

/// The requests since the last such record that were not audited one by one.
#[derive(Serialize, Deserialize)]
pub struct Summed {
    pub action: String,
    pub resource: String,
    pub outcome: Outcome,
    /// How many had no valid key.
    pub unauthorized: u64,
    /// How many were shed with 429.
    pub rate_limited: u64,
    /// How many were refused since only the disk's reserve was left.
    #[serde(default)]
    pub short_of_space: u64,
}

impl Event for Summed {
    const FAMILY: Family = Family::Audit;
    const TYPE: &str = "audit.summary";

    fn project(&self, _: &Stamp, _: &mut dyn ViewsMut) -> Result<(), ViewError> {
        Ok(())
    }
}

/// The log was cut back to the record before the restore's first, and goes on in a new epoch.
#[derive(Serialize, Deserialize)]
pub struct Restored {
    pub action: String,
    pub resource: String,
    pub outcome: Outcome,
    pub epoch: u64,
    /// The last position that was kept.
    pub position: u64,
    /// The size of the later export whose erasures, revocations and stops were repeated.
    pub reapplied_through: Option<u64>,
}

impl Event for Restored {
    const FAMILY: Family = Family::Audit;
    const TYPE: &str = "audit.restored";

    fn project(&self, _: &Stamp, _: &mut dyn ViewsMut) -> Result<(), ViewError> {
        Ok(())
    }
}
