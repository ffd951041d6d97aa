//! Promoting an artifact, and forgetting it.

use docket_contracts::activity::ServerKind;
use docket_contracts::artifacts::{Artifact, Promotion};
use docket_contracts::projects::Project;
use docket_contracts::{Code, Error};
use docket_projections::kept::Stored;

use super::rules;
use crate::families::kept::{Amendment, IF_MATCH_IF_SENT, records};
use crate::operation::*;
use crate::store::Extras;

pub struct PromoteArtifact;

impl Amendment for PromoteArtifact {
    type Of = Artifact;
    type Body = Promotion;
    const DESCRIPTOR: Descriptor = rules::route(
        "artifacts.promote",
        Method::Post,
        "/hux/v1/artifacts/{id}/promote",
        Access::Human(Reach::Conversation),
    )
    .body(BODY_LIMIT)
    .needs_if_match()
    .help("Makes a version a project's. The artifact then outlives its conversation.");

    fn amend(
        mut artifact: Stored<Artifact>,
        promotion: Promotion,
        decision: &mut Decision,
    ) -> Result<u64, Error> {
        decision.require_revision(artifact.state.revision)?;
        let (facts, author) = (&mut artifact.state.facts, &decision.caller.author);
        if facts.forgotten {
            return Err(records::erased::<Artifact>());
        }
        if !rules::has_version(facts, promotion.version) {
            return Err(Code::Unprocessable.at("version", "the artifact has no such version"));
        }
        records::check_reference::<Project>("project_id", &promotion.project_id, decision)?;
        (facts.project_id, facts.promotion) = (Some(promotion.project_id.clone()), Some(promotion));
        rules::announce(decision.transaction, author, &artifact.state, ServerKind::ArtifactPromoted)?;
        records::revise(decision.transaction, author, artifact, Extras::default())
    }
}

pub struct ForgetArtifact;

impl Amendment for ForgetArtifact {
    type Of = Artifact;
    type Body = ();
    const DESCRIPTOR: Descriptor = rules::route(
        "artifacts.forget",
        Method::Post,
        "/hux/v1/artifacts/{id}/forget",
        Access::Human(Reach::Conversation),
    )
    .if_match(IF_MATCH_IF_SENT)
    .urgent()
    .help("Erases an artifact's title and all its versions.");

    fn amend(artifact: Stored<Artifact>, (): (), decision: &mut Decision) -> Result<u64, Error> {
        decision.check_revision(artifact.state.revision)?;
        rules::forget(decision.transaction, &decision.caller.author, artifact)
    }
}
