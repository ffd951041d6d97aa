//! Idempotency keys: the first request under one decides, and the rest get its outcome.

use docket_contracts::{Code, Error};
use docket_log_format::Hash;
use docket_projections::audit::{self, Claim, Claimed, ShortHash};
use docket_projections::views::ViewError;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::to_raw_value;

use super::json::Json;
use super::{Caller, Decision, Method};

/// Members of a body that say how to treat the request, and are no part of its payload.
const ENVELOPE: &[&str] = &["correlation_id", "idempotency_key"];

/// An idempotency key in its scope, and a digest of the payload that it guards.
pub struct Ticket {
    key: ShortHash,
    digest: Hash,
}

impl Ticket {
    pub fn new(caller: &Caller, (method, path): (Method, &str), key: &str, payload: &Json) -> Self {
        // The owner or the actor, not the bearer key, so that a retry outlives a key's rotation.
        let holder = match caller.author.identity() {
            Some(owner) => [&*owner.tenant_slot, &*owner.subject, owner.trust.as_str()],
            None => ["actor", caller.key.actor.kind.as_str(), &*caller.key.actor.id],
        };
        let scope = [holder[0], holder[1], holder[2], method.as_str(), path, key].join("\n");
        Self { key: shorten(Hash::of(&[scope.as_bytes()])), digest: payload.digest(ENVELOPE) }
    }
}

impl Decision<'_, '_> {
    /// The first outcome, if the ticket's key is used already.
    pub fn recall<Outcome: DeserializeOwned>(
        &mut self,
        ticket: Option<&Ticket>,
    ) -> Result<Option<Outcome>, Error> {
        let Some(ticket) = ticket else { return Ok(None) };
        let Some(first) = self.claimed(ticket)? else { return Ok(None) };
        // With the content's key gone nothing is left to compare, and the repeat shows as erased.
        if self.fingerprint(ticket, first.content_key)?.is_some_and(|ours| ours != first.fingerprint) {
            return Err(Code::Conflict.at("idempotency_key", "it was already used with another payload"));
        }
        self.content_key = first.content_key.or(self.content_key);
        Ok(Some(serde_json::from_str(&first.result).map_err(|error| ViewError::Unusable(error.to_string()))?))
    }

    /// Uses up the ticket's key.
    pub fn remember(&mut self, ticket: Option<&Ticket>, outcome: &impl Serialize) -> Result<(), Error> {
        let Some(ticket) = ticket else { return Ok(()) };
        self.conduct.claims.push(Claim {
            key: ticket.key,
            fingerprint: self.fingerprint(ticket, self.content_key)?.unwrap_or_default(),
            content_key: self.content_key,
            result: to_raw_value(outcome).expect("an outcome has only string keys"),
        });
        Ok(())
    }

    fn claimed(&self, ticket: &Ticket) -> Result<Option<Claimed>, ViewError> {
        match self.conduct.claims.iter().find(|claim| claim.key == ticket.key) {
            Some(earlier_in_this_request) => Ok(Some(earlier_in_this_request.into())),
            None => audit::claimed(&ticket.key).get(self.views()),
        }
    }

    fn fingerprint(&self, ticket: &Ticket, content_key: Option<u64>) -> Result<Option<ShortHash>, Error> {
        Ok(match content_key {
            Some(key) => self.transaction.fingerprint(key, &ticket.digest)?.map(shorten),
            None => Some(shorten(ticket.digest)),
        })
    }
}

fn shorten(hash: Hash) -> ShortHash {
    *hash.0.first_chunk().expect("a hash has 32 bytes")
}
