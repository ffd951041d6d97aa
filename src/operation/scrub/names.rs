//! What a name says of the value under it.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::compile;
use super::cues::CUES;

/// How every name of a secret ends.
pub const ENDINGS: &str = r"(?:pass(?:word|wd|phrase)?|pwd|secret(?:_?string|_key_base)?|token|key|credential|auth(?:orization)?|cookie|sig(?:nature)?)s?";

/// What may follow that, as in `DB_PASSWORD_PROD` or `API_KEY_2`.
pub const SUFFIX: &str =
    r"(?:[_-]?[0-9]{1,2}|[_-](?:prod(?:uction)?|staging|dev|test|ci|old|new|data|confirmation))?";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Secrecy {
    /// Any value is secret, even a number.
    Password,
    /// Any text is secret.
    Sure,
    /// An `Authorization` header, whose scheme is no secret.
    Header,
    Cookie,
    /// `user:password`.
    Login,
    /// Prose and code use the name too, so a plain word is left alone.
    Likely,
    /// Only a long and random value is secret.
    Possible,
}

/// The first that matches holds.
static KINDS: LazyLock<Vec<(Regex, Option<Secrecy>)>> = LazyLock::new(|| {
    [
        (r"(?i)(?:\b|_)(?:(?:next)?page|next|cursor|continuation|eos|bos|pad|unk|stop|max|min|first|last|per)_?tokens?$", None),
(r"(?i)(?:idempotency|dedupe|cache|public|sort|partition|primary|foreign|object)[_-]?key$", None),
        (r"(?i)pass(?:word|wd|phrase)s?$", Some(Secrecy::Password)),
        (
            r"(?i)(?:api|secret|access|private|account|encryption|signing|master)[_ -]?keys?$",
            Some(Secrecy::Sure),
        ),
        (
            r"(?i)(?:client|api|app)[_-]?secret$|(?:access|refresh|auth|session|api)[_-]?token$",
            Some(Secrecy::Sure),
        ),
        (r"(?:SECRET|TOKEN|_PASS|_PWD)$", Some(Secrecy::Sure)),
        (r"(?i)authorization$", Some(Secrecy::Header)),
        (r"(?i)cookie$", Some(Secrecy::Cookie)),
        (
            r"(?i)(?:secret(?:s|_?string|_key_base)?|token|credentials?|(?:\b|_)(?:pass|pwd))$",
            Some(Secrecy::Likely),
        ),
        (r"(?i)key$|^sig$|amz-signature$|^_?auth$", Some(Secrecy::Possible)),
    ]
    .map(|(pattern, secrecy)| (compile(pattern), secrecy))
    .into()
});

pub static ANY: LazyLock<Regex> = LazyLock::new(|| compile(&format!("(?i)({ENDINGS}){SUFFIX}$")));

pub fn cue() -> String {
    format!("(?i:{ENDINGS}{SUFFIX}(?:[^a-z]|$))")
}

impl Secrecy {
    pub fn of(name: &[u8]) -> Option<Self> {
        if !CUES.any_in(name) {
            return None;
        }
        let name = &name[..ANY.captures(name)?.get(1)?.end()];
        KINDS.iter().find(|(pattern, _)| pattern.is_match(name))?.1
    }
}
