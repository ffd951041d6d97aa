//! HUX-08: sources, the passages in them, and the claims that they bear out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Id;
use crate::kept::Words;

vocabulary! {
    #[derive(Default)]
    SourceClass { Primary = "primary", Secondary = "secondary", #[default] Unknown = "unknown" }
}

schema_tag!(SourceSchema = "hux.source.v1");

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    #[serde(skip_deserializing)]
    pub schema: SourceSchema,
    #[serde(default)]
    pub classification: SourceClass,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SourceText {
    pub title: Words,
    /// It is never fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<Words>,
    /// By default the normalised URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedupe_key: Option<Words>,
}

schema_tag!(PassageSchema = "hux.passage.v1");

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Passage {
    #[serde(skip_deserializing)]
    pub schema: PassageSchema,
    pub source_id: Id,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PassageText {
    pub text: Words,
    /// Where in the source it is, in any form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locator: Option<Value>,
    /// By default the source and the text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedupe_key: Option<Words>,
}

vocabulary! {
    Support {
        Supports = "supports",
        PartiallySupports = "partially_supports",
        Contradicts = "contradicts",
        Unverified = "unverified",
    }
}

schema_tag!(CitationSchema = "hux.citation.v1");

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Citation {
    #[serde(skip_deserializing)]
    pub schema: CitationSchema,
    pub conversation_id: Id,
    pub message_id: Id,
    pub passage_ids: Vec<Id>,
    pub support: Support,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct CitationText {
    pub claim: Words,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// It holds within the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedupe_key: Option<Words>,
}

schema_tag!(NotebookSchema = "hux.notebook.v1");

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Notebook {
    #[serde(skip_deserializing)]
    pub schema: NotebookSchema,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<Id>,
    #[serde(default)]
    pub source_ids: Vec<Id>,
    #[serde(default)]
    pub citation_ids: Vec<Id>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NotebookText {
    pub question: Words,
    /// A text, or a list of notes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<Value>,
    #[serde(default)]
    pub assumptions: Vec<String>,
    #[serde(default)]
    pub unresolved_questions: Vec<String>,
}
