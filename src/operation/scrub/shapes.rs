//! Secrets that are known by their own shape, or by that of the command or URL around them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{compile, looks_random};

/// Tokens that their issuers mark with a prefix. Each ends at its first character that does not
/// fit: one that could fail late needs a pattern of its own, or the search becomes quadratic.
const TOKENS: &[&str] = &[
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"gh[pousr]_[A-Za-z0-9]{20,}",
    r"github_pat_\w{20,}",
    r"gl(?:pat|dt|rt|ptt)-[\w-]{20,}",
    r"x(?:ox[abeoprs]|app)-[A-Za-z0-9-]{10,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{10,}",
    r"(?:whsec|hf|npm|gsk|dkt|do[opr]_v1)_[A-Za-z0-9]{30,}",
    r"xai-[A-Za-z0-9]{30,}",
    r"AGE-SECRET-KEY-1[A-Z0-9]{30,}",
    r"pypi-AgE[\w-]{30,}",
    r"AIza[\w-]{30,}",
    r"(?:ya29\.|GOCSPX-|hv[sb]\.)[\w-]{20,}",
];

/// Some part of what each of the other shapes matches. It opens with fixed text, and is soon known to match or not.
const CUES: &[&str] = &[
    r":AA[\w-]{30}",
    r"eyJ[\w-]{8}",
    r"SG\.[\w-]{16}",
    r"sk-[\w-]{16}",
    r"hooks\.slack",
    "PRIVATE KEY",
    r"(?i:bearer)[ \t]",
    r#"://(?:[^\s:/"\[]*:|[\w-]{20})"#,
    r"curl\b",
    "mysql|mariadb|sshpass|(?:docker|podman) login",
];

pub fn cues() -> String {
    [TOKENS, CUES].concat().join("|")
}

/// A token starts a word, or follows an escape or a terminal's colour code.
const START: &str = r"(?:\b|_|\\[nrt]|%[0-9A-Fa-f]{2}|\[[0-9;]{0,12}m)";

/// The rest of a command, over continued lines.
const ARGUMENTS: &str = r"(?:[^\n|;&]|&\w|\\\r?\n)*?";

pub struct Shape {
    /// The first group that takes part is the secret.
    pub pattern: Regex,
    /// Keeps ordinary text out.
    plausible: fn(&[u8]) -> bool,
}

impl Shape {
    pub fn secrets(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let found =
            self.pattern.captures_iter(text).filter_map(|groups| groups.iter().skip(1).flatten().next());
        found.filter(|secret| (self.plausible)(secret.as_bytes())).map(|secret| secret.range())
    }
}

pub static SHAPES: LazyLock<Vec<Shape>> = LazyLock::new(|| {
    let always: fn(&[u8]) -> bool = |_| true;
    let begin = "-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----";
    let word = r#"["']?([^\s"'$-][^\s"']*)"#;
    let shapes = [
        (format!(r"{START}({}|(?:bot)?[0-9]{{8,10}}:AA[\w-]{{30,}})", TOKENS.join("|")), always),
        (format!(r"{START}(eyJ[\w-]{{8,}}\.[\w-]{{2,}}\.[\w-]*)"), always),
        (format!(r"{START}(SG\.[\w-]{{16,}}\.[\w-]{{16,}})"), always),
        (format!(r"{START}(sk-[\w-]{{16,}})"), looks_random),
        (format!("({begin}(?:[^-]|-[^-])*-----END [A-Z0-9 ]*-----)"), is_not_code),
        // A key that was cut short.
        (format!(r"({begin}(?:(?:\s|\\[nr])+[A-Za-z0-9+/=]{{16,}})+)"), always),
        (r"hooks\.slack\.com/services/([\w/]{20,})".into(), always),
        (r"(?i)\bbearer[ \t]+([\w.~+/=-]{7,}[\w=])".into(), looks_random),
        (r#"://[^\s:/"\[]*:(?:([^\s/"]+)@|([^\s"@]+)@)"#.into(), is_not_a_port),
        (r"://([A-Za-z0-9_-]{20,}):?@".into(), looks_random),
        (
            format!(
                r#"\bcurl\b{ARGUMENTS}\s(?:-[sSfLkv]*u ?|--user[ =])["']?(?:[^\s:"']*:([^\s"'$][^\s"']*)|([^\s:"'$]+):)"#
            ),
            always,
        ),
        (format!(r"(?m:^|[;&|($] ?|sudo )(?:mysql|mariadb)\w*{ARGUMENTS}\s-p{word}"), always),
        (format!(r"\b(?:sshpass|(?:docker|podman) login{ARGUMENTS})\s-p ?{word}"), always),
    ];
    shapes.into_iter().map(|(pattern, plausible)| Shape { pattern: compile(&pattern), plausible }).collect()
});

/// Code that handles keys names both of their edges too.
fn is_not_code(key: &[u8]) -> bool {
    !key.iter().any(|byte| b"({".contains(byte))
        || key.split(|byte| !byte.is_ascii_alphanumeric()).any(|run| run.len() >= 32)
}

fn is_not_a_port(password: &[u8]) -> bool {
    let digits = password.iter().take_while(|byte| byte.is_ascii_digit()).count();
    password[0] != b'$' && (digits == 0 || !matches!(password.get(digits), Some(b'/' | b'?' | b'#')))
}
