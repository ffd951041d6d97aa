//! Takes secrets out of free text before it is stored. Only a secret's own span is replaced.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder, RegexSet, RegexSetBuilder};

use super::json::{Json, Member};

const REDACTED: &str = "[redacted]";

/// Tokens that their issuers mark with a prefix.
const TOKENS: &[&str] = &[
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"gh[pousr]_[A-Za-z0-9]{20,}",
    r"github_pat_\w{20,}",
    r"gl(?:pat|dt|rt|ptt)-[\w-]{20,}",
    r"x(?:ox[abeoprs]|app)-[A-Za-z0-9-]{10,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{10,}",
    r"(?:whsec|hf|npm|gsk|dkt|do[opr]_v1)_[A-Za-z0-9]{30,}",
    r"pypi-AgE[\w-]{30,}",
    r"AIza[\w-]{30,}",
    r"(?:ya29\.|GOCSPX-|hv[sb]\.)[\w-]{20,}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",
    r"(?:bot)?[0-9]{8,10}:AA[\w-]{30,}",
    r"eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*",
];

/// Names whose value is a secret, whatever it looks like.
const SURE_NAMES: &str = r"pass(?:word|wd|phrase)|(?:api|secret|access|private|account)[_ -]?key|(?:client|api|app)[_-]?secret|(?:access|refresh|auth|session|api)[_-]?token";

/// Names that ordinary prose and code use too.
const LIKELY_NAMES: &str = r"secret|token|credentials?";

/// Each pattern's one capturing group is the secret; `plausible` keeps ordinary words out.
struct Rule {
    pattern: Regex,
    plausible: fn(&[u8]) -> bool,
}

struct Scrubber {
    rules: Vec<Rule>,
    /// All the rules at once, so that clean text costs one pass.
    any: RegexSet,
    secret_name: Regex,
    password_name: Regex,
    scheme: Regex,
}

static SCRUBBER: LazyLock<Scrubber> = LazyLock::new(|| {
    // A token starts a word, or follows an escape in text that itself holds JSON.
    let start = r"(?:\b|\\[nrt]|_)";
    let assigned = r#"\\?["']?[ \t]*(?::=|=>|[:=])[ \t]*"#;
    let quoted = r#"\\"([^"\n]*?)\\"|"((?:[^"\\\n]|\\.)+)"|'([^'\n]+)'"#;
    let bare = r#"([^\s"'\\=&,;<>(){}\[\]$][^\s"'\\&]*)"#;
    let always: fn(&[u8]) -> bool = |_| true;
    let rules = [
        (format!("{start}({})", TOKENS.join("|")), always),
        (format!(r"{start}(sk-[\w-]{{16,}})"), looks_random),
        (
            r"(?s)(-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----.*?(?:-----END [A-Z0-9 ]*-----|\z))"
                .into(),
            always,
        ),
        (r"hooks\.slack\.com/services/([\w/]{20,})".into(), always),
        (
            r#"(?i)authorization\\?["']?[ \t]*[:=][ \t]*\\?["']?(?:bearer|basic|token)[ \t]+([\w.~+/=-]+)"#
                .into(),
            always,
        ),
        (r"(?i)\bbearer[ \t]+([\w.~+/=-]{7,}[\w=])".into(), looks_random),
        (r#"(?i)\bcookie:[ \t]*([\w.-]+=[^\r\n"']+)"#.into(), always),
        (r#"://[^\s:/"]*:([^\s/"]+)@"#.into(), always),
        (r#"\bcurl\b[^\n]*? (?:-u|--user)[ =]["']?[^\s:"']+:([^\s"'$][^\s"']*)"#.into(), always),
        (format!("(?i)(?:{SURE_NAMES}){assigned}(?:{quoted}|{bare})"), is_a_value),
        (format!("(?i)(?:{LIKELY_NAMES}){assigned}(?:{quoted}|{bare})"), looks_random),
        (format!(r"(?:SECRET|TOKEN)=(?:{quoted}|{bare})"), is_a_value),
        (format!(r"(?i)--(?:{SURE_NAMES}|{LIKELY_NAMES})[ \t]+(?:{quoted}|{bare})"), |value| {
            value[0] != b'-' && is_a_value(value)
        }),
    ];
    // Without Unicode, word boundaries keep the regex engine on its fast path.
    let compile =
        |pattern: &str| RegexBuilder::new(pattern).unicode(false).build().expect("the pattern is valid");
    let any = RegexSetBuilder::new(rules.iter().map(|(pattern, _)| pattern)).unicode(false).build();
    Scrubber {
        any: any.expect("the patterns are valid"),
        rules: rules
            .iter()
            .map(|(pattern, plausible)| Rule { pattern: compile(pattern), plausible: *plausible })
            .collect(),
        secret_name: compile(&format!("(?i)(?:{SURE_NAMES}|{LIKELY_NAMES}|authorization|cookie)$")),
        password_name: compile("(?i)pass(?:word|wd|phrase)$"),
        scheme: compile("(?i)^(?:bearer|basic|token) +"),
    }
});

/// Whether it has a run of letters and digits that no word has.
fn looks_random(value: &[u8]) -> bool {
    value.split(|byte| !byte.is_ascii_alphanumeric()).any(|run| {
        let mixed = run.iter().any(u8::is_ascii_digit) && run.iter().any(u8::is_ascii_alphabetic);
        run.len() >= 20 || run.len() >= 6 && mixed
    })
}

fn is_a_value(value: &[u8]) -> bool {
    let word = value.strip_suffix(b",").unwrap_or(value);
    !matches!(word, [] | [b'$', ..] | b"null" | b"None" | b"true" | b"false")
}

/// Compiles the patterns now, so that no request waits for that.
pub fn warm_up() {
    LazyLock::force(&SCRUBBER);
}

/// Scrubs a text, and gives how many secrets it had.
pub fn text(text: &mut Cow<str>) -> u64 {
    let Scrubber { rules, any, .. } = &*SCRUBBER;
    if !any.is_match(text.as_bytes()) {
        return 0;
    }
    let mut spans: Vec<Range<usize>> = Vec::new();
    for Rule { pattern, plausible } in any.matches(text.as_bytes()).iter().map(|index| &rules[index]) {
        let secrets = pattern
            .captures_iter(text.as_bytes())
            .filter_map(|groups| groups.iter().skip(1).flatten().next());
        let found = secrets
            .filter(|it| !it.is_empty() && it.as_bytes() != REDACTED.as_bytes() && plausible(it.as_bytes()));
        spans.extend(
            found.map(|secret| {
                text.floor_char_boundary(secret.start())..text.ceil_char_boundary(secret.end())
            }),
        );
    }
    spans.sort_unstable_by_key(|span| span.start);

    let (mut clean, mut done, mut count) = (String::with_capacity(text.len()), 0, 0);
    for span in spans {
        if count == 0 || span.start >= done {
            clean.extend([&text[done..span.start], REDACTED]);
            count += 1;
        }
        done = done.max(span.end);
    }
    *text = (clean + &text[done..]).into();
    count
}

/// Scrubs every string and key in a value, and gives how many secrets it had.
pub fn value(value: &mut Json) -> u64 {
    walk(value, false)
}

fn walk(value: &mut Json, is_secret: bool) -> u64 {
    match value {
        Json::String(string) if is_secret => whole(string),
        Json::String(string) => text(string),
        Json::Array(items) => {
            let mut follows_flag = false;
            let scrub_item = |item: &mut Json| {
                let is_flag =
                    matches!(item, Json::String(arg) if arg.starts_with("--") && names_a_secret(arg));
                walk(item, std::mem::replace(&mut follows_flag, is_flag) || is_secret)
            };
            items.iter_mut().map(scrub_item).sum()
        }
        Json::Object(members) => members_of(members, is_secret),
        Json::Null | Json::Bool(_) | Json::Number(_) => 0,
    }
}

fn members_of(members: &mut [Member], is_secret: bool) -> u64 {
    // Headers and environments often come as {"name": "API_KEY", "value": "…"}.
    let labels_a_secret = |(key, label): &Member| {
        matches!(&**key, "name" | "key") && matches!(label, Json::String(label) if names_a_secret(label))
    };
    let value_is_secret = members.iter().any(labels_a_secret);
    let (mut in_values, mut in_keys) = (0, 0);
    for (key, value) in members.iter_mut() {
        let named = names_a_secret(key);
        if named && matches!(value, Json::Number(_)) && SCRUBBER.password_name.is_match(key.as_bytes()) {
            *value = Json::String(REDACTED.into());
            in_values += 1;
        }
        in_values += walk(value, is_secret || named || value_is_secret && key == "value");
        in_keys += text(key);
    }
    if in_keys > 0 {
        keep_keys_distinct(members);
    }
    in_values + in_keys
}

fn names_a_secret(name: &str) -> bool {
    SCRUBBER.secret_name.is_match(name.as_bytes())
}

/// Replaces a value that is a secret as a whole, but for the scheme of an `Authorization` header.
fn whole(secret: &mut Cow<str>) -> u64 {
    let (scheme, rest) =
        secret.split_at(SCRUBBER.scheme.find(secret.as_bytes()).map_or(0, |scheme| scheme.end()));
    if rest.is_empty() || rest == REDACTED {
        return 0;
    }
    *secret = [scheme, REDACTED].concat().into();
    1
}

fn keep_keys_distinct(members: &mut [Member]) {
    let mut seen = HashSet::new();
    for (index, (key, _)) in members.iter_mut().enumerate() {
        while !seen.insert(key.to_string()) {
            *key = format!("{key} {index}").into();
        }
    }
}
