//! A version on its way in. If it is large, its bytes are on the disk before it takes its turn.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use docket_contracts::artifacts::*;
use docket_contracts::{Code, Error, Id};
use docket_projections::artifacts::BytesStored;

use super::rules;
use crate::families::kept::{Shelf, records};
use crate::operation::canonical::content_hash;
use crate::operation::json::Json;
use crate::operation::{Decision, Reading};
use crate::store::{Blob, MOST_IN_THE_LOG};

/// Room for the most bytes as text with many escapes.
pub const UPLOAD_LIMIT: usize = 64 << 20;
const MOST_VERSIONS: usize = 500;

pub struct Upload {
    pub title: Option<String>,
    pub kind: Option<String>,
    mime: Option<String>,
    is_text: bool,
    lineage: Option<Origin>,
    diff_from: Option<u64>,
    hash: String,
    size: u64,
    bytes: Bytes,
}

enum Bytes {
    InHand(Vec<u8>),
    Written(Result<Blob, Error>),
}

impl Upload {
    pub fn new(sent: NewVersion, mut json: Json) -> Result<Self, Error> {
        let (field, bytes) = match (json.take("content"), json.take("content_base64")) {
            (Json::String(text), Json::Null) => ("content", text.into_owned().into_bytes()),
            (Json::Null, Json::String(mut text)) => {
                // The `base64` command wraps its lines.
                if memchr::memchr(b'\n', text.as_bytes()).is_some() {
                    text = text.split_ascii_whitespace().collect();
                }
                let bytes = STANDARD_PAD_INDIFFERENT.decode(&*text);
                (
                    "content_base64",
                    bytes.map_err(|_| Code::Unprocessable.at("content_base64", "it is not base64"))?,
                )
            }
            _ => return Err(Code::Unprocessable.at("content", "give one string, here or as content_base64")),
        };
        if bytes.len() > MAX_ARTIFACT_BYTES {
            let problem = format!("it is over the limit of {MAX_ARTIFACT_BYTES} bytes");
            return Err(Code::TooLarge.at(field, problem).with("limit", MAX_ARTIFACT_BYTES));
        }
        Ok(Self {
            title: rules::label("title", sent.title.map(|title| title.0))?,
            kind: rules::label("type", sent.kind)?,
            mime: rules::label("mime", sent.mime)?,
            is_text: field == "content",
            lineage: sent.lineage,
            diff_from: sent.diff_from,
            hash: content_hash(&bytes),
            size: bytes.len() as u64,
            bytes: Bytes::InHand(bytes),
        })
    }

    pub async fn write(&mut self, reading: &Reading) {
        if let Bytes::InHand(bytes) = &mut self.bytes
            && bytes.len() > MOST_IN_THE_LOG
        {
            let (store, bytes) = (reading.services.store.clone(), std::mem::take(bytes));
            let written = tokio::task::spawn_blocking(move || Ok(store.write_blob(&bytes)?)).await;
            self.bytes = Bytes::Written(written.expect("writing does not panic"));
        }
    }

    /// Records the bytes as the next version of the artifact with that id and content key, and adds that to its list.
    pub fn record(
        self,
        (id, key): (&Id, u64),
        versions: &mut Vec<Version>,
        decision: &mut Decision,
    ) -> Result<(), Error> {
        let version = versions.len() as u64 + 1;
        if versions.len() >= MOST_VERSIONS {
            let problem = format!(
                "the artifact is at its limit of {MOST_VERSIONS} versions; go on in a new one, with a lineage"
            );
            return Err(Code::Unprocessable.because(problem).with("limit", MOST_VERSIONS));
        }
        if self.diff_from.is_some_and(|from| !(1..version).contains(&from)) {
            return Err(Code::Unprocessable.at("diff_from", "the artifact has no such version"));
        }
        if let Some(Origin { artifact_id, version }) = &self.lineage {
            match Artifact::find(decision, artifact_id) {
                Ok(origin) if rules::has_version(&origin.state.facts, *version) => {}
                Err(error) if error.code == Code::Internal => return Err(error),
                _ => {
                    return Err(Code::Unprocessable
                        .at("lineage", "it is no version of an artifact that you can read"));
                }
            }
        }
        let by_default = if self.is_text { "text/plain" } else { "application/octet-stream" };
        let mime =
            self.mime.or(versions.last().map(|it| it.content_ref.mime.clone())).unwrap_or(by_default.into());
        let stored = BytesStored { artifact_id: id.clone(), version };
        match self.bytes {
            Bytes::InHand(bytes) => decision.append(&stored, records::with_text(key, &bytes))?,
            Bytes::Written(blob) => {
                decision.transaction.append_blob(&decision.caller.author, &stored, &mut blob?)?
            }
        };
        versions.push(Version {
            version,
            content_ref: ContentRef { hash: self.hash, bytes: self.size, mime },
            diff_from: self.diff_from.or(versions.last().map(|it| it.version)),
            lineage: self.lineage,
            at: decision.transaction.at(),
        });
        Ok(())
    }
}
