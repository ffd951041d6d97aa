//! HUX-04: files that were made for a person, with their versions.

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::identity::Subject;
use crate::kept::Words;
use crate::{Id, Time};

pub const MAX_ARTIFACT_BYTES: usize = 25 << 20;

schema_tag!(ArtifactSchema = "hux.artifact.v1");

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    pub schema: ArtifactSchema,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_id: Option<Id>,
    pub current_version: u64,
    pub promotion: Option<Promotion>,
    pub access: Sharing,
    pub forgotten: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ArtifactText {
    pub title: String,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    pub versions: Vec<Version>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Version {
    pub version: u64,
    pub content_ref: ContentRef,
    pub diff_from: Option<u64>,
    pub lineage: Option<Origin>,
    pub at: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ContentRef {
    pub hash: String,
    pub bytes: u64,
    pub mime: String,
}

/// The version that another was made from.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub artifact_id: Id,
    pub version: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Promotion {
    pub project_id: Id,
    pub version: u64,
}

vocabulary! {
    #[derive(Default)]
    SharingMode { #[default] Owner = "owner", Subjects = "subjects", Tenant = "tenant" }
}

/// Who in the owner's tenant may read it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Sharing {
    pub mode: SharingMode,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<Subject>,
}

/// An artifact's first version, or its next. It has one of `content` and `content_base64`.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewVersion {
    /// Required with the first version.
    pub title: Option<Words>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// By default that of the version before.
    pub mime: Option<String>,
    /// Read only with the first version.
    pub conversation_id: Option<Id>,
    /// Read only with the first version.
    pub project_id: Option<Id>,
    pub lineage: Option<Origin>,
    /// The version that this one changes; by default the one before.
    pub diff_from: Option<u64>,
    #[schemars(with = "Option<String>")]
    pub content: Option<IgnoredAny>,
    #[schemars(with = "Option<String>")]
    pub content_base64: Option<IgnoredAny>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ArtifactChange {
    pub title: Option<Words>,
    pub access: Option<Sharing>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct OfVersion {
    pub id: Id,
    /// The version, from 1.
    pub n: u64,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct DiffQuery {
    pub id: Id,
    /// By default the version before `to`.
    pub from: Option<u64>,
    /// By default the newest.
    pub to: Option<u64>,
}

schema_tag!(DiffSchema = "hux.artifact_diff.v1");

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Diff {
    pub schema: DiffSchema,
    pub from: DiffSide,
    pub to: DiffSide,
    /// Absent unless both are text, and within the limit for a diff.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unified: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DiffSide {
    pub version: u64,
    pub bytes: u64,
    pub hash: String,
}
