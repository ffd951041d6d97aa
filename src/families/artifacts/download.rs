use docket_contracts::Error;
use docket_contracts::artifacts::{Artifact, OfVersion};

use super::rules;
use crate::families::kept::Shelf;
use crate::operation::*;

pub struct DownloadVersion(OfVersion);

impl Operation for DownloadVersion {
    const DESCRIPTOR: Descriptor =
        rules::read("artifacts.content", "/hux/v1/artifacts/{id}/versions/{n}/content")
            .help("Gives a version's bytes, as a download that a browser will not run.");

    type Params = OfVersion;
    type Body = ();
    /// The position of the bytes.
    type Outcome = u64;
    type Reply = Attachment;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        rules::bytes_at(&Artifact::find(decision, &self.0.id)?.state, self.0.n, decision)
    }

    async fn present(position: u64, reading: Reading) -> Result<Attachment, Error> {
        Ok(Attachment(reading.content(position).await?.ok_or_else(rules::gone)?.into_bytes()))
    }
}
