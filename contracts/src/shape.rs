//! The small shapes that every contract type is built from.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A string that can only be made by passing a rule. The rule's text is the error message.
macro_rules! checked_string {
    ($(#[doc = $doc:literal])* $name:ident, $pattern:literal, $rule:literal, $passes:expr) => {
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(try_from = "smol_str::SmolStr")]
        pub struct $name(smol_str::SmolStr);

        impl TryFrom<smol_str::SmolStr> for $name {
            type Error = &'static str;

            fn try_from(text: smol_str::SmolStr) -> Result<Self, Self::Error> {
                let passes: fn(&str) -> bool = $passes;
                if passes(&text) { Ok(Self(text)) } else { Err(concat!("must be ", $rule)) }
            }
        }

        impl std::str::FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                smol_str::SmolStr::new(text).try_into()
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "pattern": $pattern})
            }
        }
    };
}

/// An enum whose values have one public spelling each, for JSON, headers, flags and messages alike.
macro_rules! vocabulary {
    ($(#[$meta:meta])* $name:ident { $($(#[$each:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$each])* #[serde(rename = $text)] $variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),+
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(format!("must be one of {}", [$($text),+].join(", "))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }
    };
}

/// The type of a record's `schema` field, which has one value.
macro_rules! schema_tag {
    ($name:ident = $text:literal) => {
        vocabulary! {
            #[derive(Default)]
            #[schemars(inline)]
            $name { #[default] V1 = $text }
        }
    };
}

checked_string! {
    /// The id of a conversation, run or record.
    Id, "^[A-Za-z0-9_.:-]{1,128}$", "1 to 128 of the characters A-Z a-z 0-9 _ . : -",
    |text| (1..=128).contains(&text.len())
        && text.bytes().fold(true, |all, byte| all & (byte.is_ascii_alphanumeric() | matches!(byte, b'_' | b'.' | b':' | b'-')))
}

/// A moment. It is written in RFC 3339, in UTC and to the millisecond, so that times sort as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time {
    pub millis: i64,
}

impl Time {
    pub fn plus_seconds(self, seconds: u64) -> Self {
        let later = Self { millis: self.millis.saturating_add_unsigned(seconds.saturating_mul(1000)) };
        later.min(jiff::Timestamp::MAX.into())
    }

    /// In whole seconds; 0 if `earlier` is not.
    pub fn seconds_since(self, earlier: Time) -> u64 {
        u64::try_from(self.millis - earlier.millis).unwrap_or(0) / 1000
    }

    /// In UTC.
    pub fn start_of_day(self) -> Self {
        Self { millis: self.millis - self.millis.rem_euclid(86_400_000) }
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(timestamp: jiff::Timestamp) -> Self {
        Self { millis: timestamp.as_millisecond() }
    }
}

impl std::str::FromStr for Time {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        text.parse::<jiff::Timestamp>().map(Self::from)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", jiff::Timestamp::from_millisecond(self.millis).unwrap_or(jiff::Timestamp::MAX))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.millis.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => jiff::Timestamp::deserialize(deserializer).map(Self::from),
            false => i64::deserialize(deserializer).map(|millis| Self { millis }),
        }
    }
}

impl JsonSchema for Time {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}
