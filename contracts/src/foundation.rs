//! HUX-11: capabilities, the manifest and the audit trail.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cards::Card;
use crate::identity::{Actor, Identity};
use crate::{Code, Time};

schema_tag!(CapabilitiesSchema = "hux.capabilities.v1");

/// What the server offers, and who it takes the caller to be.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Capabilities {
    pub schema: CapabilitiesSchema,
    pub contract_version: String,
    pub identity: Identity,
    pub cards: Vec<CardState>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CardState {
    pub card: Card,
    pub enabled: bool,
    pub requires: Vec<Card>,
    /// Each as a method and a path.
    pub routes: Vec<String>,
}

schema_tag!(ManifestSchema = "hux.manifest.v1");

/// The versions of the contract and of the stored data.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    pub schema: ManifestSchema,
    pub contract_version: String,
    pub data_layout_version: u32,
    /// The oldest contract version whose binary may open this store.
    pub min_reader_contract_version: String,
}

vocabulary! {
    Outcome {
        Allow = "allow",
        Deny = "deny",
        NotFound = "not_found",
        Conflict = "conflict",
        Invalid = "invalid",
        FlagOff = "flag_off",
        Error = "error",
    }
}

impl From<Code> for Outcome {
    fn from(code: Code) -> Self {
        match code {
            Code::Unauthorized | Code::Forbidden | Code::RateLimited => Self::Deny,
            Code::NotFound => Self::NotFound,
            Code::FlagOff => Self::FlagOff,
            Code::Conflict => Self::Conflict,
            Code::Invalid | Code::TooLarge | Code::Unprocessable | Code::PreconditionRequired => {
                Self::Invalid
            }
            Code::Internal | Code::Unavailable => Self::Error,
        }
    }
}

schema_tag!(AuditOutcomeSchema = "hux.audit_outcome.v1");

/// How one request ended.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditOutcome {
    pub schema: AuditOutcomeSchema,
    pub position: u64,
    pub at: Time,
    pub correlation_id: String,
    pub actor: Actor,
    pub identity: Identity,
    /// The operation, as `/openapi.json` names it.
    pub action: String,
    /// The request's path, without its query.
    pub resource: String,
    pub outcome: Outcome,
}
