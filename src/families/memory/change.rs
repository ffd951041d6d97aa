//! What a human does to a memory that is there.

use docket_contracts::memory::{Memory, MemoryChange, MemoryStatus};
use docket_contracts::{Code, Error};
use docket_projections::kept::Stored;

use super::rules;
use crate::families::kept::{Amendment, IF_MATCH_IF_SENT, Shelf, records};
use crate::operation::*;
use crate::store::Extras;

const fn route(action: &'static str, method: Method, path: &'static str) -> Descriptor {
    rules::route(action, method, path, Access::Human(Reach::Owner)).needs_if_match()
}

fn check_proposed(memory: &Stored<Memory>, decision: &mut Decision) -> Result<(), Error> {
    decision.require_revision(memory.state.revision)?;
    match memory.state.facts.status {
        MemoryStatus::Proposed => Ok(()),
        other => Err(Code::Conflict
            .because(format!("this memory is {other}, and not proposed"))
            .with("status", other.as_str())),
    }
}

pub struct ApproveMemory;

impl Amendment for ApproveMemory {
    type Of = Memory;
    type Body = ();
    const DESCRIPTOR: Descriptor = route("memory.approve", Method::Post, "/hux/v1/memory/{id}/approve")
        .help("Makes a proposed memory active. If it is an edit, the memory before it is superseded.");

    fn amend(mut memory: Stored<Memory>, (): (), decision: &mut Decision) -> Result<u64, Error> {
        check_proposed(&memory, decision)?;
        if let Some(id) = &memory.state.facts.supersedes {
            let old = rules::edited(id, decision)?;
            memory.state.facts.retrievable &= old.state.facts.retrievable;
            rules::supersede(old, memory.state.id.clone(), decision)?;
        }
        rules::set_status(decision.transaction, &decision.caller.author, memory, MemoryStatus::Active)
    }
}

pub struct RejectMemory;

impl Amendment for RejectMemory {
    type Of = Memory;
    type Body = ();
    const DESCRIPTOR: Descriptor = route("memory.reject", Method::Post, "/hux/v1/memory/{id}/reject")
        .urgent()
        .help("Erases a proposed memory.");

    fn amend(memory: Stored<Memory>, (): (), decision: &mut Decision) -> Result<u64, Error> {
        check_proposed(&memory, decision)?;
        rules::set_status(decision.transaction, &decision.caller.author, memory, MemoryStatus::Rejected)
    }
}

pub struct ForgetMemory;

impl Amendment for ForgetMemory {
    type Of = Memory;
    type Body = ();
    const DESCRIPTOR: Descriptor = route("memory.forget", Method::Post, "/hux/v1/memory/{id}/forget")
        .if_match(IF_MATCH_IF_SENT)
        .urgent()
        .help("Erases a memory, with its whole chain of edits.");

    fn amend(memory: Stored<Memory>, (): (), decision: &mut Decision) -> Result<u64, Error> {
        decision.check_revision(memory.state.revision)?;
        rules::forget(decision.transaction, &decision.caller.author, &memory.state)?;
        Ok(Memory::find(decision, &memory.state.id)?.position)
    }
}

pub struct PatchMemory;

impl Amendment for PatchMemory {
    type Of = Memory;
    type Body = MemoryChange;
    const DESCRIPTOR: Descriptor = route("memory.patch", Method::Patch, "/hux/v1/memory/{id}")
        .body(BODY_LIMIT)
        .help("Keeps a memory out of search, or lets it back in.");

    fn amend(
        mut memory: Stored<Memory>,
        change: MemoryChange,
        decision: &mut Decision,
    ) -> Result<u64, Error> {
        decision.require_revision(memory.state.revision)?;
        if !memory.state.facts.status.has_content() {
            return Err(records::erased::<Memory>());
        }
        memory.state.facts.retrievable = change.retrievable;
        records::revise(decision.transaction, &decision.caller.author, memory, Extras::default())
    }
}
