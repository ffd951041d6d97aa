//! Who is calling: the key, and for HUX routes the identity that its holder vouches for.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use docket_contracts::access::Key;
use docket_contracts::identity::Identity;
use docket_contracts::{Code, Error, Time};
use docket_log_format::Hash;
use docket_projections::access;
use hyper::HeaderMap;

use super::Pipeline;
use super::request::header;
use crate::families::access::hash_secret;
use crate::store::StoreError;

impl Pipeline {
    pub(super) async fn identify_key(&self, headers: &HeaderMap) -> Result<(Hash, Arc<Key>), Error> {
        let unauthorized = |problem| Code::Unauthorized.at("Authorization", problem);
        let sent = header(headers, "Authorization", Code::Unauthorized)?;
        let bearer = sent
            .and_then(|sent| sent.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let hash = hash_secret(bearer.ok_or_else(|| unauthorized("must be sent as Bearer KEY"))?.1.trim());

        let key = self.store().peek(|views| access::key_by_hash(&hash).get(views))?;
        let key = key.ok_or_else(|| unauthorized("the key is not one of this store's"))?;
        if let Err(ended) = check_live(&key, self.store().now()) {
            // The revocation that this rests on may not be durable yet.
            self.store().decide(|_| Ok::<_, StoreError>(()))?.1.durable().await?;
            return Err(ended);
        }
        Ok((hash, Arc::new(key)))
    }
}

pub(super) fn check_live(key: &Key, now: Time) -> Result<(), Error> {
    if key.is_live(now) {
        return Ok(());
    }
    let problem = if key.revoked_at.is_some() { "the key was revoked" } else { "the key has expired" };
    Err(Code::Unauthorized.at("Authorization", problem))
}

/// The identity comes from the key and the headers, and never from a body.
pub(super) fn identity(key: &Key, headers: &HeaderMap) -> Result<Identity, Error> {
    let no_trust =
        || Code::Unauthorized.at("Authorization", "the key has no trust, so it reaches no HUX route");
    let trust = part(headers, "X-Hux-Trust", Some(&key.trust.ok_or_else(no_trust)?))?;
    Ok(Identity {
        tenant_slot: part(headers, "X-Hermes-Tenant-Identity", key.tenant_slot.as_ref())?,
        subject: part(headers, "X-Hux-Subject", key.subject.as_ref())?,
        surface: part(headers, "X-Hux-Surface", key.surface.as_ref())?,
        trust,
    })
}

/// One part of the identity. If the key binds it, its header may be left out and may not differ.
fn part<T>(headers: &HeaderMap, name: &'static str, bound: Option<&T>) -> Result<T, Error>
where
    T: FromStr<Err: Display> + Display + Clone + PartialEq,
{
    let sent = header(headers, name, Code::Unauthorized)?.map(str::parse::<T>).transpose();
    match (sent.map_err(|rule| Code::Unauthorized.at(name, rule))?, bound) {
        (Some(sent), Some(bound)) if sent != *bound => {
            Err(Code::Unauthorized.at(name, format!("the key is bound to {bound}")))
        }
        (Some(sent), _) => Ok(sent),
        (None, bound) => bound.cloned().ok_or_else(|| Code::Unauthorized.at(name, "the header is missing")),
    }
}
