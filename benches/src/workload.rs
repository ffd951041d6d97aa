//! Varied events of about 400 bytes, over 1,000 conversations.

use std::borrow::Cow;
use std::sync::LazyLock;

use rand::prelude::*;
use serde_json::json;

const CONVERSATIONS: u32 = 1000;
pub const OWNERS: u32 = 50;
const BODIES: usize = 4096;

const WORDS: &str = "the a of to in for with build test deploy check retry queue payment order module error \
    warning passed failed request reply schema index branch commit review user customer invoice report \
    latency cache config update naïve résumé 設定 src/main.rs Cargo.toml task-1234 v2.14.0 200 OK";

static EVENTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut random = StdRng::seed_from_u64(1);
    let words: Vec<&str> = WORDS.split_whitespace().collect();
    let event = |_| {
        let (id, turn, kind) = (
            format!("{:016x}", random.random::<u64>()),
            random.random_range(1..200),
            random.random_range(0..3),
        );
        let mut text = |count| {
            (0..count).filter_map(|_| words.choose(&mut random).copied()).collect::<Vec<_>>().join(" ")
        };
        let (kind, detail) = match kind {
            0 => ("message.assistant", json!({"message_id": id, "text": text(34)})),
            1 => (
                "tool.call",
                json!({"tool": "shell", "tool_call_id": id, "arguments": {"command": text(22), "cwd": text(3), "timeout": 30}}),
            ),
            _ => (
                "tool.result",
                json!({"tool": "shell", "tool_call_id": id, "ok": true, "duration_ms": turn * 7, "output": text(27)}),
            ),
        };
        json!({"kind": kind, "summary": text(9), "turn": turn, "run_id": format!("run-{}", &id[..8]), "detail": detail}).to_string()
    };
    (0..BODIES).map(event).collect()
});

pub struct Command {
    pub subject: String,
    pub conversation: String,
    /// Random, as a UUIDv4 is, which is the hardest kind to index.
    pub idempotency_key: String,
    pub event: Cow<'static, str>,
}

impl Command {
    pub fn random() -> Self {
        let conversation = rand::random_range(0..CONVERSATIONS);
        Self {
            subject: subject(conversation % OWNERS),
            conversation: format!("conv-{conversation}"),
            idempotency_key: random_key(),
            event: event().into(),
        }
    }
}

/// Inputs that differ from the usual one in one way each.
pub const OTHER_INPUTS: [(&str, Input); 5] = [
    ("one hot conversation", || Command {
        subject: subject(0),
        conversation: "hot".into(),
        ..Command::random()
    }),
    ("100,000 cold ones", || {
        let number = rand::random_range(0..100_000);
        Command {
            subject: subject(number % OWNERS),
            conversation: format!("conv-{number}"),
            ..Command::random()
        }
    }),
    ("events of 100 bytes", || saying(&words(10))),
    ("events of 100 KB", || {
        static LARGE: LazyLock<Vec<String>> =
            LazyLock::new(|| (0..32).map(|_| saying(&words(14_000)).event.into()).collect());
        Command { event: LARGE[rand::random_range(0..LARGE.len())].as_str().into(), ..Command::random() }
    }),
    ("text that is not ASCII", || {
        saying(&(0..120).map(|_| rand::random_range('ぁ'..'ん')).chain("😀é".chars()).collect::<String>())
    }),
];

pub type Input = fn() -> Command;

/// The text needs no escaping.
fn saying(text: &str) -> Command {
    Command { event: format!(r#"{{"kind":"message.user","summary":"{text}"}}"#).into(), ..Command::random() }
}

pub fn random_key() -> String {
    format!("{:032x}", rand::random::<u128>())
}

pub fn words(count: usize) -> String {
    static ALL: LazyLock<Vec<&str>> = LazyLock::new(|| WORDS.split_whitespace().collect());
    (0..count).map(|_| ALL[rand::random_range(0..ALL.len())]).collect::<Vec<_>>().join(" ")
}

pub fn event() -> &'static str {
    &EVENTS[rand::random_range(0..BODIES)]
}

pub fn subject(owner: u32) -> String {
    format!("usr_{owner:032x}")
}

/// Every conversation, with its owner.
pub fn conversations() -> impl Iterator<Item = (String, String)> + Clone {
    (0..CONVERSATIONS).map(|conversation| (subject(conversation % OWNERS), format!("conv-{conversation}")))
}
