//! JSON as it was sent. `serde_json::Value` would round large numbers and drop a repeated key.

use std::borrow::Cow;

use docket_contracts::{Code, Error};
use docket_log_format::Hash;
use docket_log_format::record::write_string;
use jiter::JiterErrorType::JsonError;
use jiter::JsonErrorType::{LoneLeadingSurrogateInHexEscape, UnexpectedEndOfHexEscape};
use jiter::{Jiter, JiterError, Peek};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

const MAX_DEPTH: usize = 64;
/// A value takes some 30 times its two bytes in memory. Only an artifact's body has room for more than this.
const MAX_VALUES: usize = 2 << 20;

const HASHED_AT_ONCE: usize = 4 << 10;
/// Most objects have no more members than this.
const FEW: usize = 12;

pub type Member<'a> = (Cow<'a, str>, Json<'a>);

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Json<'a> {
    #[default]
    Null,
    Bool(bool),
    /// Its text, digit for digit.
    Number(Cow<'a, str>),
    String(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Vec<Member<'a>>),
}

impl<'a> Json<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        let mut parser =
            Parser { text, jiter: Jiter::new(text.as_bytes()), values: 0, members: Vec::with_capacity(FEW) };
        parser.document().map_err(|flaw| match flaw {
            Flaw::Syntax(JiterError { error_type: JsonError(UnexpectedEndOfHexEscape | LoneLeadingSurrogateInHexEscape), index }) => {
                let at = parser.jiter.error_position(index);
                Code::Invalid.because(format!("the body has half of a surrogate pair at {at}, as text that was cut through an emoji does"))
            }
            Flaw::Syntax(error) => {
                Code::Invalid.because(format!("the body is not JSON: {}", error.description(&parser.jiter)))
            }
            Flaw::TooDeep => Code::Invalid
                .because(format!("the body is nested deeper than the limit of {MAX_DEPTH}"))
                .with("limit", MAX_DEPTH),
            Flaw::TooMany => Code::TooLarge.because(format!("the body has more than the limit of {MAX_VALUES} values")).with("limit", MAX_VALUES),
            Flaw::Repeated(key) => Code::Invalid.at(&key, "the key is given twice in one object"),
        })
    }

    pub fn object<const N: usize>(members: [(&'a str, Json<'a>); N]) -> Self {
        Self::Object(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    /// An object of those members that have a value.
    pub fn object_of_present<const N: usize>(members: [(&'a str, Option<Json<'a>>); N]) -> Self {
        Self::Object(members.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect())
    }

    pub fn get(&self, key: &str) -> Option<&Json<'a>> {
        let Self::Object(members) = self else { return None };
        members.iter().find(|(its, _)| its == key).map(|(_, value)| value)
    }

    /// Takes a member's value out; null if there is none.
    pub fn take(&mut self, key: &str) -> Json<'a> {
        let Self::Object(members) = self else { return Self::Null };
        members
            .iter_mut()
            .find(|(its, _)| its == key)
            .map(|(_, value)| std::mem::take(value))
            .unwrap_or_default()
    }

    pub fn into_owned(self) -> Json<'static> {
        match self {
            Self::Null => Json::Null,
            Self::Bool(value) => Json::Bool(value),
            Self::Number(text) => Json::Number(text.into_owned().into()),
            Self::String(text) => Json::String(text.into_owned().into()),
            Self::Array(items) => Json::Array(items.into_iter().map(Self::into_owned).collect()),
            Self::Object(members) => Json::Object(
                members
                    .into_iter()
                    .map(|(key, value)| (key.into_owned().into(), value.into_owned()))
                    .collect(),
            ),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(512);
        self.write(&mut bytes);
        bytes
    }

    pub fn typed<T: DeserializeOwned>(&self) -> Result<T, Error> {
        super::typed::body(self)
    }

    /// Appends it as one line.
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.extend_from_slice(b"null"),
            Self::Bool(value) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
            Self::Number(text) => out.extend_from_slice(text.as_bytes()),
            Self::String(text) => write_string(text, out),
            Self::Array(items) => write_each(*b"[]", items, out, Self::write),
            Self::Object(members) => write_each(*b"{}", members, out, |(key, value), out| {
                write_string(key, out);
                out.push(b':');
                value.write(out);
            }),
        }
    }

    /// A hash that key order, white space, escapes and the `ignored` top-level members do not change.
    pub fn digest(&self, ignored: &[&str]) -> Hash {
        let (mut hasher, mut bytes) = (Sha256::new(), Vec::with_capacity(HASHED_AT_ONCE / 4));
        self.feed_digest(ignored, &mut hasher, &mut bytes);
        Hash(hasher.chain_update(bytes).finalize().into())
    }

    // Stored fingerprints rest on these bytes, so they must never change. 255 is in no UTF-8 text.
    fn feed_digest(&self, ignored: &[&str], hasher: &mut Sha256, out: &mut Vec<u8>) {
        if out.len() >= HASHED_AT_ONCE {
            hasher.update(out.drain(..));
        }
        let text = |text: &str, out: &mut Vec<u8>| {
            out.push(b'"');
            out.extend_from_slice(text.as_bytes());
            out.push(255);
        };
        match self {
            Self::String(value) => text(value, out),
            Self::Array(items) => {
                write_each(*b"[]", items, out, |item, out| item.feed_digest(&[], hasher, out))
            }
            Self::Object(members) => {
                let mut sorted: SmallVec<[_; FEW]> =
                    members.iter().filter(|(key, _)| !ignored.contains(&&**key)).collect();
                sorted.sort_unstable_by_key(|(key, _)| key);
                write_each(*b"{}", sorted, out, |(key, value), out| {
                    text(key, out);
                    value.feed_digest(&[], hasher, out);
                });
            }
            scalar => scalar.write(out),
        }
    }
}

fn write_each<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(close);
}

enum Flaw {
    Syntax(JiterError),
    TooDeep,
    TooMany,
    Repeated(String),
}

impl From<JiterError> for Flaw {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

struct Parser<'a> {
    text: &'a str,
    jiter: Jiter<'a>,
    values: usize,
    /// Those of the objects that are open, so that each object allocates once, and no more than it needs.
    members: Vec<Member<'a>>,
}

impl<'a> Parser<'a> {
    fn document(&mut self) -> Result<Json<'a>, Flaw> {
        let peek = self.jiter.peek()?;
        let value = self.value(peek, MAX_DEPTH)?;
        self.jiter.finish()?;
        Ok(value)
    }

    fn value(&mut self, peek: Peek, depth_left: usize) -> Result<Json<'a>, Flaw> {
        self.values += 1;
        Ok(match peek {
            _ if self.values > MAX_VALUES => return Err(Flaw::TooMany),
            Peek::Null => self.jiter.known_null().map(|()| Json::Null)?,
            Peek::True | Peek::False => Json::Bool(self.jiter.known_bool(peek)?),
            Peek::String => Json::String(self.string()?),
            Peek::Array | Peek::Object if depth_left == 0 => return Err(Flaw::TooDeep),
            Peek::Array => Json::Array(self.items(depth_left - 1)?),
            Peek::Object => Json::Object(self.members(depth_left - 1)?),
            _ => {
                let start = self.jiter.current_index();
                self.jiter.known_skip(peek)?;
                Json::Number(self.text[start..self.jiter.current_index()].into())
            }
        })
    }

    /// The text is known to be UTF-8, so only a string with escapes is decoded and checked again.
    fn string(&mut self) -> Result<Cow<'a, str>, Flaw> {
        let start = self.jiter.current_index();
        let has_escapes = memchr::memchr(b'\\', self.jiter.known_bytes()?).is_some();
        let quoted = &self.text[start..self.jiter.current_index()];
        Ok(match has_escapes {
            true => Jiter::new(quoted.as_bytes()).next_str()?.to_owned().into(),
            false => quoted[1..quoted.len() - 1].into(),
        })
    }

    fn items(&mut self, depth_left: usize) -> Result<Vec<Json<'a>>, Flaw> {
        let (mut items, mut next) = (Vec::new(), self.jiter.known_array()?);
        while let Some(peek) = next {
            items.push(self.value(peek, depth_left)?);
            next = self.jiter.array_step()?;
        }
        Ok(items)
    }

    fn members(&mut self, depth_left: usize) -> Result<Vec<Member<'a>>, Flaw> {
        let (start, mut next) =
            (self.members.len(), self.jiter.known_object()?.map(|key| within(self.text, key)));
        while let Some(key) = next {
            let peek = self.jiter.peek()?;
            let value = self.value(peek, depth_left)?;
            self.members.push((key, value));
            next = self.jiter.next_key()?.map(|key| within(self.text, key));
        }
        let members = self.members.split_off(start);
        match repeated(&members) {
            Some(key) => Err(Flaw::Repeated(key.to_owned())),
            None => Ok(members),
        }
    }
}

fn repeated<'a>(members: &'a [Member]) -> Option<&'a str> {
    let mut keys: SmallVec<[&str; FEW]> = members.iter().map(|(key, _)| &**key).collect();
    keys.sort_unstable();
    keys.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
}

/// Borrows `part` from `text` if that is where it lies, as a string without escapes does.
fn within<'a>(text: &'a str, part: &str) -> Cow<'a, str> {
    let start = part.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
    text.get(start..start.wrapping_add(part.len())).map_or_else(|| part.to_owned().into(), Cow::Borrowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(text: &str) -> Hash {
        Json::parse(text).unwrap().digest(&["skip"])
    }

    #[test]
    fn numbers_and_key_order_come_back_as_sent() {
        let text = r#"{"z":[117.63331139400017,1234567890123456789,123456789012345678901234567890,-0,1.50,1E400],"a":"\n"}"#;
        let mut out = Vec::new();
        Json::parse(text).unwrap().write(&mut out);
        assert_eq!(str::from_utf8(&out).unwrap(), text);
    }

    #[test]
    fn a_digest_follows_meaning() {
        let first = digest(r#"{"a":[1,2],"b":{"c":"é","d":null}}"#);
        assert_eq!(first, digest(r#" { "skip": 1, "b": {"d": null, "c": "\u00e9"}, "a": [1, 2] } "#));
        assert_ne!(first, digest(r#"{"a":[2,1],"b":{"c":"é","d":null}}"#));
        assert_ne!(first, digest(r#"{"a":[1,2],"b":{"c":"é","d":null,"skip":1}}"#));
        assert_ne!(digest(r#"["a","b"]"#), digest(r#"["a\",\"b"]"#));
        assert_ne!(digest("[1]"), digest(r#"["1"]"#));
        assert_eq!(
            first.to_string(),
            "gyi9NeS0BTxORcVFzNUmq0wKaOah1RdvQf5bceAbcnQ=",
            "stored fingerprints rest on it"
        );
    }

    #[test]
    fn an_object_holds_no_room_to_spare() {
        let Json::Array(items) = Json::parse(r#"[{},{"a":{"b":1,"c":2}}]"#).unwrap() else { panic!() };
        let room = |json: &Json| if let Json::Object(members) = json { members.capacity() } else { panic!() };
        assert_eq!([&items[0], &items[1], items[1].get("a").unwrap()].map(room), [0, 1, 2]);
    }

    #[test]
    fn depth_stops_at_the_limit() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(Json::parse(&nested(64)).is_ok());
        assert_eq!(Json::parse(&nested(65)).unwrap_err().details["limit"], 64);
    }
}
