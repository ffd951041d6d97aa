use docket_contracts::artifacts::{Artifact, ArtifactChange, ArtifactText, Sharing, SharingMode};
use docket_contracts::kept::ById;
use docket_contracts::{Code, Error, Id};

use super::rules;
use crate::families::kept::text::{Opened, as_it_is};
use crate::families::kept::{One, Shelf, records};
use crate::operation::*;

pub struct PatchArtifact {
    id: Id,
    title: Option<String>,
    access: Option<Sharing>,
    text: Opened,
}

impl Operation for PatchArtifact {
    const DESCRIPTOR: Descriptor = rules::route(
        "artifacts.patch",
        Method::Patch,
        "/hux/v1/artifacts/{id}",
        Access::Human(Reach::Conversation),
    )
    .body(BODY_LIMIT)
    .needs_if_match()
    .help("Renames an artifact, or says who in the tenant may read it.");

    type Params = ById;
    type Body = ArtifactChange;
    /// The position of the new revision.
    type Outcome = u64;
    type Reply = One<Artifact>;

    fn validate(
        Input { params, body: ArtifactChange { title, access }, .. }: Input<Self>,
    ) -> Result<Self, Error> {
        if access.as_ref().is_some_and(|it| (it.mode == SharingMode::Subjects) == it.subjects.is_empty()) {
            return Err(Code::Unprocessable
                .at("access.subjects", "they go with the mode subjects, and with no other"));
        }
        Ok(Self {
            id: params.id,
            title: rules::label("title", title.map(|title| title.0))?,
            access,
            text: Opened::default(),
        })
    }

    async fn prepare(&mut self, caller: &Caller, reading: &Reading) {
        self.text = Opened::of::<Artifact>(caller.identity(), &self.id, reading).await;
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        let mut artifact = Artifact::find_to_change(decision, &self.id)?;
        decision.require_revision(artifact.state.revision)?;
        let mut text: ArtifactText =
            self.text.typed_of(&artifact, decision.views())?.ok_or_else(records::erased::<Artifact>)?;
        text.title = self.title.unwrap_or(text.title);
        artifact.state.facts.access = self.access.unwrap_or(artifact.state.facts.access);
        records::rewrite(decision, artifact, &as_it_is(&text))
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
