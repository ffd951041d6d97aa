//! The lines of an export that are not records.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::record::SALT_LEN;

pub const FORMAT_VERSION: u32 = 1;

/// How each line that is not a record begins.
pub const MARKER: &[u8] = br#"{"docket":"#;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "docket", rename_all = "snake_case")]
pub enum Line {
    Header {
        format_version: u32,
        origin: String,
        content: bool,
        filters: Map<String, Value>,
    },
    Content {
        position: u64,
        salt: String,
        content: String,
    },
    Checkpoint {
        note: String,
    },
    /// Stands in place of the checkpoint when the server could not finish.
    Error {
        /// Of the damaged record, if that was the cause.
        position: Option<u64>,
        message: String,
    },
}

impl Line {
    pub fn header(origin: &str, content: bool) -> Self {
        Self::Header {
            format_version: FORMAT_VERSION,
            origin: origin.to_owned(),
            content,
            filters: Map::new(),
        }
    }

    pub fn content(position: u64, salt: &[u8; SALT_LEN], content: &[u8]) -> Self {
        Self::Content {
            position,
            salt: BASE64_STANDARD.encode(salt),
            content: BASE64_STANDARD.encode(content),
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(&mut *out, self).expect("a line has only string keys");
        out.push(b'\n');
    }
}
