//! Holds each external call in an export to an earlier, unused approval by a human. It trusts nothing that the gate said.

use std::collections::{HashMap, HashSet};
use std::io::BufRead;

use anyhow::{Context, ensure};
use docket_contracts::autonomy::{
    ApprovalState, ApprovalStatus, ArgumentHash, Capability, Choice, SideEffect,
};
use docket_contracts::identity::Identity;
use docket_contracts::log::Family;
use docket_contracts::{Id, Time};
use docket_log_format::export::Filters;
use docket_log_format::record::Place;
use docket_log_format::verify::{Item, Verifier};
use docket_log_format::{Record, VerifierKey};
use docket_projections::autonomy::runs::CallJudged;
use docket_projections::{Event, Snapshot};
use serde::Serialize;

#[derive(Serialize)]
pub struct Release {
    pub position: u64,
    pub released_at: Time,
    pub owner: Identity,
    pub run_id: Id,
    pub capability: Capability,
    pub argument_hash: ArgumentHash,
    pub approval_id: Option<Id>,
    /// This and `decided_at` are from the approval's own record.
    pub decided_by: Option<Identity>,
    pub decided_at: Option<Time>,
    pub correlation_id: String,
    /// Why it should not have been released.
    pub fault: Option<&'static str>,
}

pub fn of(export: impl BufRead, key: &VerifierKey) -> anyhow::Result<Vec<Release>> {
    let (mut export, mut ledger) = (Verifier::open(export, None)?, Ledger::default());
    let Filters { family, .. } = &export.header().filters;
    ensure!(
        export.header().filters
            == Filters {
                family: family.clone().filter(|it| it == Family::Autonomy.as_str()),
                ..Filters::default()
            },
        "the export's filters may leave out a release or its approval; export the whole log, or --family autonomy"
    );
    while let Some(item) = export.read()? {
        if let Item::Record(line) = item
            && let Place { position, family, .. } = Place::parse(line)?
            && family == Family::Autonomy.as_str()
        {
            ledger
                .take(&Record::parse(line)?)
                .with_context(|| format!("position {position} is unreadable"))?;
        }
    }
    export.close(key)?;
    Ok(ledger.releases)
}

#[derive(Default)]
struct Ledger {
    /// Each approval that may yet release a call as it was decided, and the identity on the record of that.
    approved: HashMap<Id, (ApprovalState, Identity)>,
    /// Those that have released a call, or can no longer.
    closed: HashSet<Id>,
    releases: Vec<Release>,
    /// Whether the last of them is the gate's answer, which its record of release has yet to follow.
    awaits_its_record: bool,
}

impl Ledger {
    fn take(&mut self, record: &Record) -> anyhow::Result<()> {
        let identity = || serde_json::from_str::<Identity>(record.identity.map_or("null", |json| json.get()));
        let release = |run_id, capability, argument_hash, approval_id| {
            anyhow::Ok(Release {
                position: record.position,
                released_at: record.at.parse()?,
                owner: identity()?,
                run_id,
                capability,
                argument_hash,
                approval_id,
                decided_by: None,
                decided_at: None,
                correlation_id: record.correlation_id.to_string(),
                fault: Some("the gate let it through, and no record says which approval it used"),
            })
        };
        match &*record.kind {
            <Snapshot<ApprovalState>>::TYPE => {
                let Snapshot::<ApprovalState> { state, .. } = serde_json::from_str(record.data.get())?;
                match state.status {
                    ApprovalStatus::Pending => {}
                    ApprovalStatus::Approved
                        if state.used_at.is_some() || self.closed.contains(&state.id) => {}
                    ApprovalStatus::Approved => {
                        self.approved.entry(state.id.clone()).or_insert((state, identity()?));
                    }
                    _ => {
                        self.approved.remove(&state.id);
                        self.closed.insert(state.id);
                    }
                }
            }
            CallJudged::TYPE => {
                let CallJudged { run_id, capability, argument_hash, external, reason, approval_id, .. } =
                    serde_json::from_str(record.data.get())?;
                self.awaits_its_record = reason.proceeds() && (external || capability.is_external());
                if self.awaits_its_record {
                    self.releases.push(release(run_id, capability, argument_hash, approval_id)?);
                }
            }
            SideEffect::TYPE => {
                let SideEffect { run_id, capability, argument_hash, approval_id, released_at, .. } =
                    serde_json::from_str(record.data.get())?;
                let (approval, was_closed) =
                    (self.approved.remove(&approval_id), !self.closed.insert(approval_id.clone()));
                let mut release =
                    Release { released_at, ..release(run_id, capability, argument_hash, Some(approval_id))? };
                release.fault = match &approval {
                    Some((approval, decider)) => fault(&release, approval, decider),
                    None if was_closed => Some("its approval was already used, denied, expired or cancelled"),
                    None => Some("no earlier record approves it"),
                };
                (release.decided_by, release.decided_at) =
                    approval.map_or((None, None), |(it, _)| (it.decided_by, it.decided_at));
                let was_awaited = std::mem::take(&mut self.awaits_its_record);
                self.releases.pop_if(|judged| was_awaited && judged.is_the_call_of(&release));
                self.releases.push(release);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Release {
    fn is_the_call_of(&self, other: &Self) -> bool {
        (&self.run_id, &self.capability, &self.argument_hash)
            == (&other.run_id, &other.capability, &other.argument_hash)
    }
}

fn fault(release: &Release, approval: &ApprovalState, decider: &Identity) -> Option<&'static str> {
    let is_the_owner = |it: &Identity| {
        (&it.tenant_slot, &it.subject) == (&release.owner.tenant_slot, &release.owner.subject)
    };
    let checks = [
        (
            decider.is_human() && approval.decided_by.as_ref() == Some(decider),
            "no human decided its approval",
        ),
        (
            approval.choice.is_some_and(|choice| choice != Choice::Deny),
            "the human's choice was not to approve",
        ),
        (is_the_owner(&approval.identity) && is_the_owner(decider), "its approval is another owner's"),
        (approval.run_id == release.run_id, "its approval is for another run"),
        (
            approval.argument_hash.as_ref() == Some(&release.argument_hash),
            "its approval is for other arguments",
        ),
        (approval.capability == release.capability, "its approval is for another capability"),
        (approval.external, "its approval was not asked as external"),
        (release.released_at < approval.expires_at, "its approval had expired"),
    ];
    checks.into_iter().find(|(holds, _)| !holds).map(|(_, fault)| fault)
}
