//! What a key may be, and how one is made.

use docket_contracts::access::{Key, NewKey, Scope};
use docket_contracts::identity::{Actor, ActorType, Trust};
use docket_contracts::{Code, Error, Id};
use docket_log_format::Hash;
use docket_projections::access::{self, KeyAdded, KeyRevoked};
use docket_projections::views::{ViewError, Views};
use serde::{Deserialize, Serialize};

use crate::operation::{Decision, SYSTEM_ACTOR};
use crate::store::{Author, Extras, Transaction};

#[derive(Serialize, Deserialize)]
pub struct Issued {
    pub record: Key,
    /// Never stored, so a repeat under an idempotency key lacks it.
    #[serde(skip)]
    pub secret: Option<String>,
}

/// Secrets are 192 random bits, so a fast hash without salt gives nothing away.
pub fn hash_secret(secret: &str) -> Hash {
    Hash::of(&[secret.as_bytes()])
}

/// Keys in the order that they were made.
pub fn page(views: &dyn Views, after: Option<&str>, limit: usize) -> Result<Vec<Key>, ViewError> {
    access::hashes()
        .page(views, after, limit)?
        .iter()
        .map(|hash| access::key_by_hash(hash).require(views))
        .collect()
}

pub fn issue(transaction: &mut Transaction, author: &Author, new: NewKey) -> Result<Issued, Error> {
    let key = checked(transaction, new)?;
    add(transaction, author, key)
}

pub fn checked(transaction: &mut Transaction, new: NewKey) -> Result<Key, Error> {
    if new.expires_at.is_some_and(|end| end <= transaction.now()) {
        return Err(Code::Unprocessable.at("expires_at", "must be in the future"));
    }
    let actor = actor_of(&new)?;
    if &*actor.id == SYSTEM_ACTOR {
        return Err(Code::Unprocessable
            .at("actor", format!("{SYSTEM_ACTOR} is the server itself; choose another name")));
    }
    check_scopes(&new, &actor)?;
    let NewKey {
        name, trust, tenant_slot, subject, surface, conversation_id, expires_at, scopes, lane, ..
    } = new;
    let (id, created_at, revoked_at) = (transaction.new_id("key"), transaction.at(), None);
    Ok(Key {
        id,
        name,
        trust,
        tenant_slot,
        subject,
        surface,
        conversation_id,
        expires_at,
        scopes,
        actor,
        lane,
        created_at,
        revoked_at,
        session_of: None,
    })
}

/// Records a key, under a new secret.
pub fn add(transaction: &mut Transaction, author: &Author, key: Key) -> Result<Issued, Error> {
    let secret = secret_of(transaction.random());
    let added = KeyAdded { hash: hash_secret(&secret), key };
    transaction.append(author, &added, Extras::default())?;
    Ok(Issued { record: added.key, secret: Some(secret) })
}

pub fn secret_of(random: [u8; 24]) -> String {
    format!("dkt_{}", hex::encode(random))
}

/// A key and the hash of its secret.
pub fn find(views: &dyn Views, id: &str) -> Result<(Hash, Key), Error> {
    let hash =
        access::hashes().row(id).get(views)?.ok_or_else(|| Code::NotFound.because("no key has this id"))?;
    Ok((hash, access::key_by_hash(&hash).require(views)?))
}

pub fn end_sessions_of(id: &Id, decision: &mut Decision) -> Result<(), Error> {
    let is_open = |key: &Key| key.session_of.as_ref() == Some(id) && key.is_live(decision.transaction.now());
    let open: Vec<_> = page(decision.views(), None, usize::MAX)?.into_iter().filter(is_open).collect();
    open.into_iter()
        .try_for_each(|key| decision.append(&KeyRevoked { id: key.id }, Extras::default()).map(drop))
}

pub fn is_lasting_operator(key: &Key) -> bool {
    key.has(Scope::LogAdmin) && key.revoked_at.is_none() && key.expires_at.is_none()
}

/// What the first start and a recovery make.
pub fn operator() -> NewKey {
    NewKey {
        scopes: vec![Scope::LogAdmin, Scope::RepoAdmin],
        ..NewKey::named("operator".parse().expect("it is an id"))
    }
}

fn actor_of(new: &NewKey) -> Result<Actor, Error> {
    match &new.actor {
        Some(Actor { kind, id }) if !id.starts_with(kind.id_prefix()) => Err(Code::Unprocessable
            .at("actor.id", format!("must begin with {} for the type {kind}", kind.id_prefix()))),
        Some(actor) => Ok(actor.clone()),
        None => {
            let kind = if new.trust == Some(Trust::Worker) { ActorType::Agent } else { ActorType::Service };
            let id = format!("{}{}", kind.id_prefix(), new.name).parse();
            Ok(Actor {
                kind,
                id: id.map_err(|_| Code::Unprocessable.at("name", "is too long to make an actor id from"))?,
            })
        }
    }
}

fn check_scopes(new: &NewKey, actor: &Actor) -> Result<(), Error> {
    let is_bound = new.tenant_slot.is_some() || new.subject.is_some() || new.conversation_id.is_some();
    let is_green_agent = actor.kind == ActorType::Agent && new.lane.as_deref() == Some("green");
    for &scope in &new.scopes {
        let is_log = Scope::LogAdmin.includes(scope);
        let problem = if is_log && is_bound {
            "reaches the whole log, so its key cannot be bound to a tenant, subject or conversation"
        } else if new.trust == Some(Trust::Worker) && !Scope::RepoAdmin.includes(scope) {
            "is not for worker trust"
        } else if is_green_agent && scope != Scope::RepoRead && !scope.as_str().starts_with("repo:command:") {
            "is not for an agent in the green lane, which may hold only repo:read and repo:command: scopes"
        } else {
            continue;
        };
        return Err(Code::Unprocessable.at("scopes", format!("{scope} {problem}")));
    }
    Ok(())
}
