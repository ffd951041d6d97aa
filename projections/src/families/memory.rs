//! Memories, and when they expire.

use docket_contracts::identity::Identity;
use docket_contracts::kept::Kept;
use docket_contracts::log::Family;
use docket_contracts::memory::Memory;

use super::autonomy::approvals::Expiry;
use super::conversations;
use super::kept::{Kind, Label};
use crate::Stamp;
use crate::views::{List, Rows, Space, ViewError, ViewsMut};

/// Every memory that has content and will expire, the first to do so first.
pub fn expiries() -> Rows<Expiry> {
    Rows::under(Space::MemoryExpiry, ())
}

/// Each change to one of an owner's memories.
pub fn changes(owner: &Identity) -> List {
    List::at(Space::MemoryChanges, owner)
}

/// How many changes an owner makes from one milestone to the next.
const MILESTONE: u64 = 1024;

/// Each change that brings an owner's to a round number. They show who has many memories.
pub fn milestones() -> List {
    List::at(Space::MemoryMilestones, ())
}

impl Kind for Memory {
    const FAMILY: Family = Family::Memory;
    const TYPE: &str = "memory.changed";

    fn labels(&self) -> impl Iterator<Item = Label<'_>> {
        let conversations = [self.provenance.conversation_id.as_deref(), self.scope.conversation()];
        let conversations = conversations.into_iter().flatten().map(Label::Conversation);
        conversations
            .chain(self.original_id.as_deref().map(Label::From))
            .chain([Label::Status(self.status.as_str())])
    }

    fn project(memory: &Kept<Self>, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let Kept { identity: owner, id, facts, .. } = memory;
        if let Some(at) = facts.ttl.expires_at {
            let expiry = expiries().row((at, &**id));
            match facts.status.has_content() {
                true => expiry.put(views, &Expiry { at, owner: owner.clone(), id: id.clone() })?,
                false => expiry.remove(views),
            }
        }
        // It goes with the conversation that it is for, which must therefore be known.
        if let Some(Ok(conversation)) =
            facts.scope.conversation().filter(|_| memory.revision == 1).map(str::parse)
        {
            conversations::note_activity(&Stamp { content_key: None, ..*stamp }, &conversation, views)?;
        }
        changes(owner).push(views, stamp.position)?;
        match changes(owner).len(views)?.is_multiple_of(MILESTONE) {
            true => milestones().push(views, stamp.position),
            false => Ok(()),
        }
    }
}
