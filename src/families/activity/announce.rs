//! Events that the server writes into a conversation, in the same commit as their cause.

use docket_contracts::activity::ServerKind;
use docket_contracts::{Error, Id};
use docket_projections::activity::{self, Appended};
use serde_json::Value;
use serde_json::value::to_raw_value;

use crate::store::{Author, Extras, Transaction};

/// `detail` holds ids and enums only, so that the event has nothing to erase.
pub fn announce(
    transaction: &mut Transaction,
    author: &Author,
    (conversation_id, run_id): (&Id, Option<&Id>),
    kind: ServerKind,
    detail: Value,
) -> Result<(), Error> {
    let owner = author.identity().expect("a conversation has an owner");
    let event = Appended {
        id: transaction.new_id("evt"),
        conversation_id: conversation_id.clone(),
        seq: activity::conversation_events(owner, conversation_id).len(transaction.views())? + 1,
        kind: kind.as_str().into(),
        turn: None,
        run_id: run_id.cloned(),
        summary: Some(summary(kind).into()),
        detail: Some(to_raw_value(&detail).expect("it has only string keys")),
    };
    transaction.append(author, &event, Extras::default())?;
    Ok(())
}

fn summary(kind: ServerKind) -> &'static str {
    match kind {
        ServerKind::ApprovalRequested => "An approval was requested",
        ServerKind::ApprovalResolved => "An approval was resolved",
        ServerKind::SideEffectReleased => "An external call was released",
        ServerKind::SideEffectBlocked => "An external call was blocked",
        ServerKind::BudgetExhausted => "A budget is used up",
        ServerKind::RunStopRequested => "A stop was requested",
        ServerKind::RunCancelled => "The run was cancelled",
        ServerKind::MemoryProposed => "A memory was proposed",
        ServerKind::MemoryCommitted => "A memory was kept",
        ServerKind::MemorySuppressed => "A memory was not stored",
        ServerKind::MemorySuperseded => "A memory was superseded",
        ServerKind::MemoryExpired => "A memory expired",
        ServerKind::MemoryRejected => "A memory was rejected",
        ServerKind::MemoryForgotten => "A memory was forgotten",
        ServerKind::ArtifactCreated => "An artifact was made",
        ServerKind::ArtifactVersioned => "An artifact has a new version",
        ServerKind::ArtifactPromoted => "An artifact was promoted",
        ServerKind::ArtifactForgotten => "An artifact was forgotten",
        ServerKind::CitationAttached => "A citation was attached",
        ServerKind::ConversationForgotten => "The conversation was forgotten",
    }
}
