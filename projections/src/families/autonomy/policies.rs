//! Owners' policies and tenants' ceilings.

use docket_contracts::autonomy::{Ceiling, Policy, PolicyScope, Terms};
use docket_contracts::identity::Identity;
use docket_contracts::log::Family;
use serde::{Deserialize, Serialize};

use crate::views::{Row, Space, ViewError, ViewsMut, as_json};
use crate::{Event, Snapshot, Stamp};

#[derive(Serialize, Deserialize)]
pub struct InForce {
    #[serde(with = "as_json")]
    pub terms: Terms,
    pub revision: u64,
    pub position: u64,
}

pub fn policy(owner: &Identity, scope: &PolicyScope) -> Row<InForce> {
    Row::at(Space::Policy, (owner, &**scope))
}

pub fn ceiling(tenant_slot: &str) -> Row<InForce> {
    Row::at(Space::Ceiling, tenant_slot)
}

impl Event for Snapshot<Policy> {
    const FAMILY: Family = Family::Autonomy;
    const TYPE: &str = "policy.set";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let Policy { identity, scope, terms, revision, .. } = &self.state;
        policy(identity, scope)
            .put(views, &InForce { terms: terms.clone(), revision: *revision, position: stamp.position })
    }
}

impl Event for Snapshot<Ceiling> {
    const FAMILY: Family = Family::Autonomy;
    const TYPE: &str = "ceiling.set";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let Ceiling { tenant_slot, terms, revision, .. } = &self.state;
        ceiling(tenant_slot)
            .put(views, &InForce { terms: terms.clone(), revision: *revision, position: stamp.position })
    }
}
