//! Privacy policies, the sweeps that they call for, and the receipts of erasures.

use docket_contracts::Time;
use docket_contracts::identity::Identity;
use docket_contracts::kept::Kept;
use docket_contracts::log::Family;
use docket_contracts::privacy::{Erasure, PrivacyTerms};
use serde::{Deserialize, Serialize};

use super::kept::{Kind, Stored, stored};
use crate::views::{Row, Rows, Space, ViewError, ViewsMut};
use crate::{Event, Stamp};

/// An owner has one.
pub const POLICY_ID: &str = "privacy";

pub fn policy(owner: &Identity) -> Row<Stored<PrivacyTerms>> {
    stored(owner, POLICY_ID)
}

/// When an owner's next sweep is due, if there is to be one.
pub fn next_sweep(owner: &Identity) -> Row<Time> {
    Row::at(Space::NextSweep, owner)
}

/// All owners' next sweeps, the earliest first.
pub fn sweeps() -> Rows<(Time, Identity)> {
    Rows::under(Space::Sweeps, ())
}

fn schedule(owner: &Identity, at: Option<Time>, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
    if let Some(before) = next_sweep(owner).get(views)? {
        sweeps().row((before, owner)).remove(views);
        next_sweep(owner).remove(views);
    }
    at.map_or(Ok(()), |at| {
        next_sweep(owner).put(views, &at)?;
        sweeps().row((at, owner)).put(views, &(at, owner.clone()))
    })
}

impl Kind for PrivacyTerms {
    const FAMILY: Family = Family::Privacy;
    const TYPE: &str = "privacy.policy_set";

    fn project(policy: &Kept<Self>, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        schedule(&policy.identity, policy.facts.retention_days.map(|_| stamp.at), views)
    }
}

impl Kind for Erasure {
    const FAMILY: Family = Family::Privacy;
    const TYPE: &str = "privacy.erased";
}

/// Every conversation of the owner's that was idle for too long has been forgotten.
#[derive(Serialize, Deserialize)]
pub struct Swept {
    pub next_at: Time,
}

impl Event for Swept {
    const FAMILY: Family = Family::Privacy;
    const TYPE: &str = "privacy.swept";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        schedule(stamp.owner()?, Some(self.next_at), views)
    }
}
