//! HUX-10: what may be remembered, and forgetting.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::identity::{Subject, TenantSlot};
use crate::kept::Kept;
use crate::memory::ApprovalMode;
use crate::{Id, Time};

schema_tag!(PrivacyPolicySchema = "hux.privacy_policy.v1");

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PrivacyTerms {
    #[serde(skip_deserializing)]
    pub schema: PrivacyPolicySchema,
    /// How a memory with that topic gets in. For any other topic, an agent's memory is proposed.
    #[serde(default)]
    pub topics: BTreeMap<String, ApprovalMode>,
    /// Conversations that are idle for this long are forgotten.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention_days: Option<std::num::NonZeroU32>,
}

/// Until one is set it is at revision 0.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PrivacyPolicy {
    #[serde(flatten)]
    pub state: Kept<PrivacyTerms>,
    /// Whether the retention sweep is over two days late.
    pub audit_stale: bool,
}

vocabulary! {
    ErasureCause { Conversation = "conversation", Retention = "retention", Owner = "owner" }
}

schema_tag!(ErasureSchema = "hux.erasure_receipt.v1");

/// What an erasure destroyed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Erasure {
    pub schema: ErasureSchema,
    pub cause: ErasureCause,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<Id>,
    /// How many conversations lost their content.
    pub conversations: u64,
    pub memory_ids: Vec<Id>,
    pub artifact_ids: Vec<Id>,
    /// The conversation's artifacts that stay, since they were promoted.
    pub promoted_artifact_ids: Vec<Id>,
}

schema_tag!(OwnerExportSchema = "hux.privacy_export.v1");

/// Every record of the log that is about one owner.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OwnerExport {
    pub schema: OwnerExportSchema,
    pub tenant_slot: TenantSlot,
    pub subject: Subject,
    pub records: Vec<ExportedRecord>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExportedRecord {
    pub position: u64,
    #[serde(rename = "type")]
    pub kind: String,
    pub at: Time,
    pub data: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Map<String, Value>>,
    /// The bytes of an artifact's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erased: Option<bool>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct OfSubject {
    pub slot: TenantSlot,
    pub subject: Subject,
}
