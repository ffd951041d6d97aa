//! Who may read and change an artifact, and how it is forgotten.

use std::collections::BTreeSet;

use docket_contracts::activity::ServerKind;
use docket_contracts::artifacts::{Artifact, ArtifactText, Sharing, SharingMode};
use docket_contracts::cards::Card;
use docket_contracts::kept::Kept;
use docket_contracts::{Code, Error};
use docket_projections::artifacts::{sharer, versions};
use docket_projections::kept::{Stored, stored};
use serde_json::json;

use crate::families::activity;
use crate::families::kept::{Shelf, records};
use crate::operation::{Access, Decision, Descriptor, Method, Reach, scrub};
use crate::store::{Author, Extras, Transaction};

/// Each revision's text lists all versions, so this bounds it.
const MOST_LABEL_BYTES: usize = 1024;

pub const fn route(action: &'static str, method: Method, path: &'static str, access: Access) -> Descriptor {
    Descriptor::new(action, method, path, access).card(Card::Artifacts)
}

pub const fn read(action: &'static str, path: &'static str) -> Descriptor {
    route(action, Method::Get, path, Access::TrustedHop(Reach::Conversation))
}

impl Shelf for Artifact {
    type Text = ArtifactText;
    const NAME: &str = "artifact";
    const GET: Descriptor = read("artifacts.get", "/hux/v1/artifacts/{id}")
        .help("Gives an artifact that is the owner's, or shared with them.");
    const LIST: Descriptor =
        route("artifacts.list", Method::Get, "/hux/v1/artifacts", Access::TrustedHop(Reach::Owner))
            .help("Lists the owner's artifacts, oldest first.");
    const FILTERS: &[&str] = &["conversation_id", "project_id"];

    fn find(decision: &mut Decision, id: &str) -> Result<Stored<Self>, Error> {
        let (caller, views) = (decision.caller.identity(), decision.views());
        if let Some(own) = stored::<Self>(caller, id).get(views)? {
            return decision
                .caller
                .admit(own.state.facts.conversation_id.as_deref().unwrap_or_default())
                .map(|()| own);
        }
        let owner = sharer(&caller.tenant_slot, id).get(views)?.ok_or_else(Self::not_found)?;
        let shared = stored::<Self>(&owner, id).require(views)?;
        let Sharing { mode, subjects } = &shared.state.facts.access;
        if *mode != SharingMode::Tenant && !subjects.contains(&caller.subject) {
            return Err(Self::not_found());
        }
        // No conversation of the caller's has it.
        decision.caller.admit("").map(|()| shared)
    }

    fn find_to_change(decision: &mut Decision, id: &str) -> Result<Stored<Self>, Error> {
        let found = Self::find(decision, id)?;
        if found.state.identity.subject != decision.caller.identity().subject {
            return Err(Code::Forbidden.because("this artifact is shared for reading only"));
        }
        Ok(found)
    }
}

/// A title, a type or a media type, as it is stored.
pub fn label(field: &str, text: Option<String>) -> Result<Option<String>, Error> {
    if text.as_ref().is_some_and(|text| text.len() > MOST_LABEL_BYTES) {
        let problem = format!("it is over the limit of {MOST_LABEL_BYTES} bytes");
        return Err(Code::Unprocessable.at(field, problem).with("limit", MOST_LABEL_BYTES));
    }
    Ok(text.as_deref().map(scrub::cleaned))
}

pub fn has_version(artifact: &Artifact, version: u64) -> bool {
    !artifact.forgotten && (1..=artifact.current_version).contains(&version)
}

/// The position of a version's bytes.
pub fn bytes_at(artifact: &Kept<Artifact>, version: u64, decision: &Decision) -> Result<u64, Error> {
    if artifact.facts.forgotten {
        return Err(gone());
    }
    let found = versions(&artifact.identity, &artifact.id).row(version).get(decision.views())?;
    Ok(found.ok_or_else(|| Code::NotFound.because(format!("the artifact has no version {version}")))?.0)
}

pub fn gone() -> Error {
    Code::NotFound.because("this artifact has been erased").with("erased", true)
}

pub fn announce(
    transaction: &mut Transaction,
    author: &Author,
    Kept { id, facts, .. }: &Kept<Artifact>,
    kind: ServerKind,
) -> Result<(), Error> {
    let promoted = facts.promotion.as_ref().filter(|_| kind == ServerKind::ArtifactPromoted);
    let detail =
        json!({"artifact_id": id, "version": promoted.map_or(facts.current_version, |it| it.version)});
    facts
        .conversation_id
        .as_ref()
        .map_or(Ok(()), |id| activity::announce(transaction, author, (id, None), kind, detail))
}

/// Erases its text and all its versions, and gives the position of its last revision.
pub fn forget(
    transaction: &mut Transaction,
    author: &Author,
    mut artifact: Stored<Artifact>,
) -> Result<u64, Error> {
    if artifact.state.facts.forgotten {
        return Ok(artifact.position);
    }
    let blobs = versions(&artifact.state.identity, &artifact.state.id).all(transaction.views())?;
    let keys: BTreeSet<_> = blobs.into_iter().map(|(_, key)| key).chain(artifact.key()).collect();
    (artifact.state.facts.forgotten, artifact.state.facts.access) = (true, Sharing::default());
    announce(transaction, author, &artifact.state, ServerKind::ArtifactForgotten)?;
    records::revise(
        transaction,
        author,
        artifact,
        Extras { erases: Vec::from_iter(keys), ..Extras::default() },
    )
}
