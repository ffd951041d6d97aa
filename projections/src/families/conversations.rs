//! Projects, and an owner's conversations in the order of their latest activity.

use docket_contracts::identity::Identity;
use docket_contracts::log::Family;
use docket_contracts::projects::{Conversation, Project};
use docket_contracts::{Id, Time};
use serde::{Deserialize, Serialize};

use super::kept::{Holder, Kind, Label, stored};
use crate::Stamp;
use crate::views::{Key, KeyPart, Row, Rows, Space, ViewError, Views, ViewsMut};

/// A point in the log. As a key, the latest sorts first.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Moment {
    pub at: Time,
    pub position: u64,
}

impl KeyPart for Moment {
    fn append_to(&self, key: &mut Key) {
        (self.at.millis.abs_diff(i64::MAX), !self.position).append_to(key);
    }
}

/// What is known of every conversation that anything has happened in.
#[derive(Serialize, Deserialize)]
pub struct Seen {
    pub first_at: Time,
    pub latest: Moment,
    /// The key that its content is encrypted under.
    pub content_key: Option<u64>,
}

pub fn seen(owner: &Identity, conversation: &str) -> Row<Seen> {
    Row::at(Space::Conversation, (owner, conversation))
}

/// Each under its latest moment.
pub fn by_activity(owner: &Identity) -> Rows<(Moment, Id)> {
    Rows::under(Space::ConversationsByActivity, owner)
}

/// Makes a record the conversation's latest, and the key of its content, if it has any, the conversation's.
pub(crate) fn note_activity(stamp: &Stamp, id: &Id, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
    let (owner, latest) = (stamp.owner()?, Moment { at: stamp.at, position: stamp.position });
    let (row, listed) = (seen(owner, id), by_activity(owner));
    let before = row.get(views)?;
    if let Some(before) = &before {
        listed.row(before.latest).remove(views);
    }
    listed.row(latest).add(views, &(latest, id.clone()))?;
    let (first_at, key_before) = before.map_or((stamp.at, None), |it| (it.first_at, it.content_key));
    row.put(views, &Seen { first_at, latest, content_key: stamp.content_key.or(key_before) })
}

/// The same, for a record that counts only if it has content.
pub(crate) fn note_content(stamp: &Stamp, id: &Id, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
    stamp.content_key.map_or(Ok(()), |_| note_activity(stamp, id, views))
}

pub fn content_key(
    owner: &Identity,
    conversation: &str,
    views: &dyn Views,
) -> Result<Option<u64>, ViewError> {
    Ok(seen(owner, conversation).get(views)?.and_then(|it| it.content_key))
}

pub fn project_of(owner: &Identity, conversation: &str, views: &dyn Views) -> Result<Option<Id>, ViewError> {
    Ok(stored::<Conversation>(owner, conversation).get(views)?.and_then(|it| it.state.facts.project_id))
}

impl Kind for Project {
    const FAMILY: Family = Family::Project;
    const TYPE: &str = "project.changed";

    fn holder<'a>(&'a self, _: &'a Id) -> Holder<'a> {
        Holder::Owner
    }
}

impl Kind for Conversation {
    const FAMILY: Family = Family::Project;
    const TYPE: &str = "conversation.changed";

    fn holder<'a>(&'a self, id: &'a Id) -> Holder<'a> {
        Holder::Conversation(id)
    }

    fn labels(&self) -> impl Iterator<Item = Label<'_>> {
        self.branch.iter().map(|branch| Label::From(&branch.parent_conversation_id))
    }
}
