//! The kinds of reply that an operation can give.

use std::marker::PhantomData;

use bytes::Bytes;
use docket_contracts::Error;
use futures_util::stream::BoxStream;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;

use super::Feed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Media {
    Json,
    Text,
    Events,
    JsonLines,
    /// Whatever someone stored, which must never be run.
    Bytes,
}

impl Media {
    pub const fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Text => "text/plain; charset=utf-8",
            Self::Events => "text/event-stream",
            Self::JsonLines => "application/x-ndjson",
            Self::Bytes => "application/octet-stream",
        }
    }

    pub const fn is_stream(self) -> bool {
        matches!(self, Self::Events | Self::JsonLines)
    }
}

/// A reply's body, for a surface to send in its own way.
pub enum Payload {
    Whole(Vec<u8>),
    Feed(Box<Feed>),
    Chunks(BoxStream<'static, Result<Bytes, Error>>),
}

pub trait Reply: Send {
    const MEDIA: Media;
    /// The body's type, or for a stream that of its items.
    type Shape: JsonSchema;

    fn into_payload(self) -> Payload;

    /// False if the work goes on after the reply.
    fn is_done(&self) -> bool {
        true
    }

    /// For the `ETag`.
    fn revision(&self) -> Option<u64> {
        None
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<Self::Shape>()
    }
}

/// A value to send as JSON.
pub struct Typed<T>(pub T);

impl<T: Serialize + JsonSchema + Send> Reply for Typed<T> {
    const MEDIA: Media = Media::Json;
    type Shape = T;

    fn into_payload(self) -> Payload {
        Payload::Whole(serde_json::to_vec(&self.0).expect("a reply has only string keys"))
    }
}

/// JSON of the shape `T` that was spliced from stored bytes, which spares parsing them.
pub struct Rendered<T>(Vec<u8>, PhantomData<fn() -> T>);

impl<T> From<Vec<u8>> for Rendered<T> {
    fn from(json: Vec<u8>) -> Self {
        Self(json, PhantomData)
    }
}

impl<T: JsonSchema> Reply for Rendered<T> {
    const MEDIA: Media = Media::Json;
    type Shape = T;

    fn into_payload(self) -> Payload {
        Payload::Whole(self.0)
    }
}

/// A record's revision, and the record.
pub struct Revised<R>(pub u64, pub R);

impl<R: Reply> Reply for Revised<R> {
    const MEDIA: Media = R::MEDIA;
    type Shape = R::Shape;

    fn into_payload(self) -> Payload {
        self.1.into_payload()
    }

    fn revision(&self) -> Option<u64> {
        Some(self.0)
    }
}

/// A reply about work that may not have ended.
pub struct Progress<R> {
    pub is_done: bool,
    pub reply: R,
}

impl<R: Reply> Reply for Progress<R> {
    const MEDIA: Media = R::MEDIA;
    type Shape = R::Shape;

    fn into_payload(self) -> Payload {
        self.reply.into_payload()
    }

    fn is_done(&self) -> bool {
        self.is_done
    }
}

/// A signed note.
pub struct Note(pub String);

impl Reply for Note {
    const MEDIA: Media = Media::Text;
    type Shape = String;

    fn into_payload(self) -> Payload {
        Payload::Whole(self.0.into_bytes())
    }
}

/// A stream of `T`s that has no end.
pub struct Events<T>(Box<Feed>, PhantomData<fn() -> T>);

impl<T> From<Feed> for Events<T> {
    fn from(feed: Feed) -> Self {
        Self(Box::new(feed), PhantomData)
    }
}

impl<T: JsonSchema> Reply for Events<T> {
    const MEDIA: Media = Media::Events;
    type Shape = T;

    fn into_payload(self) -> Payload {
        Payload::Feed(self.0)
    }
}

/// JSON Lines that are made as they are read.
pub struct Download(pub BoxStream<'static, Result<Bytes, Error>>);

impl Reply for Download {
    const MEDIA: Media = Media::JsonLines;
    type Shape = String;

    fn into_payload(self) -> Payload {
        Payload::Chunks(self.0)
    }
}

/// One JSON document of the shape `T` that is made as it is read.
pub struct Streamed<T>(Download, PhantomData<fn() -> T>);

impl<T> From<BoxStream<'static, Result<Bytes, Error>>> for Streamed<T> {
    fn from(chunks: BoxStream<'static, Result<Bytes, Error>>) -> Self {
        Self(Download(chunks), PhantomData)
    }
}

impl<T: JsonSchema> Reply for Streamed<T> {
    const MEDIA: Media = Media::Json;
    type Shape = T;

    fn into_payload(self) -> Payload {
        self.0.into_payload()
    }
}

/// Bytes to be saved.
pub struct Attachment(pub Vec<u8>);

impl Reply for Attachment {
    const MEDIA: Media = Media::Bytes;
    type Shape = String;

    fn into_payload(self) -> Payload {
        Payload::Whole(self.0)
    }
}
