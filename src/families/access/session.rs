//! A console session is a key of its own: short-lived, bound to one owner, and with no right that its opener lacks.

use docket_contracts::access::{Key, NewSession, Scope, SessionLink};
use docket_contracts::identity::{Actor, ActorType, Subject, Surface, TenantSlot, Trust};
use docket_contracts::{Code, Error};
use docket_projections::access::KeyRevoked;

use super::rules::{self, Issued};
use crate::operation::*;
use crate::store::Extras;

pub const SESSION_SECONDS: u64 = 12 * 3600;
/// All that the console's pages use.
const SCOPES: [Scope; 3] = [Scope::LogRead, Scope::RepoRead, Scope::RepoWorkStatus];

pub struct OpenSession(Key);

impl Operation for OpenSession {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("sessions.open", Method::Post, "/admin/v1/session", Access::AnyKey)
            .body(BODY_LIMIT)
            .creates()
            .urgent()
            .help("Gives a one-time link to the console. No agent's key may.");

    type Params = NoParams;
    type Body = NewSession;
    type Outcome = Issued;
    type Reply = Typed<SessionLink>;

    fn validate(Input { caller, body, .. }: Input<Self>) -> Result<Self, Error> {
        let opener = &*caller.key;
        let is_an_agents = opener.trust == Some(Trust::Worker)
            || opener.surface == Some(Surface::Worker)
            || opener.actor.kind == ActorType::Agent;
        if is_an_agents || opener.session_of.is_some() {
            return Err(Code::Forbidden.because("neither an agent's key nor a session may open a session"));
        }
        let mut session = Key {
            name: "console".parse().expect("it is an id"),
            tenant_slot: Some(
                within("tenant_slot", body.tenant_slot, &opener.tenant_slot)?
                    .unwrap_or_else(TenantSlot::local),
            ),
            subject: Some(within("subject", body.subject, &opener.subject)?.unwrap_or_else(Subject::local)),
            surface: opener.surface.or(Some(Surface::Chat)),
            scopes: SCOPES.into_iter().filter(|scope| opener.has(*scope)).collect(),
            session_of: Some(opener.id.clone()),
            ..opener.clone()
        };
        // An operator could make any key, and so may speak as the owner.
        if opener.has(Scope::LogAdmin) {
            session.trust = opener.trust.or(Some(Trust::Router));
            if opener.actor.kind != ActorType::Human {
                session.actor =
                    Actor { kind: ActorType::Human, id: "user-console".parse().expect("it is an id") };
            }
        }
        Ok(Self(session))
    }

    fn decide(self, decision: &mut Decision) -> Result<Issued, Error> {
        let (transaction, Self(session)) = (&mut *decision.transaction, self);
        let end = transaction.now().plus_seconds(SESSION_SECONDS);
        let expires_at = Some(session.expires_at.unwrap_or(end).min(end));
        let session =
            Key { id: transaction.new_id("key"), created_at: transaction.at(), expires_at, ..session };
        rules::add(transaction, &decision.caller.author, session)
    }

    async fn present(Issued { record, secret }: Issued, reading: Reading) -> Result<Self::Reply, Error> {
        let link = secret.map(|secret| reading.services.links.offer(secret, reading.store().now()));
        Ok(Typed(SessionLink { session: record, link }))
    }
}

fn within<T: Clone + PartialEq + std::fmt::Display>(
    field: &str,
    asked: Option<T>,
    bound: &Option<T>,
) -> Result<Option<T>, Error> {
    match (asked, bound) {
        (Some(asked), Some(bound)) if asked != *bound => {
            Err(Code::Forbidden.at(field, format!("the key is bound to {bound}")))
        }
        (asked, _) => Ok(asked.or(bound.clone())),
    }
}

pub struct CloseSession;

impl Operation for CloseSession {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("sessions.close", Method::Delete, "/admin/v1/session", Access::AnyKey)
            .urgent()
            .help("Ends the caller's console session, and gives its key. Any other key is left as it is.");

    type Params = NoParams;
    type Body = ();
    type Outcome = Key;
    type Reply = Typed<Key>;

    fn validate(_: Input<Self>) -> Result<Self, Error> {
        Ok(Self)
    }

    fn decide(self, decision: &mut Decision) -> Result<Key, Error> {
        let key = &decision.caller.key;
        if key.session_of.is_some() {
            decision.append(&KeyRevoked { id: key.id.clone() }, Extras::default())?;
        }
        Ok(rules::find(decision.views(), &key.id)?.1)
    }

    async fn present(key: Key, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(key))
    }
}
