//! HUX-03: projects, and the conversations in them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kept::{Shown, Words};
use crate::page::Limit;
use crate::{Id, Time};

schema_tag!(ProjectSchema = "hux.project.v1");

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Project {
    #[serde(skip_deserializing)]
    pub schema: ProjectSchema,
    #[serde(default)]
    pub archived: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProjectText {
    pub name: Words,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
}

schema_tag!(ConversationSchema = "hux.conversation.v1");

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Conversation {
    #[serde(skip_deserializing)]
    pub schema: ConversationSchema,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project_id: Option<Id>,
    #[serde(default)]
    pub archived: bool,
    /// The server sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<Branch>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Branch {
    pub parent_conversation_id: Id,
    pub at_seq: u64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConversationText {
    /// Required to create one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<Words>,
    #[serde(default)]
    pub tags: Vec<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewConversation {
    /// By default the server makes one.
    pub id: Option<Id>,
    pub title: Words,
    pub project_id: Option<Id>,
    pub tags: Option<Vec<String>>,
    pub archived: Option<bool>,
}

/// One that is known only by its events is at revision 0.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShownConversation {
    #[serde(flatten)]
    pub record: Shown<Conversation, ConversationText>,
    pub last_activity_at: Time,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct NewBranch {
    /// The last event of the parent that the branch follows on from; 0 for none.
    pub at_seq: u64,
    pub title: Option<Words>,
}

schema_tag!(LineageSchema = "hux.lineage.v1");

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Lineage {
    pub schema: LineageSchema,
    pub conversation_id: Id,
    /// The parent first.
    pub ancestors: Vec<ShownConversation>,
    pub children: Vec<ShownConversation>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ConversationsQuery {
    pub project_id: Option<Id>,
    pub archived: Option<bool>,
    #[serde(default)]
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}
