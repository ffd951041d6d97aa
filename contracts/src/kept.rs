//! What memories, projects, conversations, artifacts and research records have in common.
//!
//! Each has *facts*, which are ids and enums and stay in the log, and *text*, which can be erased.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::identity::Identity;
use crate::page::{Limit, Order};
use crate::{Id, Time};

/// One revision of a record, without its text.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Kept<Facts> {
    #[serde(flatten)]
    pub facts: Facts,
    pub id: Id,
    pub revision: u64,
    /// Who made it.
    pub identity: Identity,
    pub created_at: Time,
    pub updated_at: Time,
}

/// A record as replies show it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{Facts}Record")]
pub struct Shown<Facts, Text> {
    #[serde(flatten)]
    pub state: Kept<Facts>,
    #[serde(flatten)]
    pub text: Option<Text>,
    /// True once its text is erased, which is then absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erased: Option<bool>,
}

/// A record to create.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(rename = "New{Facts}")]
pub struct New<Facts, Text> {
    #[serde(flatten)]
    pub facts: Facts,
    #[serde(flatten)]
    pub text: Text,
}

/// The fields to change. One that is null is cleared, and one that is left out stays.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(rename = "{Facts}Changes")]
pub struct Changes<Facts, Text> {
    #[serde(flatten)]
    pub facts: Option<Facts>,
    #[serde(flatten)]
    pub text: Option<Text>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct ById {
    pub id: Id,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct KeptQuery {
    /// Only those of this conversation, where records have one. Give one filter at most.
    pub conversation_id: Option<Id>,
    /// Only the artifacts of this project.
    pub project_id: Option<Id>,
    /// Only the passages of this source.
    pub source_id: Option<Id>,
    #[serde(default)]
    pub order: Order,
    #[serde(default)]
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

// Text that says something. A doc comment here would describe every field of this type.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, extend("minLength" = 1))]
pub struct Words(pub String);

impl TryFrom<String> for Words {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.trim().is_empty() { Err("must not be empty") } else { Ok(Self(text)) }
    }
}
