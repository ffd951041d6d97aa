//! A record's text on its way in, and read back in order to be changed.

use std::borrow::Cow;
use std::marker::PhantomData;

use docket_contracts::identity::Identity;
use docket_contracts::{Code, Error};
use docket_projections::kept::{Kind, Stored, stored};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};

use crate::operation::json::Json;
use crate::operation::{Reading, Views, scrub};

/// A body that is described as `Shape`, and typed in parts, since serde cannot name a flattened field that is wrong.
pub struct InParts<Shape>(PhantomData<Shape>);

impl<'de, Shape> Deserialize<'de> for InParts<Shape> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self(PhantomData))
    }
}

impl<Shape: JsonSchema> JsonSchema for InParts<Shape> {
    fn schema_name() -> Cow<'static, str> {
        Shape::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Shape::json_schema(generator)
    }
}

/// Takes a member that is null for one that is absent.
pub fn without_nulls(mut object: Json) -> Json {
    if let Json::Object(members) = &mut object {
        members.retain(|(_, value)| *value != Json::Null);
    }
    object
}

/// For text whose parts are scrubbed already.
pub fn as_it_is(text: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(text).expect("it has only string keys")
}

/// As it is stored.
pub fn scrubbed(text: &impl Serialize) -> Result<Vec<u8>, Error> {
    let written = serde_json::to_string(text).expect("it has only string keys");
    let mut json = Json::parse(&written)?;
    scrub::value(&mut json);
    Ok(json.to_bytes())
}

/// A record's text, read ahead of the turn that changes it, since a turn cannot wait for the disk.
#[derive(Default)]
pub struct Opened {
    position: Option<u64>,
    json: Option<String>,
    failure: Option<Error>,
}

impl Opened {
    pub async fn of<K: Kind>(owner: &Identity, id: &str, reading: &Reading) -> Self {
        let open = async {
            let found = reading.store().look_durably(|views| stored::<K>(owner, id).get(views)).await?;
            let Some((position, _)) = found.and_then(|it| it.text) else { return Ok(Self::default()) };
            let json = reading.content(position).await?.map(|it| String::from_utf8_lossy(it.bytes()).into());
            Ok(Self { position: Some(position), json, failure: None })
        };
        open.await.unwrap_or_else(|failure| Self { failure: Some(failure), ..Self::default() })
    }

    /// The text that the record has now, as JSON; none if it has none or it is erased.
    pub fn of_current<K: Kind>(self, record: &Stored<K>, views: &dyn Views) -> Result<Option<String>, Error> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        if self.position != record.text.map(|(position, _)| position) {
            return Err(Code::Conflict
                .because("it was changed meanwhile")
                .with("revision", record.state.revision));
        }
        Ok(super::records::alive(record.key(), views)?.and(self.json))
    }

    pub fn typed_of<K: Kind, Text: DeserializeOwned>(
        self,
        record: &Stored<K>,
        views: &dyn Views,
    ) -> Result<Option<Text>, Error> {
        self.of_current(record, views)?.as_deref().map(|text| Json::parse(text)?.typed()).transpose()
    }
}
