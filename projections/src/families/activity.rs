//! The events of conversations.

use docket_contracts::Id;
use docket_contracts::identity::Identity;
use docket_contracts::log::Family;
use serde::{Deserialize, Serialize};

use crate::views::{List, Row, Space, ViewError, ViewsMut};
use crate::{Event, Stamp};

/// A conversation's events. The one with `seq` N is at index N - 1.
pub fn conversation_events(owner: &Identity, conversation: &str) -> List {
    List::at(Space::ConversationEvents, (owner, conversation))
}

/// The events of all of an owner's conversations.
pub fn owner_events(owner: &Identity) -> List {
    List::at(Space::OwnerEvents, owner)
}

/// The id of the key that a conversation's content is encrypted under.
pub fn content_key(owner: &Identity, conversation: &str) -> Row<u64> {
    Row::at(Space::ConversationKey, (owner, conversation))
}

/// The part of an event that is not content. Its fields are public as they stand.
#[derive(Serialize, Deserialize)]
pub struct Appended {
    pub id: Id,
    pub conversation_id: Id,
    pub seq: u64,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<Id>,
}

impl Event for Appended {
    const FAMILY: Family = Family::Activity;
    const TYPE: &str = "activity.appended";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let owner = stamp.owner()?;
        conversation_events(owner, &self.conversation_id).push(views, stamp.position)?;
        owner_events(owner).push(views, stamp.position)?;
        stamp.content_key.map_or(Ok(()), |key| content_key(owner, &self.conversation_id).put(views, &key))
    }
}
