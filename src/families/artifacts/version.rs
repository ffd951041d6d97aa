use docket_contracts::activity::ServerKind;
use docket_contracts::artifacts::{Artifact, ArtifactText, NewVersion, SharingMode};
use docket_contracts::identity::Trust;
use docket_contracts::kept::ById;
use docket_contracts::{Code, Error, Id};

use super::rules;
use super::upload::{UPLOAD_LIMIT, Upload};
use crate::families::kept::text::{Opened, as_it_is};
use crate::families::kept::{One, Shelf, records};
use crate::operation::*;

pub struct AddVersion {
    id: Id,
    text: Opened,
    upload: Upload,
}

impl Operation for AddVersion {
    const DESCRIPTOR: Descriptor = rules::route(
        "artifacts.add_version",
        Method::Post,
        "/hux/v1/artifacts/{id}/versions",
        Access::AnyHop(Reach::Conversation),
    )
    .body(UPLOAD_LIMIT)
    .creates()
    .needs_if_match()
    .help("Adds a version, and gives the artifact. A worker cannot add one to what is promoted or shared.");

    type Params = ById;
    type Body = NewVersion;
    /// The position of the new revision.
    type Outcome = u64;
    type Reply = One<Artifact>;

    fn validate(Input { params, body, json, .. }: Input<Self>) -> Result<Self, Error> {
        Ok(Self { id: params.id, text: Opened::default(), upload: Upload::new(body, json)? })
    }

    async fn prepare(&mut self, caller: &Caller, reading: &Reading) {
        self.upload.write(reading).await;
        self.text = Opened::of::<Artifact>(caller.identity(), &self.id, reading).await;
    }

    fn decide(mut self, decision: &mut Decision) -> Result<u64, Error> {
        let mut artifact = Artifact::find_to_change(decision, &self.id)?;
        let facts = &artifact.state.facts;
        if decision.caller.identity().trust == Trust::Worker
            && (facts.promotion.is_some() || facts.access.mode != SharingMode::Owner)
        {
            return Err(Code::Forbidden
                .because("a worker cannot add a version to an artifact that is promoted or shared"));
        }
        decision.require_revision(artifact.state.revision)?;
        let mut text: ArtifactText =
            self.text.typed_of(&artifact, decision.views())?.ok_or_else(records::erased::<Artifact>)?;
        (text.title, text.kind) =
            (self.upload.title.take().unwrap_or(text.title), self.upload.kind.take().or(text.kind));
        let key = decision.content_key(artifact.key())?;
        self.upload.record((&self.id, key), &mut text.versions, decision)?;
        artifact.state.facts.current_version += 1;
        rules::announce(
            decision.transaction,
            &decision.caller.author,
            &artifact.state,
            ServerKind::ArtifactVersioned,
        )?;
        records::rewrite(decision, artifact, &as_it_is(&text))
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
