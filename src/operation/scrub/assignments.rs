//! Secrets that text gives under a name: in settings, code, headers, URLs and command lines.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::names::{ENDINGS, SUFFIX, Secrecy};
use super::{compile, looks_random};

/// How much of a name is looked at, back from its end.
const NAME_BYTES: usize = 40;
/// How much of a line is looked at for a string that is open.
const LINE_BYTES: usize = 200;

/// The end of a name, and what parts it from its value.
pub static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    let quote = r#"(?:\\?["'])?"#;
    let in_a_pair = format!(r"{quote}(?:,\s*|\s+){quote}value{quote}[ \t]*:");
    compile(&format!(
        r"(?i)({ENDINGS}{SUFFIX})(?:({in_a_pair}|{quote}\]?(?:\*\*)?[ \t]*(?::=|=>|[:=]))|(>)|[ \t]+(?:is[ \t]+)?)"
    ))
});

/// What can stand ahead of a value: bold marks, a type and its `=`, and a string's prefix.
static LEAD_IN: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"^(?:\*\*)?[ \t]*(?:(?:&?[\w\[\]<>.]{1,30} = ?|[bruf])(\\?["']))?"#));

static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r#"^(?:\\"([^"\n]*?)\\"|"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|`([^`\n]*)`|[|>]-?\r?\n[ \t]+([^\r\n]+))"#,
    )
});

/// Punctuation ends a bare value only where the next item or the line's end follows, since passwords have it too.
static BARE_END: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"[,;)\]}]*(?:\s|$)|["'`\\]|</|[,;&][\w. -]{1,30}=|&&"#));

/// Code, a variable, a type or a word of a sentence.
static NO_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let words = "null|nil|none|undefined|true|false|str|string|bytes|int|bool|any|no|not|the|a|an|is|to|must|please|\
        await|new|too|secretstr|required|missing|invalid|incorrect|expired|wrong|flag|option|and|or|for";
    compile(&format!(
        r"(?i)^(?:--|[=:{{\[&]|\*+$|\$[a-z_{{(]|[a-z_][\w.:]*[(\[](?:[\w.&]*$|.*[)\]])|(?:{words})[.:]?$|[a-z_]+[._]{ENDINGS}$|(?:self|this|req|request|env|process|os|config|settings|args)\.)"
    ))
});

static COOKIES: LazyLock<Regex> = LazyLock::new(|| compile(r#"^[^\s;"']*(?:; ?[\w.-]+=[^\s;"']*)*"#));

static SCHEME: LazyLock<Regex> = LazyLock::new(|| compile(r"(?i)^(?:bearer|basic|token|apikey|digest) +"));

pub fn secrets(text: &[u8]) -> Vec<Range<usize>> {
    let (mut secrets, mut from) = (Vec::new(), 0);
    while let Some(groups) = NAMED.captures_at(text, from) {
        from = groups.get_match().end();
        let name = name_before(text, groups.get(1).map_or(from, |name| name.end()));
        let is_element = groups.get(3).is_some() && text[..name.start].ends_with(b"<");
        let (name_start, name, is_assigned) =
            (name.start, &text[name.clone()], is_element || groups.get(2).is_some());
        let secrecy = match Secrecy::of(name) {
            Some(secrecy) if is_assigned || name.starts_with(b"--") => secrecy,
            // A name and a word after it may be just a sentence, unless it is SQL's.
            Some(Secrecy::Password) if name == b"PASSWORD" && text[from..].starts_with(b"'") => {
                Secrecy::Password
            }
            Some(Secrecy::Password) => Secrecy::Likely,
            Some(Secrecy::Sure) => Secrecy::Possible,
            _ => continue,
        };
        let (value, is_quoted) = value_at(text, from, secrecy);
        if is_quoted && closes_a_string(text, name_start, value.start) {
            continue;
        }
        let written = &text[value.clone()];
        let is_plausible = is_quoted || written != name && could_be_secret(written, secrecy);
        let start = secret_from(written, secrecy).filter(|_| is_plausible);
        secrets.extend(start.map(|start| value.start + start..value.end));
        // A quoted value that is no secret may hold one. A bare one is not looked at again, which keeps this linear.
        if start.is_some() || !is_quoted && written.len() > NAME_BYTES {
            from = value.end;
        }
    }
    secrets
}

/// Whether the quote before a value only ends a string that the name is in, as in `print("Password: ")`.
/// Taking it for an opening one would hide the code that follows, from a human who is to approve it too.
fn closes_a_string(text: &[u8], name_start: usize, value_start: usize) -> bool {
    let quote = text[value_start - 1];
    let line = text[value_start.saturating_sub(LINE_BYTES)..value_start - 1]
        .rsplit(|byte| *byte == b'\n')
        .next()
        .unwrap_or_default();
    let is_escaped = |at: usize| at > 0 && line[at - 1] == b'\\';
    // An apostrophe inside a word opens nothing.
    let in_a_word = |at: usize| {
        at > 0 && line[at - 1].is_ascii_alphabetic() && line.get(at + 1).is_some_and(u8::is_ascii_alphabetic)
    };
    let quotes = (0..line.len())
        .filter(|at| line[*at] == quote && is_escaped(*at) == is_escaped(line.len()) && !in_a_word(*at));
    b"\"'`".contains(&quote) && !text[name_start..value_start - 1].contains(&quote) && quotes.count() % 2 == 1
}

/// Without quotes, it could as well be code, a count or a word.
fn could_be_secret(bare: &[u8], secrecy: Secrecy) -> bool {
    let is_count = bare.len() < 8 && bare.iter().all(u8::is_ascii_digit);
    let is_generic_type =
        ["Option<", "Vec<", "Box<", "Secret<"].iter().any(|it| bare.starts_with(it.as_bytes()));
    !NO_VALUE.is_match(bare)
        && !is_generic_type
        && match secrecy {
            Secrecy::Password => true,
            Secrecy::Likely => looks_random(bare),
            _ => !is_count,
        }
}

/// Where the secret starts in a whole value, if it is one.
pub fn secret_from(value: &[u8], secrecy: Secrecy) -> Option<usize> {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| compile(r"^(?:|\$[A-Z_]+[0-9]?|\$\{\w+\}|\$\([^)]*\)|<[^>]*>|\$?\{\{.*\}\})$"));
    let start = match secrecy {
        _ if PLACEHOLDER.is_match(value) => None,
        Secrecy::Password | Secrecy::Sure => Some(0),
        Secrecy::Header => SCHEME.find(value).map(|scheme| scheme.end()).or(looks_random(value).then_some(0)),
        Secrecy::Cookie => (value.contains(&b'=') || looks_random(value)).then_some(0),
        Secrecy::Login => value.iter().position(|byte| *byte == b':').map(|colon| colon + 1),
        Secrecy::Likely => {
            (value[0] != b'/' && (value.len() >= 6 || value.iter().any(u8::is_ascii_digit))).then_some(0)
        }
        Secrecy::Possible => (value.len() >= 16 && looks_random(value) && !is_an_id(value)).then_some(0),
    };
    start.filter(|start| !PLACEHOLDER.is_match(&value[*start..]))
}

/// A Git SHA, a UUID or a path.
fn is_an_id(value: &[u8]) -> bool {
    let is_sha = matches!(value.len(), 40 | 64) && value.iter().all(u8::is_ascii_hexdigit);
    is_sha
        || uuid::Uuid::try_parse_ascii(value).is_ok() && value.len() == 36
        || value.contains(&b'/') && value.contains(&b'.')
        || value.contains(&b' ')
}

fn name_before(text: &[u8], end: usize) -> Range<usize> {
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let start = end - text[..end].iter().rev().take(NAME_BYTES).take_while(in_name).count();
    // "API key" is one name.
    let two_words =
        start.checked_sub(4).filter(|earlier| text[*earlier..start].eq_ignore_ascii_case(b"api "));
    two_words.unwrap_or(start)..end
}

/// The value that starts at or soon after `from`, and whether it is quoted.
fn value_at(text: &[u8], from: usize, secrecy: Secrecy) -> (Range<usize>, bool) {
    let lead_in = LEAD_IN.captures(&text[from..]).expect("it may be empty");
    let start = from + lead_in.get(1).map_or(lead_in.get_match().end(), |quote| quote.start());
    let rest = &text[start..];
    if let Some(inside) = QUOTED.captures(rest).and_then(|groups| groups.iter().skip(1).flatten().next()) {
        return (start + inside.start()..start + inside.end(), true);
    }
    let skipped = SCHEME.find(rest).filter(|_| secrecy == Secrecy::Header).map_or(0, |scheme| scheme.end());
    let len = match secrecy {
        Secrecy::Cookie => COOKIES.find(rest).map(|cookies| cookies.end()),
        _ => BARE_END.find_at(rest, skipped).map(|end| end.start()),
    };
    (start..start + len.unwrap_or(rest.len()), false)
}
