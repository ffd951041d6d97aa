//! What happened after the cut and must not be undone: erasures, revocations and stops.

use std::collections::{BTreeMap, BTreeSet};

use docket_contracts::artifacts::Artifact;
use docket_contracts::autonomy::ReceiptState;
use docket_contracts::identity::{Identity, Subject, TenantSlot};
use docket_contracts::memory::{Memory, MemoryStatus};
use docket_contracts::{Error, Id};
use docket_log_format::Record;
use docket_log_format::record::Place;
use docket_projections::access::{self, KeyRetired, KeyRevoked};
use docket_projections::autonomy::runs::{RunPlaced, RunSeen, run};
use docket_projections::autonomy::stops::{RunStopped, receipt};
use docket_projections::kept::{Change, stored};
use docket_projections::{Event, Snapshot};
use serde::Serialize;

use crate::families::kept::records::alive;
use crate::families::{artifacts, memory};
use crate::store::{Author, Extras, Transaction};

#[derive(Default)]
pub struct Later {
    erased_keys: BTreeSet<u64>,
    /// In their order. Each has no effect a second time.
    acts: Vec<Act>,
    /// By owner and id, for any that may yet be stopped.
    runs: BTreeMap<(TenantSlot, Subject, Id), Whereabouts>,
}

#[derive(Clone, Default)]
struct Whereabouts {
    conversation: Option<Id>,
    parent: Option<Id>,
}

enum Act {
    EndMemory(Identity, Id, MemoryStatus),
    ForgetArtifact(Identity, Id),
    Revoke(KeyRevoked),
    Retire(KeyRetired),
    Stop(Identity, Id, Whereabouts),
    IssueReceipt(Box<ReceiptState>),
}

#[derive(Default, Serialize)]
pub struct Repeated {
    pub content_keys_erased: usize,
    pub keys_ended: usize,
    pub runs_stopped: usize,
}

impl Later {
    /// Takes note of an erasure, and with `all` of a revocation or a stop.
    pub fn note(&mut self, line: &[u8], all: bool) -> serde_json::Result<()> {
        if Place::parse(line)?.family == "activity" {
            return Ok(());
        }
        let Record { kind, data, identity, erases, .. } = Record::parse(line)?;
        let (data, is_erasure) = (data.get(), !erases.is_empty());
        self.erased_keys.extend(erases);
        let owner = || serde_json::from_str::<Identity>(identity.map_or("null", |json| json.get()));
        let of_run = |id: &Id| owner().map(|owner| (owner.tenant_slot, owner.subject, id.clone()));
        let act = match &*kind {
            <Change<Memory>>::TYPE if is_erasure => {
                let Change::<Memory> { state, .. } = serde_json::from_str(data)?;
                Act::EndMemory(state.identity, state.id, state.facts.status)
            }
            <Change<Artifact>>::TYPE if is_erasure => {
                let Change::<Artifact> { state, .. } = serde_json::from_str(data)?;
                Act::ForgetArtifact(state.identity, state.id)
            }
            KeyRevoked::TYPE if all => Act::Revoke(serde_json::from_str(data)?),
            KeyRetired::TYPE if all => Act::Retire(serde_json::from_str(data)?),
            RunSeen::TYPE if all => {
                let RunSeen { run_id, conversation_id, by_hearsay, .. } = serde_json::from_str(data)?;
                self.runs.entry(of_run(&run_id)?).or_default().conversation =
                    (!by_hearsay).then_some(conversation_id);
                return Ok(());
            }
            RunPlaced::TYPE if all => {
                let RunPlaced { run_id, parent_run_id } = serde_json::from_str(data)?;
                self.runs.entry(of_run(&run_id)?).or_default().parent = parent_run_id;
                return Ok(());
            }
            RunStopped::TYPE if all => {
                let RunStopped { run_id } = serde_json::from_str(data)?;
                Act::Stop(owner()?, run_id.clone(), self.runs.remove(&of_run(&run_id)?).unwrap_or_default())
            }
            <Snapshot<ReceiptState>>::TYPE if all => {
                Act::IssueReceipt(serde_json::from_str::<Snapshot<_>>(data)?.state)
            }
            _ => return Ok(()),
        };
        self.acts.push(act);
        Ok(())
    }

    /// Gives what had an effect, and the content keys that are still to be erased.
    pub fn repeat(
        self,
        transaction: &mut Transaction,
        author: &Author,
    ) -> Result<(Repeated, Vec<u64>), Error> {
        // A key beyond the last is of content that this store never had, and its id may be used anew.
        let still_alive = |transaction: &Transaction| {
            let known = self.erased_keys.range(..=transaction.head().last_content_key);
            known
                .filter_map(|key| alive(Some(*key), transaction.views()).transpose())
                .collect::<Result<Vec<_>, _>>()
        };
        let mut repeated =
            Repeated { content_keys_erased: still_alive(transaction)?.len(), ..Repeated::default() };
        for act in self.acts {
            act.repeat(transaction, author, &mut repeated)?;
        }
        Ok((repeated, still_alive(transaction)?))
    }
}

impl Act {
    fn repeat(
        self,
        transaction: &mut Transaction,
        author: &Author,
        repeated: &mut Repeated,
    ) -> Result<(), Error> {
        let views = transaction.views();
        let key = |id: &str| {
            let hash = access::hashes().row(id).get(views)?;
            hash.map(|hash| access::key_by_hash(&hash).require(views)).transpose()
        };
        match self {
            Self::EndMemory(owner, id, status) => {
                if let Some(kept) =
                    stored::<Memory>(&owner, &id).get(views)?.filter(|it| it.state.facts.status.has_content())
                {
                    memory::rules::set_status(transaction, &author.on_behalf_of(&owner), kept, status)?;
                }
            }
            Self::ForgetArtifact(owner, id) => {
                if let Some(kept) = stored::<Artifact>(&owner, &id).get(views)? {
                    artifacts::rules::forget(transaction, &author.on_behalf_of(&owner), kept)?;
                }
            }
            Self::Revoke(revoked) if key(&revoked.id)?.is_some_and(|key| key.revoked_at.is_none()) => {
                transaction.append(author, &revoked, Extras::default())?;
                repeated.keys_ended += 1;
            }
            Self::Retire(retired)
                if key(&retired.id)?
                    .is_some_and(|key| key.expires_at.is_none_or(|end| retired.expires_at < end)) =>
            {
                transaction.append(author, &retired, Extras::default())?;
                repeated.keys_ended += 1;
            }
            Self::Stop(owner, run_id, Whereabouts { conversation, parent })
                if run(&owner, &run_id).get(views)?.is_none_or(|run| !run.stopped) =>
            {
                let author = author.on_behalf_of(&owner);
                see(transaction, &author, &run_id, conversation.as_ref())?;
                let is_placed = run(&owner, &run_id).require(transaction.views())?.placed;
                if let Some(parent) = parent.filter(|_| !is_placed) {
                    see(transaction, &author, &parent, None)?;
                    transaction.append(
                        &author,
                        &RunPlaced { run_id: run_id.clone(), parent_run_id: Some(parent) },
                        Extras::default(),
                    )?;
                }
                transaction.append(&author, &RunStopped { run_id }, Extras::default())?;
                repeated.runs_stopped += 1;
            }
            Self::IssueReceipt(state) => {
                let earlier = receipt(&state.identity, &state.run_id).get(views)?;
                if earlier.as_ref().is_none_or(|earlier| earlier.state.revision < state.revision) {
                    let author = author.on_behalf_of(&state.identity);
                    see(transaction, &author, &state.run_id, Some(&state.conversation_id))?;
                    let content_at = earlier.and_then(|earlier| earlier.content_at);
                    transaction.append(
                        &author,
                        &Snapshot { state: *state, content_at },
                        Extras::default(),
                    )?;
                }
            }
            Self::Revoke(_) | Self::Retire(_) | Self::Stop(..) => {}
        }
        Ok(())
    }
}

/// Makes a run known that began after the cut. With no conversation, its next call will say which it is in.
fn see(
    transaction: &mut Transaction,
    author: &Author,
    run_id: &Id,
    conversation: Option<&Id>,
) -> Result<(), Error> {
    let known = run(author.identity().expect("a run has an owner"), run_id).get(transaction.views())?;
    if known.is_none_or(|run| run.by_hearsay && conversation.is_some()) {
        let seen = RunSeen {
            run_id: run_id.clone(),
            conversation_id: conversation.unwrap_or(run_id).clone(),
            started_at: transaction.now(),
            by_hearsay: conversation.is_none(),
        };
        transaction.append(author, &seen, Extras::default())?;
    }
    Ok(())
}
