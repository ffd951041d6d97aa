//! Repositories, their work index and the commands on them. Every record here is a public event.

mod commands;
mod repositories;
mod work;

use docket_contracts::log::Family;
use docket_contracts::repo::{Authz, EventType};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use commands::*;
pub use repositories::*;
pub use work::*;

use crate::views::{List, Space, ViewError, ViewsMut};
use crate::{Event, Stamp};

pub fn events(repo: Uuid) -> List {
    List::at(Space::RepoEvents, repo)
}

/// The call that an event comes of, and the repository that it is about.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cause {
    pub request_id: Uuid,
    pub authz: Authz,
    pub repo_uuid: Uuid,
}

#[derive(Serialize, Deserialize)]
pub struct Happened<P> {
    #[serde(flatten)]
    pub cause: Cause,
    pub payload: P,
}

pub trait Payload: Serialize {
    const TYPE: EventType;

    fn project(&self, cause: &Cause, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError>;
}

impl<P: Payload> Event for Happened<P> {
    const FAMILY: Family = Family::Repo;
    const TYPE: &str = P::TYPE.as_str();

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        events(self.cause.repo_uuid).push(views, stamp.position)?;
        self.payload.project(&self.cause, stamp, views)
    }
}
