//! What a request says: its parameters, its headers and its body's JSON.

use std::borrow::Cow;

use docket_contracts::identity::Token;
use docket_contracts::{Code, Error};
use hyper::HeaderMap;
use serde::de::DeserializeOwned;

use super::{Entry, Share};
use crate::operation::json::Json;
use crate::operation::typed::{self, NOT_A_COUNT};
use crate::operation::{Caller, Descriptor, Media, Method, Ticket};

/// The operation that a request is for, and what it names.
pub struct Target<'a> {
    pub entry: &'a Entry,
    /// The path's parameters by name, decoded, in the path's order.
    path_params: Vec<(&'a str, Cow<'a, str>)>,
    query: &'a str,
    /// The path in its one spelling; its template if a parameter could be free text.
    pub(super) resource: Cow<'a, str>,
}

impl<'a> Target<'a> {
    pub fn new(entry: &'a Entry, path_params: Vec<(&'a str, Cow<'a, str>)>, query: &'a str) -> Self {
        let is_id_like = |value: &str| {
            value.len() <= 256
                && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.:-".contains(&byte))
        };
        let values = path_params.iter().map(|(_, value)| &**value);
        let resource = match values.clone().all(is_id_like) {
            true => entry.descriptor.fill(values).into(),
            false => entry.descriptor.path.into(),
        };
        Self { entry, path_params, query, resource }
    }

    pub(super) fn params<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let mut pairs = form_urlencoded::Serializer::new(String::with_capacity(64));
        // An empty cursor or filter stands for none, as in a URL made from a template.
        let in_query = form_urlencoded::parse(self.query.as_bytes())
            .filter(|(name, value)| !value.is_empty() || !MAY_BE_EMPTY.contains(&&**name));
        let pairs = pairs.extend_pairs(&self.path_params).extend_pairs(in_query).finish();
        typed::query(&pairs).map_err(|error| {
            // The repo contract calls every bad parameter 422, but a stream's cursor is the core's affair.
            let is_a_streams_cursor =
                self.entry.media == Media::Events && error.details["field"] == "after_seq";
            if self.entry.descriptor.is_repo() && !is_a_streams_cursor {
                Error { code: Code::Unprocessable, ..error }
            } else {
                error
            }
        })
    }
}

const MAY_BE_EMPTY: &[&str] =
    &["cursor", "after", "after_seq", "before_seq", "limit", "status", "topic", "scope"];

/// A request that is read and has yet to be given its types.
pub(super) struct Request<'a> {
    pub target: &'a Target<'a>,
    pub share: Share,
    pub caller: &'a Caller,
    /// The size of the body.
    pub bytes: usize,
    pub json: Json<'a>,
    pub marks: Marks,
}

/// What a caller says about how to treat its request.
pub(super) struct Marks {
    pub ticket: Option<Ticket>,
    /// For an operation with a wrapped body, which makes its own ticket.
    pub idempotency_key: Option<Token>,
    pub respond_async: bool,
    pub if_match: Option<u64>,
    pub last_event_id: Option<u64>,
}

impl Marks {
    pub fn read(target: &Target, headers: &HeaderMap, json: &Json, caller: &Caller) -> Result<Self, Error> {
        let descriptor = &target.entry.descriptor;
        let count = |name: &'static str, applies: bool| {
            let sent = if applies { header(headers, name, Code::Invalid)? } else { None };
            let sent = sent.filter(|sent| !sent.is_empty() || name == "If-Match");
            let unquoted = sent
                .map(|sent| sent.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(sent));
            unquoted.map(str::parse).transpose().map_err(|_| Code::Invalid.at(name, NOT_A_COUNT))
        };
        let key = if descriptor.method == Method::Get {
            None
        } else {
            idempotency_key(headers, marked(descriptor, json))?
        };
        let (key, idempotency_key) = if descriptor.wrapper.is_some() { (None, key) } else { (key, None) };
        let mut preferences = headers
            .get_all("prefer")
            .into_iter()
            .flat_map(|value| value.to_str().unwrap_or_default().split([',', ';']));
        let query = Json::String(target.query.into());
        let payload = if descriptor.body_limit.is_some() { json } else { &query };
        Ok(Self {
            ticket: key.map(|key| Ticket::new(caller, (descriptor.method, &target.resource), &key, payload)),
            idempotency_key,
            respond_async: preferences
                .any(|preference| preference.trim().eq_ignore_ascii_case("respond-async")),
            if_match: count("If-Match", descriptor.if_match.is_some())?,
            last_event_id: count("Last-Event-ID", target.entry.media == Media::Events)?,
        })
    }
}

/// The part of a body that may hold its correlation id and idempotency key.
pub(super) fn marked<'a>(descriptor: &Descriptor, body: &'a Json<'a>) -> &'a Json<'a> {
    descriptor.wrapper.and_then(|wrapper| body.get(wrapper)).unwrap_or(body)
}

fn idempotency_key(headers: &HeaderMap, json: &Json) -> Result<Option<Token>, Error> {
    match (token_header(headers, "Idempotency-Key")?, token_in(json, "idempotency_key")?) {
        (Some(in_header), Some(in_body)) if in_header != in_body => {
            Err(Code::Unprocessable.at("idempotency_key", "it differs from the Idempotency-Key header"))
        }
        (in_header, in_body) => Ok(in_header.or(in_body)),
    }
}

/// A header's one value. Two would leave it to chance which counts.
pub(super) fn header<'a>(
    headers: &'a HeaderMap,
    name: &'static str,
    code: Code,
) -> Result<Option<&'a str>, Error> {
    let mut values = headers.get_all(name).into_iter();
    match (values.next(), values.next()) {
        (_, Some(_)) => Err(code.at(name, "the header is given twice")),
        (value, None) => {
            value.map(|value| value.to_str().map_err(|_| code.at(name, "must be ASCII"))).transpose()
        }
    }
}

pub(super) fn correlation_id(headers: &HeaderMap) -> Result<Option<Token>, Error> {
    token_header(headers, "X-Correlation-Id")
}

fn token_header(headers: &HeaderMap, name: &'static str) -> Result<Option<Token>, Error> {
    header(headers, name, Code::Invalid)?
        .map(str::parse)
        .transpose()
        .map_err(|rule| Code::Invalid.at(name, rule))
}

pub(super) fn token_in(body: &Json, field: &str) -> Result<Option<Token>, Error> {
    match body.get(field) {
        None | Some(Json::Null) => Ok(None),
        Some(Json::String(text)) => {
            text.parse().map(Some).map_err(|rule| Code::Unprocessable.at(field, rule))
        }
        Some(_) => Err(Code::Unprocessable.at(field, "must be a string")),
    }
}

/// Null if the operation takes none.
pub fn parse_body(bytes: Option<&[u8]>) -> Result<Json<'_>, Error> {
    let Some(bytes) = bytes else { return Ok(Json::Null) };
    let text = simdutf8::compat::from_utf8(bytes)
        .map_err(|error| Code::Invalid.because(format!("the body is not UTF-8: {error}")))?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    match Json::parse(text)? {
        json @ Json::Object(_) => Ok(json),
        _ => Err(Code::Unprocessable.because("the body must be a JSON object")),
    }
}
