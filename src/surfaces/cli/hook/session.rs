//! The conversation and run that a host's event belongs to, and what is recorded of it.

use anyhow::Context;
use docket_contracts::Id;
use docket_contracts::activity::PostedKind;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::PATIENCE;
use crate::agents::host::{Moment, Payload};
use crate::families::activity::AppendEvent;
use crate::families::autonomy::ReportUsage;
use crate::operation::canonical::content_hash;
use crate::operation::json::Json;
use crate::operation::{new_correlation_id, scrub};
use crate::surfaces::cli::client::Client;
use crate::surfaces::cli::{output, variable};

/// An event keeps this much of a call's arguments or of its output.
pub const MOST_RECORDED_BYTES: usize = 16 << 10;

pub struct Session<'a> {
    pub payload: &'a Payload<'a>,
    pub client: Client,
    pub conversation: Id,
    pub run: Id,
    /// For a subagent.
    pub parent: Option<Id>,
}

/// The host's own id if it can be one of ours, or else its hash.
pub fn id_of(text: &str) -> Id {
    text.parse().unwrap_or_else(|_| content_hash(text.as_bytes()).parse().expect("a hash is an id"))
}

/// JSON as it was sent, digit for digit.
pub fn raw(json: &Json) -> Box<RawValue> {
    serde_json::from_slice(&json.to_bytes()).expect("it is JSON")
}

/// The start of a text. A secret that the cut would leave unrecognisable is scrubbed first.
pub fn excerpt(text: &str, most_bytes: usize) -> String {
    if text.len() <= most_bytes {
        return text.into();
    }
    output::shortened(&scrub::cleaned(&output::shortened(text, most_bytes + MOST_RECORDED_BYTES)), most_bytes)
}

impl<'a> Session<'a> {
    pub fn of(payload: &'a Payload<'a>, mut client: Client) -> anyhow::Result<Self> {
        let named = |name: &str| match variable(name) {
            Some(id) => id.parse().map_err(|rule| anyhow::anyhow!("{name} {rule}")),
            None => payload
                .session()
                .map(id_of)
                .with_context(|| format!("the host's input has no session_id, and {name} is not set")),
        };
        let (conversation, top) = (named("DOCKET_CONVERSATION_ID")?, named("DOCKET_RUN_ID")?);
        let (run, parent) = match payload.text(&["agent_id"]) {
            Some(agent) => (id_of(&format!("{top}:{agent}")), Some(top)),
            None => (top, None),
        };
        client.headers.insert("X-Correlation-Id", new_correlation_id().try_into()?);
        client.patience = PATIENCE * 3 / 4;
        Ok(Self { payload, client, conversation, run, parent })
    }

    pub async fn record(
        &self,
        kind: PostedKind,
        summary: &str,
        detail: impl Serialize,
    ) -> anyhow::Result<()> {
        #[derive(Serialize)]
        struct Event<'a, Detail> {
            kind: PostedKind,
            summary: &'a str,
            run_id: &'a Id,
            detail: Detail,
        }
        let event = Event { kind, summary, run_id: &self.run, detail };
        self.client.post::<AppendEvent, IgnoredAny>(&[&self.conversation], event).await.map(drop)
    }

    /// For any event but the one before a call.
    pub async fn take_note(&self) -> anyhow::Result<()> {
        let value =
            |names| self.payload.get(names).and_then(|json| json.typed::<Value>().ok()).unwrap_or_default();
        // Under `docket run`, the supervisor says when the run starts and ends.
        let is_the_run = variable("DOCKET_RUN_ID").is_none();
        match self.payload.moment {
            Moment::AfterCall => {
                let (tool, error) = (self.payload.tool()?, self.payload.get(&["error", "error_message"]));
                let output =
                    self.payload.get(&["tool_response", "result"]).or(error).map(|output| match output {
                        Json::String(text) => json!(excerpt(text, MOST_RECORDED_BYTES)),
                        json if json.to_bytes().len() <= MOST_RECORDED_BYTES => json!(raw(json)),
                        json => json!(excerpt(raw(json).get(), MOST_RECORDED_BYTES)),
                    });
                let ok =
                    error.is_none() && self.payload.text(&["status"]).is_none_or(|status| status == "ok");
                let detail = json!({
                    "tool": tool, "tool_call_id": self.payload.call_id(), "ok": ok, "duration_ms": value(&["duration_ms"]), "output": output,
                });
                self.record(
                    PostedKind::ToolResult,
                    &format!("{tool} {}", if ok { "finished" } else { "failed" }),
                    detail,
                )
                .await
            }
            Moment::AfterModel => {
                let Some(tokens) = value(&["usage"])["total_tokens"].as_u64() else { return Ok(()) };
                let usage = json!({"conversation_id": self.conversation, "tokens": tokens});
                self.client.post::<ReportUsage, IgnoredAny>(&[&self.run], usage).await.map(drop)
            }
            Moment::SessionStart if is_the_run => {
                self.record(
                    PostedKind::RunStarted,
                    "The session started",
                    json!({"model": value(&["model"])}),
                )
                .await
            }
            Moment::SessionEnd if is_the_run => {
                self.record(PostedKind::RunCompleted, "The session ended", json!({})).await
            }
            Moment::SubagentEnd if self.parent.is_some() => {
                self.record(PostedKind::RunCompleted, "A subagent ended", json!({})).await
            }
            _ => Ok(()),
        }
    }
}
