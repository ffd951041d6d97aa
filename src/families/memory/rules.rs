//! How a memory moves from one status to the next.

use docket_contracts::activity::ServerKind;
use docket_contracts::cards::Card;
use docket_contracts::identity::Identity;
use docket_contracts::kept::Kept;
use docket_contracts::memory::{Memory, MemoryStatus, MemoryText};
use docket_contracts::{Code, Error, Id};
use docket_projections::kept::{Label, Stored, listed, stored};
use docket_projections::memory::expiries;
use serde_json::json;

use crate::families::kept::{Shelf, records};
use crate::families::{activity, expiring};
use crate::operation::{Access, Decision, Descriptor, Method, Reach, system_author};
use crate::store::{Author, Extras, Transaction};

pub const fn route(action: &'static str, method: Method, path: &'static str, access: Access) -> Descriptor {
    Descriptor::new(action, method, path, access).card(Card::Memory)
}

impl Shelf for Memory {
    type Text = MemoryText;
    const NAME: &str = "memory";
    const GET: Descriptor =
        route("memory.get", Method::Get, "/hux/v1/memory/{id}", Access::TrustedHop(Reach::Owner))
            .help("Gives a memory.");
    const LIST: Descriptor =
        route("memory.list", Method::Get, "/hux/v1/memory", Access::TrustedHop(Reach::Owner))
            .help("Lists the owner's memories, oldest first.");

    fn find(decision: &mut Decision, id: &str) -> Result<Stored<Self>, Error> {
        current(decision.transaction, decision.caller.identity(), id)?.ok_or_else(Self::not_found)
    }
}

/// A memory as the clock has it. If the timer has yet to record its expiry, this does.
fn current(
    transaction: &mut Transaction,
    owner: &Identity,
    id: &str,
) -> Result<Option<Stored<Memory>>, Error> {
    let row = stored::<Memory>(owner, id);
    match row.get(transaction.views())? {
        Some(due) if due.state.facts.is_due(transaction.now()) => {
            set_status(
                transaction,
                &system_author(transaction.new_uuid(), Some(due.state.identity.clone())),
                due,
                MemoryStatus::Expired,
            )?;
            Ok(row.get(transaction.views())?)
        }
        other => Ok(other),
    }
}

/// Records some of the expiries that are due, and says whether there may be more.
pub fn expire_due(transaction: &mut Transaction) -> Result<bool, Error> {
    expiring::record_due(transaction, expiries(), current)
}

/// Gives a memory another status, erases it if that one has no content, and tells its conversation.
pub fn set_status(
    transaction: &mut Transaction,
    author: &Author,
    mut memory: Stored<Memory>,
    status: MemoryStatus,
) -> Result<u64, Error> {
    let ends = memory.state.facts.status.has_content() && !status.has_content();
    let erases = memory.key().filter(|_| ends).into_iter().collect();
    memory.state.facts.status = status;
    let state = memory.state.clone();
    let position = records::revise(transaction, author, memory, Extras { erases, ..Extras::default() })?;
    announce(transaction, author, &state).map(|()| position)
}

pub fn announce(
    transaction: &mut Transaction,
    author: &Author,
    Kept { id, facts, .. }: &Kept<Memory>,
) -> Result<(), Error> {
    let Some(conversation) = &facts.provenance.conversation_id else { return Ok(()) };
    let kind = match facts.status {
        MemoryStatus::Proposed => ServerKind::MemoryProposed,
        MemoryStatus::Active => ServerKind::MemoryCommitted,
        MemoryStatus::Superseded => ServerKind::MemorySuperseded,
        MemoryStatus::Expired => ServerKind::MemoryExpired,
        MemoryStatus::Rejected => ServerKind::MemoryRejected,
        MemoryStatus::Forgotten => ServerKind::MemoryForgotten,
        MemoryStatus::NoStore => ServerKind::MemorySuppressed,
    };
    activity::announce(
        transaction,
        author,
        (conversation, facts.provenance.run_id.as_ref()),
        kind,
        json!({"memory_id": id}),
    )
}

/// A memory, and all that are edits of it or that it is an edit of.
fn chain(transaction: &Transaction, memory: &Kept<Memory>) -> Result<Vec<Stored<Memory>>, Error> {
    let (owner, original) = (&memory.identity, memory.facts.original_id.as_ref().unwrap_or(&memory.id));
    let edits = listed::<Memory>(owner, Label::From(original)).all(transaction.views())?;
    [original]
        .into_iter()
        .chain(&edits)
        .map(|id| Ok(stored(owner, id).require(transaction.views())?))
        .collect()
}

/// The memory that an edit is of, which must be active.
pub fn edited(id: &str, decision: &mut Decision) -> Result<Stored<Memory>, Error> {
    let old = Memory::find(decision, id)?;
    match old.state.facts.status {
        MemoryStatus::Active => Ok(old),
        other => Err(Code::Conflict
            .at("supersedes", format!("that memory is {other}, and only an active one can be edited"))),
    }
}

pub fn supersede(mut old: Stored<Memory>, edit: Id, decision: &mut Decision) -> Result<u64, Error> {
    old.state.facts.superseded_by = Some(edit);
    set_status(decision.transaction, &decision.caller.author, old, MemoryStatus::Superseded)
}

/// Erases a memory's whole chain, and gives the ids of those that had content.
pub fn forget(
    transaction: &mut Transaction,
    author: &Author,
    memory: &Kept<Memory>,
) -> Result<Vec<Id>, Error> {
    let mut forgotten = Vec::new();
    for link in chain(transaction, memory)?.into_iter().filter(|link| link.state.facts.status.has_content()) {
        forgotten.push(link.state.id.clone());
        set_status(transaction, author, link, MemoryStatus::Forgotten)?;
    }
    Ok(forgotten)
}
