//! Refusals and failures.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

vocabulary! {
    Code {
        Invalid = "invalid",
        Unauthorized = "unauthorized",
        Forbidden = "forbidden",
        NotFound = "not_found",
        FlagOff = "flag_off",
        Conflict = "conflict",
        TooLarge = "too_large",
        Unprocessable = "unprocessable",
        PreconditionRequired = "precondition_required",
        RateLimited = "rate_limited",
        Internal = "internal",
        Unavailable = "unavailable",
    }
}

impl Code {
    pub const fn status(self) -> u16 {
        match self {
            Self::Invalid => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound | Self::FlagOff => 404,
            Self::Conflict => 409,
            Self::TooLarge => 413,
            Self::Unprocessable => 422,
            Self::PreconditionRequired => 428,
            Self::RateLimited => 429,
            Self::Internal => 500,
            Self::Unavailable => 503,
        }
    }

    pub fn because(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into(), details: Map::new(), repo: None }
    }

    /// An error about one field, parameter or header, which `details.field` names.
    pub fn at(self, field: &str, problem: impl std::fmt::Display) -> Error {
        self.because(format!("{field}: {problem}")).with("field", field)
    }
}

/// Why a request was refused or failed. The message may quote the caller, so it is never logged.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub details: Map<String, Value>,
    /// What the repo contract says of it beyond that.
    pub repo: Option<Box<crate::repo::Particulars>>,
}

impl Error {
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.details.insert(name.to_owned(), value.into());
        self
    }

    /// Names the part of the body that the field is in.
    pub fn within(mut self, part: &str) -> Self {
        if let Some(Value::String(field)) = self.details.get_mut("field") {
            *field = format!("{part}.{field}");
            self.message = format!("{part}.{}", self.message);
        }
        self
    }

    pub fn into_reply(self, correlation_id: String) -> ErrorReply {
        let Self { code, message, details, .. } = self;
        ErrorReply { schema: ErrorSchema::V1, status: code.status(), code, message, details, correlation_id }
    }
}

schema_tag!(ErrorSchema = "hux.error.v1");

/// The body of every reply that is not a success.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ErrorReply {
    pub schema: ErrorSchema,
    pub status: u16,
    pub code: Code,
    pub message: String,
    /// The cause, for programs: `field`, `limit`, `revision`, `head`, `position` and the like.
    pub details: Map<String, Value>,
    pub correlation_id: String,
}
