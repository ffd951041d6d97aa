use docket_contracts::access::{Key, OfKey, Scope};
use docket_contracts::{Code, Error, Id};
use docket_projections::access::{self, KeyRevoked};

use super::rules::{self, is_lasting_operator};
use crate::operation::*;
use crate::store::Extras;

pub struct RevokeKey(Id);

impl Operation for RevokeKey {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("keys.revoke", Method::Delete, "/admin/v1/keys/{id}", Access::Scope(Scope::LogAdmin))
            .urgent()
            .help("Revokes a key at once, and ends its streams.");

    type Params = OfKey;
    type Body = ();
    type Outcome = Key;
    type Reply = Typed<Key>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params.id))
    }

    fn decide(self, decision: &mut Decision) -> Result<Key, Error> {
        let (hash, key) = rules::find(decision.views(), &self.0)?;
        if key.revoked_at.is_none() {
            if is_lasting_operator(&key) && !another_operator_lasts(&key, decision)? {
                return Err(Code::Conflict
                    .because("this is the last key with log:admin and no expiry; add another first"));
            }
            rules::end_sessions_of(&self.0, decision)?;
            decision.append(&KeyRevoked { id: self.0 }, Extras::default())?;
        }
        Ok(access::key_by_hash(&hash).require(decision.views())?)
    }

    async fn present(key: Key, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(key))
    }
}

fn another_operator_lasts(key: &Key, decision: &Decision) -> Result<bool, Error> {
    Ok(rules::page(decision.views(), None, usize::MAX)?
        .iter()
        .any(|other| other.id != key.id && is_lasting_operator(other)))
}
