//! Gives a body or a query its type, and names the field that does not fit.

use docket_contracts::{Code, Error};
use serde::de::value::{MapDeserializer, SeqDeserializer, StrDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::json::Json;

/// An error quotes at most this much of what was sent.
const MOST_QUOTED: usize = 400;
pub const NOT_A_COUNT: &str = "must be a whole number, 0 or more";

pub fn query<T: DeserializeOwned>(pairs: &str) -> Result<T, Error> {
    let deserializer = || serde_urlencoded::Deserializer::new(form_urlencoded::parse(pairs.as_bytes()));
    T::deserialize(deserializer()).or_else(|_| {
        serde_path_to_error::deserialize(deserializer()).map_err(|error| {
            let problem = error.inner().to_string();
            let is_number = ["invalid digit", "number too large", "cannot parse integer"]
                .iter()
                .any(|start| problem.starts_with(start));
            field_error(Code::Invalid, error.path(), if is_number { NOT_A_COUNT } else { &problem })
        })
    })
}

pub fn body<T: DeserializeOwned>(json: &Json) -> Result<T, Error> {
    // Tracking the path costs time, so only a body that has failed pays for it.
    T::deserialize(json).or_else(|_| {
        serde_path_to_error::deserialize(json).map_err(|error| {
            let message = error.inner().to_string();
            // A number's error has a place, which is only one within the number.
            let placed = message.rsplit_once(" at line ").filter(|_| error.inner().line() > 0);
            let problem = placed.map_or(&*message, |(problem, _)| problem);
            field_error(Code::Unprocessable, error.path(), problem)
        })
    })
}

impl<'de> Deserializer<'de> for &'de Json<'_> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        match self {
            Json::Null => visitor.visit_unit(),
            Json::Bool(value) => visitor.visit_bool(*value),
            Json::Number(digits) => serde_json::Deserializer::from_str(digits).deserialize_any(visitor),
            Json::String(text) => visitor.visit_borrowed_str(text),
            Json::Array(items) => SeqDeserializer::new(items.iter()).deserialize_any(visitor),
            Json::Object(members) => MapDeserializer::new(members.iter().map(|(key, value)| (&**key, value)))
                .deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        if matches!(self, Json::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        match self {
            Json::String(text) => visitor.visit_enum(StrDeserializer::new(text)),
            _ => Err(serde::de::Error::custom(format_args!("must be one of {}", variants.join(", ")))),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier
    }
}

impl<'de> IntoDeserializer<'de, serde_json::Error> for &'de Json<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Names the field. For one that is absent or doubled, serde has the name in its message only.
fn field_error(code: Code, path: &serde_path_to_error::Path, problem: &str) -> Error {
    let mut path: Vec<String> = path.iter().next().map(|_| path.to_string()).into_iter().collect();
    let mut problem = shortened(problem).replace("expected u64", "expected a whole number, 0 or more");
    for (start, plainly) in
        [("missing field `", "it is required"), ("duplicate field `", "it is given twice")]
    {
        if let Some(name) = problem.strip_prefix(start) {
            path.push(name.trim_end_matches('`').to_owned());
            problem = plainly.into();
        }
    }
    code.at(&shortened(&path.join(".")), problem)
}

fn shortened(text: &str) -> String {
    if text.len() <= MOST_QUOTED {
        return text.to_owned();
    }
    // What was expected comes at the end.
    let (start, end) = (
        text.floor_char_boundary(MOST_QUOTED / 4),
        text.ceil_char_boundary(text.len() - 3 * MOST_QUOTED / 4),
    );
    format!("{}…{}", &text[..start], &text[end..])
}
