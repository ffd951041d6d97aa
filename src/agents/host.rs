//! What each host sends to a hook, and expects back.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, bail};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::operation::json::Json;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Host {
    ClaudeCode,
    Hermes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    BeforeCall,
    AfterCall,
    AfterModel,
    SessionStart,
    SessionEnd,
    SubagentEnd,
}

pub enum Answer {
    /// The host's own rules stay in force.
    NoObjection,
    Approved(String),
    Block(String),
}

impl Host {
    pub const fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Hermes => "hermes",
        }
    }

    /// The one before a call comes first.
    pub const fn events(self) -> &'static [(&'static str, Moment)] {
        use Moment::*;
        match self {
            Self::ClaudeCode => &[
                ("PreToolUse", BeforeCall),
                ("PostToolUse", AfterCall),
                ("PostToolUseFailure", AfterCall),
                ("SessionStart", SessionStart),
                ("SessionEnd", SessionEnd),
                ("SubagentStop", SubagentEnd),
            ],
            Self::Hermes => &[
                ("pre_tool_call", BeforeCall),
                ("post_tool_call", AfterCall),
                ("post_api_request", AfterModel),
                ("on_session_start", SessionStart),
                ("on_session_finalize", SessionEnd),
            ],
        }
    }

    /// What to print, if anything.
    pub fn reply(self, answer: &Answer) -> Option<Value> {
        let decision = |decision, reason| {
            let output = json!({"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason});
            Some(json!({"hookSpecificOutput": output}))
        };
        match (self, answer) {
            (Self::ClaudeCode, Answer::Approved(reason)) => decision("allow", reason),
            (Self::ClaudeCode, Answer::Block(reason)) => decision("deny", reason),
            (Self::Hermes, Answer::Block(reason)) => Some(json!({"action": "block", "message": reason})),
            _ => None,
        }
    }

    /// The reason, if that is a reply that blocks.
    pub fn blocks(self, reply: &Value) -> Option<&str> {
        let reason = reply
            .pointer(
                ["/message", "/hookSpecificOutput/permissionDecisionReason"]
                    [usize::from(self == Self::ClaudeCode)],
            )?
            .as_str()?;
        (self.reply(&Answer::Block(reason.into())).as_ref() == Some(reply)).then_some(reason)
    }
}

/// A host that cuts a text through an emoji sends half of it, which no other string can hold.
pub fn well_formed(json: &str) -> Cow<'_, str> {
    if !json.contains(r"\ud") {
        return json.into();
    }
    let escapes =
        Regex::new(r"(?-u)(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w").expect("it is valid");
    escapes.replace_all(json, |found: &Captures| {
        found.get(1).map_or("\u{fffd}", |whole| whole.as_str()).to_owned()
    })
}

pub struct Payload<'a> {
    pub moment: Moment,
    json: Json<'a>,
}

impl<'a> Payload<'a> {
    /// None for an event that is about no call and of no interest.
    pub fn parse(host: Host, text: &'a str) -> anyhow::Result<Option<Self>> {
        let mut payload =
            Self { moment: Moment::BeforeCall, json: Json::parse(text.trim_start_matches('\u{feff}'))? };
        let event = payload.text(&["hook_event_name"]).context("it has no hook_event_name")?;
        payload.moment = match host.events().iter().find(|(name, _)| *name == event) {
            Some((_, moment)) => *moment,
            None if payload.get(&["tool_name"]).is_none() => return Ok(None),
            None => bail!("{event} is not an event of --host {}", host.name()),
        };
        Ok(Some(payload))
    }

    /// The first of these that it has. Hermes keeps most under `extra`.
    pub fn get(&self, names: &[&str]) -> Option<&Json<'a>> {
        let found =
            names.iter().filter_map(|name| self.json.get(name).or_else(|| self.json.get("extra")?.get(name)));
        found.into_iter().find(|value| !matches!(value, Json::Null) && **value != Json::String("".into()))
    }

    pub fn text(&self, names: &[&str]) -> Option<&str> {
        if let Json::String(text) = self.get(names)? { Some(text) } else { None }
    }

    pub fn session(&self) -> Option<&str> {
        self.text(&["session_id", "task_id"])
    }

    pub fn tool(&self) -> anyhow::Result<&str> {
        self.text(&["tool_name"]).context("the host's input has no tool_name")
    }

    pub fn call_id(&self) -> Option<&str> {
        self.text(&["tool_use_id", "tool_call_id"])
    }

    pub fn cwd(&self) -> &Path {
        Path::new(self.text(&["cwd"]).unwrap_or("."))
    }
}
