use docket_contracts::activity::ServerKind;
use docket_contracts::artifacts::{Artifact, ArtifactText, NewVersion};
use docket_contracts::projects::Project;
use docket_contracts::{Code, Error};

use super::rules;
use super::upload::{UPLOAD_LIMIT, Upload};
use crate::families::kept::text::as_it_is;
use crate::families::kept::{One, records};
use crate::operation::*;

pub struct CreateArtifact {
    facts: Artifact,
    text: ArtifactText,
    upload: Upload,
}

impl Operation for CreateArtifact {
    const DESCRIPTOR: Descriptor = rules::route(
        "artifacts.create",
        Method::Post,
        "/hux/v1/artifacts",
        Access::AnyHop(Reach::Conversation),
    )
    .body(UPLOAD_LIMIT)
    .creates()
    .help("Makes an artifact with its first version.");

    type Params = NoParams;
    type Body = NewVersion;
    /// The artifact's position.
    type Outcome = u64;
    type Reply = One<Artifact>;

    fn validate(Input { caller, mut body, json, .. }: Input<Self>) -> Result<Self, Error> {
        caller.admit(body.conversation_id.as_deref().unwrap_or_default())?;
        let (conversation_id, project_id) = (body.conversation_id.take(), body.project_id.take());
        let mut upload = Upload::new(body, json)?;
        let title = upload.title.take().ok_or_else(|| Code::Unprocessable.at("title", "it is required"))?;
        Ok(Self {
            facts: Artifact { conversation_id, project_id, current_version: 1, ..Artifact::default() },
            text: ArtifactText { title, kind: upload.kind.take(), versions: Vec::new() },
            upload,
        })
    }

    async fn prepare(&mut self, _: &Caller, reading: &Reading) {
        self.upload.write(reading).await;
    }

    fn decide(mut self, decision: &mut Decision) -> Result<u64, Error> {
        if let Some(project) = &self.facts.project_id {
            records::check_reference::<Project>("project_id", project, decision)?;
        }
        let (id, key, author) =
            (decision.transaction.new_id("art"), decision.content_key(None)?, &decision.caller.author);
        self.upload.record((&id, key), &mut self.text.versions, decision)?;
        let record = records::first(decision.transaction, author, id, self.facts);
        let position = decision.append(&record, records::with_text(key, &as_it_is(&self.text)))?;
        rules::announce(decision.transaction, author, &record.state, ServerKind::ArtifactCreated)
            .map(|()| position)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
