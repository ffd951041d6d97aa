//! Who is calling: the key, and for HUX routes the identity that its holder vouches for.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use docket_contracts::access::{Key, Scope};
use docket_contracts::identity::{Identity, Subject, Surface, TenantSlot};
use docket_contracts::{Code, Error, Time};
use docket_log_format::Hash;
use docket_projections::access;
use hyper::HeaderMap;

use super::Pipeline;
use super::request::header;
use crate::families::access::hash_secret;
use crate::operation::{Descriptor, no_trust};

/// Names a surface. It and the local owner then stand in for whatever neither the key nor a header gives.
pub const LOCAL_OWNER: &str = "X-Docket-Local-Owner";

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
            self.store().look_durably(|_| Ok(())).await?;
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

/// Whom a request is for. An admin route's is for nobody.
#[derive(Default)]
pub(super) struct Party {
    pub identity: Option<Identity>,
    pub watched_tenant: Option<TenantSlot>,
}

/// It comes from the key and the headers, and never from a body.
pub(super) fn party(descriptor: Option<&Descriptor>, key: &Key, headers: &HeaderMap) -> Result<Party, Error> {
    if descriptor.is_some_and(|descriptor| descriptor.access.reach().is_none()) {
        return Ok(Party::default());
    }
    let local: Option<Surface> = given(headers, LOCAL_OWNER)?;
    let tenant_slot = || {
        part(
            headers,
            "X-Hermes-Tenant-Identity",
            key.tenant_slot.as_ref(),
            local.map(|_| TenantSlot::local()),
        )
    };
    let names_a_subject =
        || key.subject.is_some() || local.is_some() || headers.contains_key("X-Hux-Subject");
    if descriptor.is_some_and(|it| it.watchable) && key.has(Scope::ApprovalsWatch) && !names_a_subject() {
        return Ok(Party { identity: None, watched_tenant: Some(tenant_slot()?) });
    }
    let identity = Identity {
        trust: part(headers, "X-Hux-Trust", Some(&key.trust.ok_or_else(no_trust)?), None)?,
        tenant_slot: tenant_slot()?,
        subject: part(headers, "X-Hux-Subject", key.subject.as_ref(), local.map(|_| Subject::local()))?,
        surface: part(headers, "X-Hux-Surface", key.surface.as_ref(), local)?,
    };
    Ok(Party { identity: Some(identity), watched_tenant: None })
}

/// One part of the identity. If the key binds it, its header may be left out and may not differ.
fn part<T>(headers: &HeaderMap, name: &'static str, bound: Option<&T>, default: Option<T>) -> Result<T, Error>
where
    T: FromStr<Err: Display> + Display + Clone + PartialEq,
{
    match (given::<T>(headers, name)?, bound) {
        (Some(sent), Some(bound)) if sent != *bound => {
            Err(Code::Unauthorized.at(name, format!("the key is bound to {bound}")))
        }
        (Some(sent), _) => Ok(sent),
        (None, bound) => {
            bound.cloned().or(default).ok_or_else(|| Code::Unauthorized.at(name, "the header is missing"))
        }
    }
}

fn given<T: FromStr<Err: Display>>(headers: &HeaderMap, name: &'static str) -> Result<Option<T>, Error> {
    header(headers, name, Code::Unauthorized)?
        .map(str::parse)
        .transpose()
        .map_err(|rule| Code::Unauthorized.at(name, rule))
}
