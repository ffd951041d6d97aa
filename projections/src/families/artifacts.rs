//! Artifacts, who they are shared with, and where the bytes of their versions are.

use docket_contracts::Id;
use docket_contracts::artifacts::{Artifact, SharingMode};
use docket_contracts::identity::Identity;
use docket_contracts::kept::Kept;
use docket_contracts::log::Family;
use serde::{Deserialize, Serialize};

use super::kept::{Kind, Label};
use crate::views::{Row, Rows, Space, ViewError, ViewsMut};
use crate::{Event, Stamp};

/// The owner of an artifact that is shared with anyone.
pub fn sharer(tenant_slot: &str, id: &str) -> Row<Identity> {
    Row::at(Space::ArtifactSharer, (tenant_slot, id))
}

/// The position and the content key of each version's bytes, under its number.
pub fn versions(owner: &Identity, id: &str) -> Rows<(u64, u64)> {
    Rows::under(Space::ArtifactVersions, (owner, id))
}

/// The position of a record that has a version's bytes under this key. A blob without one is a stray.
pub fn blob(content_key: u64) -> Row<u64> {
    Row::at(Space::Blob, content_key)
}

impl Kind for Artifact {
    const FAMILY: Family = Family::Artifact;
    const TYPE: &str = "artifact.changed";

    fn labels(&self) -> impl Iterator<Item = Label<'_>> {
        let conversation = self.conversation_id.as_deref().map(Label::Conversation);
        conversation.into_iter().chain(self.project_id.as_deref().map(Label::Project))
    }

    fn project(artifact: &Kept<Self>, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let row = sharer(&artifact.identity.tenant_slot, &artifact.id);
        if artifact.facts.access.mode != SharingMode::Owner {
            return row.put(views, &artifact.identity);
        }
        if artifact.revision > 1 {
            row.remove(views);
        }
        Ok(())
    }
}

/// Its content is a version's bytes.
#[derive(Serialize, Deserialize)]
pub struct BytesStored {
    pub artifact_id: Id,
    pub version: u64,
}

impl Event for BytesStored {
    const FAMILY: Family = Family::Artifact;
    const TYPE: &str = "artifact.bytes_stored";

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let key = stamp.content_key.ok_or_else(|| ViewError::Unusable("the record has no content".into()))?;
        versions(stamp.owner()?, &self.artifact_id).row(self.version).put(views, &(stamp.position, key))?;
        blob(key).put(views, &stamp.position)
    }
}
