//! Who a request is from.

use std::sync::{Arc, OnceLock};

use docket_contracts::access::{Key, Scope};
use docket_contracts::identity::{Actor, ActorType, Identity, TenantSlot};
use docket_contracts::repo::{Authz, AuthzDecision};
use docket_log_format::Hash;
use docket_projections::repo::Cause;
use uuid::Uuid;

use crate::store::{Author, Transaction};

pub const SYSTEM_ACTOR: &str = "svc-docket";

pub struct Caller {
    pub key: Arc<Key>,
    /// The hash of the key's secret, by which it is looked up again.
    pub key_hash: Hash,
    pub author: Author,
    /// In place of an identity, for a key that watches a whole tenant.
    pub watched_tenant: Option<TenantSlot>,
    /// Minted when it is first needed, which only the repo contract does.
    pub request_id: OnceLock<Uuid>,
    /// Whether the correlation id is from the header, which wins over any in the body.
    pub correlated_by_header: bool,
}

impl Caller {
    /// The HUX identity, which the pipeline has established for every HUX operation.
    pub fn identity(&self) -> &Identity {
        self.author.identity().expect("only HUX operations ask for the identity")
    }

    /// What an event of this call says about it.
    pub fn cause(&self, repo_uuid: Uuid, transaction: &Transaction) -> Cause {
        let authz = Authz {
            subject: Some(self.key.actor.id.to_string()),
            scopes: repo_scopes(&self.key),
            decision: AuthzDecision::Allow,
        };
        Cause { request_id: *self.request_id.get_or_init(|| transaction.new_uuid()), authz, repo_uuid }
    }
}

pub fn repo_scopes(key: &Key) -> Vec<String> {
    key.scopes.iter().filter(|scope| Scope::RepoAdmin.includes(**scope)).map(Scope::to_string).collect()
}

/// A UUIDv7 for what has no store at hand.
pub fn new_uuid() -> Uuid {
    let millis = jiff::Timestamp::now().as_millisecond() as u64;
    uuid::Builder::from_unix_timestamp_millis(millis, &rand::random()).into_uuid()
}

pub fn new_correlation_id() -> String {
    new_uuid().into()
}

/// The author of what the server does by itself.
pub fn system_author(correlation_id: Uuid, for_owner: Option<Identity>) -> Author {
    let actor = Actor { kind: ActorType::Service, id: SYSTEM_ACTOR.parse().expect("it is an id") };
    Author::new(correlation_id.into(), &actor, for_owner)
}
