//! Takes secrets out of free text before it is stored. Only a secret's own span is replaced.
//!
//! A secret is known by its own shape, or by the name that it is given under.

mod assignments;
mod cues;
mod names;
mod shapes;

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder, RegexSet, RegexSetBuilder};

use super::json::{Json, Member};
use cues::CUES;
use names::Secrecy;

const REDACTED: &str = "[redacted]";

/// Every shape and then any assignment, at once.
static SUSPECT: LazyLock<RegexSet> = LazyLock::new(|| {
    let patterns = shapes::SHAPES.iter().map(|shape| &shape.pattern).chain([&*assignments::NAMED]);
    RegexSetBuilder::new(patterns.map(Regex::as_str)).unicode(false).build().expect("the patterns are valid")
});

/// Without Unicode, word boundaries keep the regex engine on its fast path.
fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("the pattern is valid")
}

/// Whether it has a run of letters and digits that no word has.
fn looks_random(value: &[u8]) -> bool {
    value.split(|byte| !byte.is_ascii_alphanumeric()).any(|run| {
        let mixed = run.iter().any(u8::is_ascii_digit) && run.iter().any(u8::is_ascii_alphabetic);
        run.len() >= 20 || run.len() >= 6 && mixed
    })
}

/// Compiles the patterns now, so that no request waits for that.
pub fn warm_up() {
    LazyLock::force(&CUES);
    LazyLock::force(&SUSPECT);
}

/// Scrubs a text, and gives how many secrets it had.
pub fn text(text: &mut Cow<str>) -> u64 {
    let bytes = text.as_bytes();
    if !CUES.any_in(bytes) || !SUSPECT.is_match(bytes) {
        return 0;
    }
    let mut spans = Vec::new();
    for suspect in SUSPECT.matches(bytes) {
        match shapes::SHAPES.get(suspect) {
            Some(shape) => spans.extend(shape.secrets(bytes)),
            None => spans.extend(assignments::secrets(bytes)),
        }
    }
    spans.retain(|span| !span.is_empty() && !bytes[span.start..].starts_with(REDACTED.as_bytes()));
    spans.sort_unstable_by_key(|span| span.start);

    let (mut clean, mut done, mut count) = (String::new(), 0, 0);
    for span in spans {
        let start = text.floor_char_boundary(span.start);
        if count == 0 || start >= done {
            clean.extend([&text[done..start], REDACTED]);
            count += 1;
        }
        done = done.max(text.ceil_char_boundary(span.end));
    }
    if count > 0 {
        *text = (clean + &text[done..]).into();
    }
    count
}

pub fn names_a_secret(name: &str) -> bool {
    Secrecy::of(name.as_bytes()).is_some()
}

/// A scrubbed copy.
pub fn cleaned(written: &str) -> String {
    let mut written = written.into();
    text(&mut written);
    written.into()
}

/// Scrubs every string and key in a value, and gives how many secrets it had.
pub fn value(value: &mut Json) -> u64 {
    walk(value, None)
}

/// `secrecy` is that of the name that the value is under.
fn walk(value: &mut Json, secrecy: Option<Secrecy>) -> u64 {
    match value {
        Json::String(string) => {
            match secrecy.and_then(|secrecy| assignments::secret_from(string.as_bytes(), secrecy)) {
                Some(start) if string[start..] == *REDACTED => 0,
                Some(start) => {
                    *string = [&string[..start], REDACTED].concat().into();
                    1
                }
                None => text(string),
            }
        }
        Json::Number(_) if secrecy == Some(Secrecy::Password) => {
            *value = Json::String(REDACTED.into());
            1
        }
        Json::Array(items) => items_of(items, secrecy),
        Json::Object(members) => members_of(members, secrecy),
        Json::Null | Json::Bool(_) | Json::Number(_) => 0,
    }
}

/// In a command line or a `[name, value]` pair, an item is named by the one before it.
fn items_of(items: &mut [Json], secrecy: Option<Secrecy>) -> u64 {
    let is_curl = matches!(items.first(), Some(Json::String(program)) if program.ends_with("curl"));
    let (is_pair, mut named) = (items.len() == 2, None);
    let scrub_item = |item: &mut Json| {
        let names_next = match item {
            Json::String(flag) if is_curl && matches!(&**flag, "-u" | "--user") => Some(Secrecy::Login),
            Json::String(flag) if flag.starts_with("--") => Secrecy::of(flag.as_bytes()),
            Json::String(name) if is_pair => Secrecy::of(name.as_bytes()).map(|_| Secrecy::Likely),
            _ => None,
        };
        walk(item, secrecy.or(std::mem::replace(&mut named, names_next)))
    };
    items.iter_mut().map(scrub_item).sum()
}

fn members_of(members: &mut [Member], secrecy: Option<Secrecy>) -> u64 {
    // Headers and environments often come as {"name": "API_KEY", "value": "…"}.
    let label = members.iter().find_map(|(key, label)| match label {
        Json::String(label) if ["name", "key"].iter().any(|it| key.eq_ignore_ascii_case(it)) => {
            Secrecy::of(label.as_bytes())
        }
        _ => None,
    });
    let (mut in_values, mut in_keys) = (0, 0);
    for (key, value) in members.iter_mut() {
        // These describe a secret, as in a schema, and are not one.
        let inherited = secrecy.filter(|_| {
            !matches!(&**key, "type" | "format" | "title" | "description" | "name")
                && !matches!(value, Json::Number(_))
        });
        let labelled = label.filter(|_| key.eq_ignore_ascii_case("value"));
        in_values += walk(value, Secrecy::of(key.as_bytes()).or(labelled).or(inherited));
        in_keys += text(key);
    }
    if in_keys > 0 {
        keep_keys_distinct(members);
    }
    in_values + in_keys
}

fn keep_keys_distinct(members: &mut [Member]) {
    let mut seen = HashSet::new();
    for (index, (key, _)) in members.iter_mut().enumerate() {
        while !seen.insert(key.to_string()) {
            *key = format!("{key} {index}").into();
        }
    }
}
