//! An answer as an HTTP response.

use std::sync::Arc;

use bytes::Bytes;
use docket_contracts::Error;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::StatusCode;
use hyper::body::{Body as _, Frame};
use hyper::header::{self, HeaderName, HeaderValue};
use tokio::sync::Semaphore;

use super::sse;
use crate::operation::{Media, Payload};
use crate::pipeline::{Answer, Pass, Status, Success};

pub type ResponseBody = Either<Full<Bytes>, UnsyncBoxBody<Bytes, Error>>;
pub type Response = hyper::Response<ResponseBody>;

/// Each by itself keeps a browser from running what someone stored.
const NEVER_RUN: [(HeaderName, &str); 3] = [
    (header::CONTENT_DISPOSITION, "attachment"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
];

/// Bytes that hold on to something until hyper has written them.
struct Holding<Body, Held> {
    body: Body,
    _held: Held,
}

impl<Body: AsRef<[u8]>, Held> AsRef<[u8]> for Holding<Body, Held> {
    fn as_ref(&self) -> &[u8] {
        self.body.as_ref()
    }
}

pub(super) fn status(answer: &Answer) -> StatusCode {
    match &answer.result {
        Ok(Success { status: Status::Created, .. }) => StatusCode::CREATED,
        Ok(Success { status: Status::Accepted, .. }) => StatusCode::ACCEPTED,
        Ok(_) => StatusCode::OK,
        Err(error) => StatusCode::from_u16(error.status()).expect("every code has a status"),
    }
}

pub(super) fn of(answer: Answer, is_repo: bool, epoch: u64) -> Response {
    let status = status(&answer);
    let correlation_id =
        HeaderValue::from_str(&answer.correlation_id).expect("a correlation id is printable");
    let revision = answer.result.as_ref().ok().and_then(|success| success.revision);
    let is_attachment = answer.result.as_ref().is_ok_and(|success| success.media == Media::Bytes);
    let mut response = match if is_repo { answer.in_repo_terms() } else { answer.in_hux_terms() } {
        Ok(Success { media, payload: Payload::Whole(body), pass: None, .. }) => {
            whole(status, media.content_type(), body.into())
        }
        Ok(Success { media, payload: Payload::Whole(body), pass: Some(pass), .. }) => {
            whole(status, media.content_type(), Bytes::from_owner(Holding { body, _held: pass }))
        }
        Ok(Success { media, payload: Payload::Feed(feed), pass, .. }) => {
            streamed(media, sse::frames(feed).map(Ok), pass)
        }
        Ok(Success { media, payload: Payload::Chunks(chunks), pass, .. }) => streamed(media, chunks, pass),
        Err(body) => refusal(status, body),
    };
    let headers = response.headers_mut();
    if is_attachment {
        headers.extend(NEVER_RUN.map(|(name, value)| (name, HeaderValue::from_static(value))));
    }
    headers.insert(const { HeaderName::from_static("x-correlation-id") }, correlation_id);
    headers.insert(const { HeaderName::from_static("x-docket-epoch") }, epoch.into());
    headers
        .extend(revision.map(|it| (header::ETAG, format!("\"{it}\"").try_into().expect("it is printable"))));
    response
}

pub(super) fn whole(status: StatusCode, content_type: &'static str, body: Bytes) -> Response {
    with_body(status, content_type, "no-store", Either::Left(Full::new(body)))
}

fn refusal(status: StatusCode, body: Vec<u8>) -> Response {
    let advice = match status {
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
        _ => None,
    };
    let mut response = whole(status, Media::Json.content_type(), body.into());
    response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn streamed(
    media: Media,
    chunks: impl Stream<Item = Result<Bytes, Error>> + Send + 'static,
    pass: Option<Pass>,
) -> Response {
    let frames = chunks.map(move |chunk| {
        let _held_while_sending = &pass;
        chunk.map(Frame::data)
    });
    let body = Either::Right(StreamBody::new(frames).boxed_unsync());
    let mut response = with_body(StatusCode::OK, media.content_type(), "no-cache", body);
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// Has hyper ask for a chunk only once it has written the one before. It would hold many for a reader that has stalled,
/// and would drop them at an error, though the last of them says why.
pub(super) fn paced(response: Response) -> Response {
    response.map(|body| match body {
        Either::Right(chunks) if chunks.size_hint().exact().is_none() => {
            let frames = stream::unfold((chunks, Arc::new(Semaphore::new(1))), |(mut chunks, turns)| async {
                let turn = turns.clone().acquire_owned().await;
                let hold = |frame: Frame<Bytes>| {
                    frame.map_data(|body| Bytes::from_owner(Holding { body, _held: turn }))
                };
                Some((chunks.frame().await?.map(hold), (chunks, turns)))
            });
            Either::Right(StreamBody::new(frames).boxed_unsync())
        }
        whole => whole,
    })
}

fn with_body(
    status: StatusCode,
    content_type: &'static str,
    caching: &'static str,
    body: ResponseBody,
) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static(caching));
    response
}
