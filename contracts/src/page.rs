//! Lists, and waiting for a change.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, Error};

/// How many items a page may hold.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "u64")]
#[schemars(inline, extend("minimum" = 1, "maximum" = Limit::MAX, "default" = 100))]
pub struct Limit(usize);

impl Limit {
    pub const MAX: usize = 1000;

    pub fn get(self) -> usize {
        self.0
    }
}

impl Default for Limit {
    fn default() -> Self {
        Self(100)
    }
}

impl TryFrom<u64> for Limit {
    type Error = String;

    fn try_from(limit: u64) -> Result<Self, String> {
        let allowed = usize::try_from(limit).ok().filter(|limit| (1..=Self::MAX).contains(limit));
        allowed.map(Self).ok_or_else(|| format!("must be from 1 to {}", Self::MAX))
    }
}

vocabulary! {
    #[derive(Default)]
    #[schemars(inline)]
    Order { #[default] Ascending = "asc", Descending = "desc" }
}

/// How long a reply may be held back, in seconds.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(inline, extend("minimum" = 0, "maximum" = Wait::MAX_SECONDS))]
pub struct Wait(pub Duration);

impl Wait {
    pub const MAX_SECONDS: f64 = 3600.0;
}

impl TryFrom<f64> for Wait {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, String> {
        let allowed =
            (0.0..=Self::MAX_SECONDS).contains(&seconds).then(|| Self(Duration::from_secs_f64(seconds)));
        allowed.ok_or_else(|| format!("must be from 0 to {} seconds", Self::MAX_SECONDS))
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct PageQuery {
    #[serde(default)]
    pub limit: Limit,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl PageQuery {
    pub fn not_a_cursor() -> Error {
        Code::Invalid.at("cursor", "it is not the `next` of a page of this list")
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{Item}Page")]
pub struct Page<Item, Cursor = String> {
    pub items: Vec<Item>,
    /// Where the next page starts; null at the end.
    pub next: Option<Cursor>,
    /// The log position that the list was read at. A stream after it misses nothing.
    pub position: u64,
}

impl<Item> Page<Item> {
    /// The first `limit` of `items`. If there are more, the next page starts after its last one.
    pub fn cut(mut items: Vec<Item>, limit: Limit, position: u64, cursor: impl Fn(&Item) -> String) -> Self {
        let next = (items.len() > limit.get()).then(|| cursor(&items[limit.get() - 1]));
        items.truncate(limit.get());
        Self { items, next, position }
    }
}
