//! Erasing all that came from a conversation, or all of an owner's. Each is one commit, and so is never half done.

use docket_contracts::activity::ServerKind;
use docket_contracts::artifacts::Artifact;
use docket_contracts::autonomy::ApprovalStatus;
use docket_contracts::identity::Identity;
use docket_contracts::kept::Kept;
use docket_contracts::memory::{Memory, MemoryStatus};
use docket_contracts::privacy::{Erasure, ErasureCause};
use docket_contracts::{Error, Id};
use docket_projections::autonomy::approvals;
use docket_projections::conversations::{by_activity, content_key};
use docket_projections::kept::{Label, listed, owner_key, stored};
use serde_json::json;

use crate::families::kept::records;
use crate::families::{activity, artifacts, autonomy, memory};
use crate::store::{Author, Extras, Transaction};

pub struct Erasing<'a, 'state> {
    transaction: &'a mut Transaction<'state>,
    author: &'a Author,
    owner: &'a Identity,
    receipt: Erasure,
    /// Those that go with the receipt. A memory's and an artifact's go with its own last revision.
    keys: Vec<u64>,
}

impl<'a, 'state> Erasing<'a, 'state> {
    /// Of one conversation, or with none of all that is the owner's. [`Erasing::finish`] completes it.
    pub fn begin(
        transaction: &'a mut Transaction<'state>,
        author: &'a Author,
        cause: ErasureCause,
        conversation: Option<&Id>,
    ) -> Result<Self, Error> {
        let receipt = Erasure {
            schema: Default::default(),
            cause,
            conversation_id: conversation.cloned(),
            conversations: 0,
            memory_ids: Vec::new(),
            artifact_ids: Vec::new(),
            promoted_artifact_ids: Vec::new(),
        };
        let owner = author.identity().expect("what is erased has an owner");
        let mut erasing = Self { transaction, author, owner, receipt, keys: Vec::new() };
        let label = conversation.map_or(Label::All, |id| Label::Conversation(id));
        erasing.memories(label)?;
        erasing.artifacts(label)?;
        erasing.conversations(conversation).map(|()| erasing)
    }

    fn memories(&mut self, label: Label) -> Result<(), Error> {
        for id in listed::<Memory>(self.owner, label).all(self.transaction.views())? {
            let found = stored::<Memory>(self.owner, &id).require(self.transaction.views())?;
            match found.state.facts.status {
                // An edit that was never accepted takes nothing else along.
                MemoryStatus::Proposed => {
                    memory::rules::set_status(self.transaction, self.author, found, MemoryStatus::Forgotten)?;
                    self.receipt.memory_ids.push(id);
                }
                status
                    if status.has_content()
                        || status == MemoryStatus::Expired && self.was_accepted(&found.state)? =>
                {
                    self.receipt.memory_ids.extend(memory::rules::forget(
                        self.transaction,
                        self.author,
                        &found.state,
                    )?);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether it took the place of the memory that it is an edit of, if it is one.
    fn was_accepted(&self, Kept { id, facts, .. }: &Kept<Memory>) -> Result<bool, Error> {
        let Some(old) = &facts.supersedes else { return Ok(facts.superseded_by.is_some()) };
        let old = stored::<Memory>(self.owner, old).require(self.transaction.views())?;
        Ok(old.state.facts.superseded_by.as_ref() == Some(id))
    }

    fn artifacts(&mut self, label: Label) -> Result<(), Error> {
        for id in listed::<Artifact>(self.owner, label).all(self.transaction.views())? {
            let artifact = stored::<Artifact>(self.owner, &id).require(self.transaction.views())?;
            match &artifact.state.facts {
                Artifact { forgotten: true, .. } => {}
                Artifact { promotion: Some(_), .. } if self.receipt.cause != ErasureCause::Owner => {
                    self.receipt.promoted_artifact_ids.push(id);
                }
                _ => {
                    artifacts::rules::forget(self.transaction, self.author, artifact)?;
                    self.receipt.artifact_ids.push(id);
                }
            }
        }
        Ok(())
    }

    fn conversations(&mut self, only: Option<&Id>) -> Result<(), Error> {
        let views = self.transaction.views();
        let ids = match only {
            Some(id) => vec![id.clone()],
            None => by_activity(self.owner).all(views)?.into_iter().map(|(_, id)| id).collect(),
        };
        for id in ids {
            self.keys.extend(records::alive(content_key(self.owner, &id, views)?, views)?);
        }
        self.receipt.conversations = self.keys.len() as u64;
        if only.is_none() {
            self.keys.extend(records::alive(owner_key(self.owner).get(views)?, views)?);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.receipt.memory_ids.is_empty() && self.receipt.artifact_ids.is_empty()
    }

    /// Appends the receipt, and gives its position.
    pub fn finish(self) -> Result<u64, Error> {
        let (is_empty, Self { transaction, author, owner, receipt, keys }) = (self.is_empty(), self);
        let conversation = receipt.conversation_id.clone();
        // Nobody could read what these ask for.
        for id in approvals::listed(owner, Some(ApprovalStatus::Pending)).all(transaction.views())? {
            let approval = approvals::approval(owner, &id).require(transaction.views())?;
            if conversation.as_ref().is_none_or(|id| approval.state.conversation_id == *id) {
                autonomy::approvals::resolve(transaction, author, approval, ApprovalStatus::Cancelled)?;
            }
        }
        let id = transaction.new_id("era");
        if let Some(conversation) = conversation.filter(|_| !is_empty) {
            activity::announce(
                transaction,
                author,
                (&conversation, None),
                ServerKind::ConversationForgotten,
                json!({"receipt_id": id}),
            )?;
        }
        let record = records::first(transaction, author, id, receipt);
        Ok(transaction.append(author, &record, Extras { erases: keys, ..Extras::default() })?)
    }
}
