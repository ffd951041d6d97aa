//! Writes a repository's events in the name of whoever caused them.

use docket_contracts::Error;
use docket_contracts::repo::{Authz, AuthzDecision};
use docket_projections::repo::{Cause, Command, Happened, Payload};
use uuid::Uuid;

use crate::operation::{SYSTEM_ACTOR, system_author};
use crate::store::{Author, Commit, Extras, Store};

/// So that a large index takes many short turns, and holds no other writer up.
const EVENTS_PER_TURN: usize = 128;

pub struct Scribe<'a> {
    store: &'a Store,
    author: Author,
    cause: Cause,
}

impl<'a> Scribe<'a> {
    pub fn for_command(store: &'a Store, Command { accepted, cause, .. }: &Command) -> Self {
        Self {
            store,
            author: Author::new(accepted.correlation_id.clone(), &accepted.actor, None),
            cause: cause.clone(),
        }
    }

    pub fn for_the_server(store: &'a Store, repo_uuid: Uuid) -> Self {
        let authz =
            Authz { subject: Some(SYSTEM_ACTOR.into()), scopes: Vec::new(), decision: AuthzDecision::Allow };
        Self {
            store,
            author: system_author(store.new_uuid(), None),
            cause: Cause { request_id: store.new_uuid(), authz, repo_uuid },
        }
    }

    /// Returns once the event is durable.
    pub fn write(&self, payload: impl Payload) -> Result<(), Error> {
        self.write_all([payload]).map(drop)
    }

    /// Returns how many there were, once all are durable.
    pub fn write_all(&self, payloads: impl IntoIterator<Item = impl Payload>) -> Result<u64, Error> {
        let events: Vec<_> =
            payloads.into_iter().map(|payload| Happened { cause: self.cause.clone(), payload }).collect();
        let wait = |commit: Commit| pollster::block_on(commit.durable());
        // Each turn is decided while the one before it is on its way to the disk.
        let mut under_way = None;
        for turn in events.chunks(EVENTS_PER_TURN) {
            let ((), commit) = self.store.decide(|transaction| {
                turn.iter().try_for_each(|event| {
                    transaction.append(&self.author, event, Extras::default()).map(drop)
                })
            })?;
            under_way.replace(commit).map(wait).transpose()?;
        }
        under_way.map(wait).transpose()?;
        Ok(events.len() as u64)
    }
}
