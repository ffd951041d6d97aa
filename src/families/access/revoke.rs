use docket_contracts::access::{Key, OfKey, Scope};
use docket_contracts::{Code, Error, Id};
use docket_projections::access::{self, KeyRevoked};

use super::rules;
use crate::operation::*;
use crate::store::Extras;

pub struct RevokeKey(Id);

impl Operation for RevokeKey {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("keys.revoke", Method::Delete, "/admin/v1/keys/{id}", Access::Scope(Scope::LogAdmin))
            .help("Revokes a key at once, and ends its streams.");

    type Params = OfKey;
    type Body = ();
    type Outcome = Key;
    type Reply = Typed<Key>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params.id))
    }

    fn decide(self, decision: &mut Decision) -> Result<Key, Error> {
        let hash = access::hashes().row(&*self.0).get(decision.views())?;
        let row = access::key_by_hash(&hash.ok_or_else(|| Code::NotFound.because("no key has this id"))?);
        if row.require(decision.views())?.revoked_at.is_none() {
            // Only an operator who revokes their own key can be left without one.
            if self.0 == decision.caller.key.id && !another_operator_is_live(decision)? {
                return Err(Code::Conflict.because("this is the last key with log:admin; add another first"));
            }
            decision.append(&KeyRevoked { id: self.0 }, Extras::default())?;
        }
        Ok(row.require(decision.views())?)
    }

    async fn present(key: Key, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(key))
    }
}

fn another_operator_is_live(decision: &Decision) -> Result<bool, Error> {
    let (keys, now) = (rules::page(decision.views(), None, usize::MAX)?, decision.transaction.now());
    Ok(keys
        .iter()
        .any(|key| key.id != decision.caller.key.id && key.has(Scope::LogAdmin) && key.is_live(now)))
}
