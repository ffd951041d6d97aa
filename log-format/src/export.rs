//! The lines of an export that are not records.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::Hash;
use crate::record::SALT_LEN;

pub const FORMAT_VERSION: u32 = 1;

/// How each line that is not a record begins.
pub const MARKER: &[u8] = br#"{"docket":"#;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "docket", rename_all = "snake_case")]
pub enum Line {
    Header(Header),
    Content {
        position: u64,
        salt: String,
        content: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        fingerprint_key: Option<String>,
    },
    /// Stands for the records that a filter leaves out, from the line before it up to position `through`.
    Proof {
        through: u64,
        hashes: Vec<Hash>,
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

/// Nobody signs it. A verifier holds the records to what it claims.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub format_version: u32,
    pub origin: String,
    /// Whether content lines follow.
    pub content: bool,
    pub filters: Filters,
    /// What a restore needs to know of the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<StoreFacts>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoreFacts {
    /// The size of the log when the export began.
    pub size: u64,
    pub epoch: u64,
    pub min_reader_contract_version: String,
    /// No evidence of anything: whoever could forge the export could change this too.
    pub log_key: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filters {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant_slot: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<String>,
    /// This and `until` are inclusive, and written as a record's `at` is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// A position. It goes with no other filter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<u64>,
}

impl Filters {
    /// Whether every record from some position on passes, and so every erasure of one that does.
    pub fn pass_a_tail(&self) -> bool {
        *self == Self { after: self.after, ..Self::default() }
    }

    /// Whether the numbers of the records that pass run on without a gap, which shows that none is left out.
    pub fn pass_a_range(&self) -> bool {
        self.tenant_slot.is_none() && self.correlation_id.is_none()
    }
}

impl Line {
    pub fn content(
        position: u64,
        salt: &[u8; SALT_LEN],
        content: &[u8],
        fingerprint_key: Option<&[u8]>,
    ) -> Self {
        Self::Content {
            position,
            salt: BASE64_STANDARD.encode(salt),
            content: BASE64_STANDARD.encode(content),
            fingerprint_key: fingerprint_key.map(|key| BASE64_STANDARD.encode(key)),
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(&mut *out, self).expect("a line has only string keys");
        out.push(b'\n');
    }
}
