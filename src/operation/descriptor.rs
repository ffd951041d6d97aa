//! What routing, authorization, `/capabilities` and `/openapi.json` know of an operation.

use docket_contracts::cards::Card;

use super::Access;

pub const BODY_LIMIT: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

impl Method {
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Post => "POST",
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Descriptor {
    /// Its name in audit records, metrics and OpenAPI.
    pub action: &'static str,
    pub method: Method,
    pub path: &'static str,
    pub access: Access,
    pub card: Option<Card>,
    /// Answers even when its card is off.
    pub always_on: bool,
    /// May hold its reply back, so it counts as a stream and takes no command's place.
    pub waits: bool,
    /// A key with `approvals:watch` may leave the subject out, and then sees the whole tenant.
    pub watchable: bool,
    /// Goes on when only the disk's reserve is left.
    pub urgent: bool,
    /// The most bytes that its body may have; none if it takes no body.
    pub body_limit: Option<usize>,
    /// The one member of its body, if that holds all the rest.
    pub wrapper: Option<&'static str>,
    /// Answers 201, unless it is a repeat or its decision says that it creates nothing.
    pub creates: bool,
    /// What `If-Match` is compared with, if it takes the header.
    pub if_match: Option<&'static str>,
    pub needs_if_match: bool,
    pub help: &'static str,
}

impl Descriptor {
    pub const fn new(action: &'static str, method: Method, path: &'static str, access: Access) -> Self {
        let (card, body_limit, if_match) = (None, None, None);
        Self {
            action,
            method,
            path,
            access,
            card,
            always_on: false,
            waits: false,
            watchable: false,
            urgent: false,
            body_limit,
            creates: false,
            wrapper: None,
            if_match,
            needs_if_match: false,
            help: "",
        }
    }

    pub const fn card(self, card: Card) -> Self {
        Self { card: Some(card), ..self }
    }

    pub const fn always_on(self) -> Self {
        Self { always_on: true, ..self }
    }

    pub const fn waits(self) -> Self {
        Self { waits: true, ..self }
    }

    pub const fn watchable(self) -> Self {
        Self { watchable: true, ..self }
    }

    pub const fn urgent(self) -> Self {
        Self { urgent: true, ..self }
    }

    pub const fn body(self, limit: usize) -> Self {
        Self { body_limit: Some(limit), ..self }
    }

    pub const fn wrapped_in(self, member: &'static str) -> Self {
        Self { wrapper: Some(member), ..self }
    }

    pub fn is_repo(&self) -> bool {
        self.path.starts_with(docket_contracts::repo::ROOT)
    }

    pub const fn creates(self) -> Self {
        Self { creates: true, ..self }
    }

    pub const fn if_match(self, compared_with: &'static str) -> Self {
        Self { if_match: Some(compared_with), needs_if_match: false, ..self }
    }

    pub const fn needs_if_match(self) -> Self {
        Self { if_match: Some("The revision to change."), needs_if_match: true, ..self }
    }

    pub const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    /// The path with each `{parameter}` replaced, in order.
    pub fn fill<'a>(&self, values: impl IntoIterator<Item = &'a str>) -> String {
        let (mut path, mut values) = (String::with_capacity(2 * self.path.len()), values.into_iter());
        for (index, part) in self.path.split(['{', '}']).enumerate() {
            path.push_str(if index % 2 == 0 { part } else { values.next().unwrap_or_default() });
        }
        path
    }
}
