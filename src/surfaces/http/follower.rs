//! A node that does not lead passes requests on to the one that does. Streams and replays it answers itself, once the
//! leader has audited them.

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use docket_contracts::{Code, Error};
use futures_util::{FutureExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Empty, StreamBody};
use hyper::body::{Body, Buf, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, Request, StatusCode};
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use super::{Api, Response};
use crate::net::HttpClient;
use crate::pipeline::Share;
use crate::store::Leader;

/// Marks a request that a node has passed on, so that none goes round in circles.
const PASSED_ON: HeaderName = HeaderName::from_static("x-docket-passed-on");
const FOR_THE_AUDIT: &str = "audit";
/// How long a request waits for there to be a leader, and for this node to catch up.
const PATIENCE: Duration = Duration::from_secs(3);

type Outgoing = UnsyncBoxBody<Bytes, io::Error>;

/// Without TLS, and with it.
#[derive(Default)]
pub(super) struct Clients([OnceLock<anyhow::Result<HttpClient<Outgoing>>>; 2]);

pub(super) fn is_for_the_audit(headers: &HeaderMap) -> bool {
    headers.get(PASSED_ON).is_some_and(|it| it == FOR_THE_AUDIT)
}

impl Api {
    /// Gives the request back if this node has come to lead meanwhile.
    pub(super) async fn follow<B>(&self, request: Request<B>) -> Result<Response, Request<B>>
    where
        B: Body<Data: Send, Error: std::error::Error + Send + Sync + 'static> + Unpin + Send + 'static,
    {
        let (mut leaders, is_repo) =
            (self.pipeline.store().leader(), request.uri().path().starts_with("/repo/"));
        let is_passed_on = request.headers().contains_key(PASSED_ON);
        let will_do =
            |it: &Leader| matches!((it, is_passed_on), (Leader::Here(_), _) | (Leader::At(..), false));
        let leader =
            timeout(PATIENCE, leaders.wait_for(will_do)).await.ok().and_then(Result::ok).map(|it| it.clone());
        let answered = match &leader {
            Some(Leader::Here(_)) => return Err(request),
            Some(leader) => {
                let entry = self.route(request.method(), request.uri()).ok().map(|it| it.entry);
                let (is_local, waits) =
                    entry.map_or((false, false), |it| (it.is_local(), it.descriptor.waits));
                let (_counted, stopping) =
                    (self.passed_on.token(), self.pipeline.services.stopping.cancelled());
                tokio::select! {
                    answered = async {
                        if is_local { self.answer_here(request, leader).await } else { self.pass_on(request, leader, "whole").await }
                    } => answered,
                    () = stopping, if waits => Err(Code::Unavailable.because("this node is stopping; ask another")),
                }
            }
            _ if is_passed_on => Err(Code::Unavailable
                .because("the node that the leader advertises does not lead; retry with the same key")),
            _ => Err(Code::Unavailable.because("no node leads just now; retry with the same key")),
        };
        Ok(answered.unwrap_or_else(|error| self.refuse_as(is_repo, error)))
    }

    async fn answer_here<B>(&self, mut request: Request<B>, leader: &Leader) -> Result<Response, Error>
    where
        B: Body<Data: Send, Error: std::error::Error + Send + Sync + 'static> + Unpin + Send + 'static,
    {
        #[derive(Deserialize)]
        struct Audited {
            position: u64,
        }
        let mut copy = Request::new(Empty::<Bytes>::new());
        (*copy.method_mut(), *copy.uri_mut()) = (request.method().clone(), request.uri().clone());
        *copy.headers_mut() = request.headers().clone();
        copy.headers_mut().remove(header::CONTENT_LENGTH);
        let audited = self.pass_on(copy, leader, FOR_THE_AUDIT).await?;
        if audited.status() != StatusCode::OK {
            return Ok(audited);
        }
        let (head, body) = audited.into_parts();
        let body =
            timeout(PATIENCE, body.collect()).await.ok().and_then(Result::ok).unwrap_or_default().to_bytes();
        let behind = || Code::Unavailable.because("this node has not caught up with the leader; try again");
        let Audited { position } = serde_json::from_slice(&body).map_err(|_| behind())?;
        timeout(PATIENCE, self.pipeline.store().reach(position)).await.map_err(|_| behind())?;
        if let Some(id) = head.headers.get("x-correlation-id") {
            request.headers_mut().insert("x-correlation-id", id.clone());
        }
        self.take_cookie(request.headers_mut())?;
        Ok(self.call(request, Share::AllButTheAudit).await)
    }

    async fn pass_on<B>(
        &self,
        request: Request<B>,
        leader: &Leader,
        what: &'static str,
    ) -> Result<Response, Error>
    where
        B: Body<Data: Send, Error: std::error::Error + Send + Sync + 'static> + Send + 'static,
    {
        let (leaders, known) = (self.pipeline.store().leader(), leader.clone());
        // A leader that is paused would never answer.
        let replaced = move || {
            let (mut leaders, known) = (leaders.clone(), known.clone());
            async move { drop(leaders.wait_for(|it| *it != known).await) }
        };
        let (leader, (mut head, body)) =
            (if let Leader::At(_, url) = leader { url.as_str() } else { "" }, request.into_parts());
        let body = outgoing(body);
        drop_hop_headers(&mut head.headers);
        head.headers.insert(PASSED_ON, HeaderValue::from_static(what));
        head.version = hyper::Version::HTTP_11;
        let send = async {
            head.uri =
                format!("{leader}{}", head.uri.path_and_query().map_or("/", |it| it.as_str())).parse()?;
            let client = self.clients.0[usize::from(leader.starts_with("https"))]
                .get_or_init(|| HttpClient::to(leader));
            client
                .as_ref()
                .map_err(|error| anyhow::anyhow!("{error:#}"))?
                .send(Request::from_parts(head, body))
                .await
        };
        let unknown = |what| {
            Code::Unavailable.because(format!("the leader {what}: outcome unknown, retry with the same key"))
        };
        let mut response = tokio::select! {
            biased;
            response = send => response.inspect_err(|error| tracing::warn!(leader, "cannot reach the leader: {error:#}")).map_err(|_| unknown("cannot be reached"))?,
            () = replaced() => return Err(unknown("has changed")),
        };
        drop_hop_headers(response.headers_mut());
        let watched = |body: Incoming| {
            let frames = stream::unfold((body, replaced), move |(mut body, replaced)| async move {
                let frame = tokio::select! {
                    frame = body.frame() => frame?.ok(),
                    () = replaced().then(|()| sleep(PATIENCE)) => None,
                };
                Some((frame.ok_or_else(|| unknown("has broken off")), (body, replaced)))
            });
            Either::Right(StreamBody::new(frames).boxed_unsync())
        };
        Ok(response.map(watched))
    }
}

fn outgoing(body: impl Body<Error: std::error::Error + Send + Sync + 'static> + Send + 'static) -> Outgoing {
    body.map_frame(|frame| frame.map_data(|mut data| data.copy_to_bytes(data.remaining())))
        .map_err(io::Error::other)
        .boxed_unsync()
}

fn drop_hop_headers(headers: &mut HeaderMap) {
    for name in [header::CONNECTION, header::EXPECT, header::TE, header::TRANSFER_ENCODING, header::UPGRADE] {
        headers.remove(name);
    }
}
