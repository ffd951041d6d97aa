//! The events of conversations.

use docket_contracts::Id;
use docket_contracts::activity::ServerKind;
use docket_contracts::autonomy::RunStatus;
use docket_contracts::identity::Identity;
use docket_contracts::log::Family;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::autonomy::runs;
use super::conversations;
use crate::views::{List, Space, ViewError, ViewsMut};
use crate::{Event, Stamp};

/// A conversation's events. The one with `seq` N is at index N - 1.
pub fn conversation_events(owner: &Identity, conversation: &str) -> List {
    List::at(Space::ConversationEvents, (owner, conversation))
}

/// The events of all of an owner's conversations.
pub fn owner_events(owner: &Identity) -> List {
    List::at(Space::OwnerEvents, owner)
}

/// The part of an event that is not content. Its fields are public as they stand.
#[derive(Serialize, Deserialize)]
pub struct Appended {
    pub id: Id,
    pub conversation_id: Id,
    pub seq: u64,
    pub kind: SmolStr,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<Id>,
    /// Only an event that the server wrote has these two here: fixed words, and ids.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Box<RawValue>>,
}

impl Appended {
    /// Forgetting is none, and must not put the retention sweep off.
    fn is_a_sign_of_life(&self) -> bool {
        !self.kind.ends_with(".forgotten") && self.kind != ServerKind::MemoryExpired.as_str()
    }
}

impl Event for Appended {
    const FAMILY: Family = Family::Activity;
    const TYPE: &str = "activity.appended";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let owner = stamp.owner()?;
        conversation_events(owner, &self.conversation_id).extend(views, stamp.positions())?;
        owner_events(owner).extend(views, stamp.positions())?;
        if self.is_a_sign_of_life() {
            conversations::note_activity(stamp, &self.conversation_id, views)?;
        }

        let ended = match &*self.kind {
            "run.started" => None,
            "run.completed" => Some(RunStatus::Completed),
            "run.failed" => Some(RunStatus::Failed),
            _ => return Ok(()),
        };
        self.run_id
            .as_ref()
            .map_or(Ok(()), |run_id| runs::observe(stamp, (&self.conversation_id, run_id), ended, views))
    }

    fn is_covered_by(&self, next: &Self) -> bool {
        self.conversation_id == next.conversation_id
            && !self.kind.starts_with("run.")
            && self.is_a_sign_of_life()
            && next.is_a_sign_of_life()
    }
}
