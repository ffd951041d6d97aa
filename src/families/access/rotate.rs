use docket_contracts::access::{DEFAULT_OVERLAP_SECONDS, IssuedKey, Key, RotatedKey, Rotation, Scope};
use docket_contracts::{Code, Error};
use docket_log_format::Hash;
use docket_projections::access::KeyRetired;

use super::rules::{self, Issued};
use crate::operation::*;
use crate::store::Extras;

pub struct RotateKey(Rotation);

impl Operation for RotateKey {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "keys.rotate",
        Method::Post,
        "/admin/v1/keys/{id}/rotate",
        Access::Scope(Scope::LogAdmin),
    )
    .creates()
    .help("Makes a key that may do all that this one may, and ends this one after an overlap.");

    type Params = Rotation;
    type Body = ();
    /// The new key, and the old.
    type Outcome = (Issued, (Hash, Key));
    type Reply = Typed<RotatedKey>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let (Rotation { id, overlap_seconds }, now) = (self.0, decision.transaction.now());
        let (_, old) = rules::find(decision.views(), &id)?;
        if !old.is_live(now) {
            return Err(Code::Conflict.because("the key was revoked or has expired; add a new one"));
        }
        rules::end_sessions_of(&id, decision)?;
        let end = now.plus_seconds(overlap_seconds.map_or(DEFAULT_OVERLAP_SECONDS, u64::from));
        let expires_at = old.expires_at.unwrap_or(end).min(end);
        let new =
            Key { id: decision.transaction.new_id("key"), created_at: decision.transaction.at(), ..old };
        let issued = rules::add(decision.transaction, &decision.caller.author, new)?;
        decision.append(
            &KeyRetired { id: id.clone(), successor_id: issued.record.id.clone(), expires_at },
            Extras::default(),
        )?;
        Ok((issued, rules::find(decision.views(), &id)?))
    }

    async fn present(
        (Issued { record, secret }, (hash, replaces)): Self::Outcome,
        _: Reading,
    ) -> Result<Self::Reply, Error> {
        Ok(Typed(RotatedKey {
            issued: IssuedKey { record, key: secret },
            replaces,
            replaces_hash: hash.to_string(),
        }))
    }
}
