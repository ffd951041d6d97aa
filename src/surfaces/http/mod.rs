//! HTTP: routes read off the catalog, and the open ones beside them.

mod console;
mod follower;
mod mcp;
mod metrics;
mod openapi;
mod response;
mod server;
mod sse;
mod tls;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use docket_contracts::{Code, Error};
use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Request, StatusCode, Uri, header};
use percent_encoding::percent_decode_str;
use tokio_util::task::TaskTracker;

use metrics::Metrics;
pub use response::{Response, ResponseBody};
pub use server::{Listener, serve};
pub use tls::Tls;

use crate::operation::links::LOGIN_PATH;
use crate::operation::{Media, new_correlation_id};
use crate::pipeline::{Answer, Pipeline, Rank, Share, Target};
use crate::store::Leader;

/// How long the rest of a refused body is read and thrown away. Closing on a client that is still
/// sending would reset the connection before it had read why.
const LINGER: Duration = Duration::from_secs(2);

pub struct Api {
    pipeline: Arc<Pipeline>,
    /// From a path to the catalog's entries for it.
    router: matchit::Router<Vec<usize>>,
    metrics: Metrics,
    openapi: OnceLock<Bytes>,
    clients: follower::Clients,
    /// The requests that the leader has yet to answer.
    passed_on: TaskTracker,
    large_messages: tokio::sync::Mutex<()>,
}

impl Api {
    pub fn new(pipeline: Arc<Pipeline>) -> Self {
        let mut by_path = BTreeMap::<_, Vec<_>>::new();
        for (index, entry) in pipeline.catalog.0.iter().enumerate() {
            by_path.entry(entry.descriptor.path).or_default().push(index);
        }
        let mut router = matchit::Router::new();
        for (path, entries) in by_path {
            router.insert(path, entries).expect("the catalog's paths do not clash");
        }
        Self {
            pipeline,
            router,
            metrics: Metrics::new(),
            openapi: OnceLock::new(),
            clients: Default::default(),
            passed_on: TaskTracker::new(),
            large_messages: Default::default(),
        }
    }

    pub async fn handle<B>(self: &Arc<Self>, mut request: Request<B>) -> Response
    where
        B: Body<Data: Send, Error: std::error::Error + Send + Sync + 'static> + Unpin + Send + 'static,
    {
        let is_a_read = matches!(*request.method(), Method::GET | Method::HEAD);
        if is_a_read
            && let Some(response) =
                self.open_route(request.uri().path()).or_else(|| console::file_at(request.uri().path()))
        {
            return response;
        }
        if self.pipeline.store().term().is_none() {
            request = match Box::pin(self.follow(request)).await {
                Ok(response) => return response,
                Err(request) if is_a_read && let Some(ready) = self.open_route(request.uri().path()) => {
                    return ready;
                }
                Err(request) => request,
            };
        }
        let path = request.uri().path();
        if path == LOGIN_PATH && request.method() == Method::GET {
            return self.sign_in(&request);
        }
        if path == "/mcp" {
            return Box::pin(self.mcp(request)).await.unwrap_or_else(|error| self.refuse(error));
        }
        match self.take_cookie(request.headers_mut()) {
            Ok(()) => self.call(request, Share::Whole).await,
            Err(error) => self.refuse(error),
        }
    }

    async fn rank(&self, request: &Parts) -> Option<Rank> {
        let (mut headers, target) = (request.headers.clone(), self.route(&request.method, &request.uri));
        self.take_cookie(&mut headers).ok()?;
        self.pipeline.rank(target.ok().map(|it| it.entry), &headers).await
    }

    /// For a route of the catalog.
    async fn call<B>(&self, request: Request<B>, share: Share) -> Response
    where
        B: Body<Data: Send, Error: std::error::Error + Send + Sync + 'static> + Unpin + Send + 'static,
    {
        let (head, mut body) = request.into_parts();
        let started = Instant::now();
        let target = self.route(&head.method, &head.uri);
        let action = target.as_ref().map_or("unknown", |target| target.entry.descriptor.action);
        let is_for_the_audit =
            target.as_ref().is_ok_and(|it| it.entry.is_local()) && follower::is_for_the_audit(&head.headers);
        let answer = self
            .pipeline
            .call(target, if is_for_the_audit { Share::TheAudit } else { share }, &head.headers, &mut body)
            .await;
        linger(body, &head.headers);
        self.observe(action, &answer, started.elapsed());
        response::of(answer, head.uri.path().starts_with("/repo/"), self.pipeline.store().manifest().epoch)
    }

    fn route<'a>(&'a self, method: &Method, uri: &'a Uri) -> Result<Target<'a>, Error> {
        let found = self.router.at(uri.path());
        let found =
            found.map_err(|_| Code::NotFound.because("no route has this path; /openapi.json lists them"))?;
        let entries = found.value.iter().map(|index| &self.pipeline.catalog.0[*index]);
        let Some(entry) = entries.clone().find(|entry| entry.descriptor.method.as_str() == method.as_str())
        else {
            let allowed: Vec<_> = entries.map(|entry| entry.descriptor.method.as_str()).collect();
            let message = format!("this path takes only {}", allowed.join(" and "));
            return Err(Code::NotFound.because(message).with("allowed", allowed));
        };
        let params =
            found.params.iter().map(|(name, value)| (name, percent_decode_str(value).decode_utf8_lossy()));
        Ok(Target::new(entry, params.collect(), uri.query().unwrap_or_default()))
    }

    /// The routes that need no key. None is audited, and none holds a tenant's data.
    fn open_route(&self, path: &str) -> Option<Response> {
        let (json, services) = (Media::Json.content_type(), &self.pipeline.services);
        let (content_type, body) = match path {
            "/readyz"
                if services.stopping.is_cancelled()
                    || !services.store.is_available()
                    || *services.store.leader().borrow() == Leader::Unknown =>
            {
                return Some(self.refuse(Code::Unavailable.because("the store is not taking requests")));
            }
            // A follower is ready only if it gets through to a leader that is.
            "/readyz" if services.store.term().is_none() => return None,
            "/healthz" | "/readyz" => (json, Bytes::from_static(br#"{"status":"ok"}"#)),
            "/metrics" => (metrics::CONTENT_TYPE, self.metrics.encode(&self.pipeline).into()),
            "/openapi.json" => (
                json,
                self.openapi
                    .get_or_init(|| openapi::document(&self.pipeline.catalog).to_string().into())
                    .clone(),
            ),
            _ => return None,
        };
        Some(response::whole(StatusCode::OK, content_type, body))
    }

    /// A refusal from outside the pipeline.
    fn refuse(&self, error: Error) -> Response {
        self.refuse_as(false, error)
    }

    fn refuse_as(&self, is_repo: bool, error: Error) -> Response {
        let answer = Answer::to_a_stranger(new_correlation_id(), error);
        response::of(answer, is_repo, self.pipeline.store().manifest().epoch)
    }

    /// Logs and counts a request. No path, query or message goes in, since those can hold content.
    fn observe(&self, action: &'static str, answer: &Answer, took: Duration) {
        let (status, micros) = (response::status(answer).as_u16(), took.as_micros() as u64);
        let correlation_id = answer.correlation_id.as_str();
        match answer.result.as_ref().map_err(|error| error.code.as_str()) {
            Ok(_) => tracing::debug!(correlation_id, action, status, micros, "answered"),
            Err(code) if status < 500 => {
                tracing::info!(correlation_id, action, status, code, micros, "refused")
            }
            Err(code) => tracing::error!(correlation_id, action, status, code, micros, "failed"),
        }
        self.metrics.observe(action, status, took);
    }
}

fn linger(mut body: impl Body<Data: Send, Error: Send> + Unpin + Send + 'static, headers: &HeaderMap) {
    if !body.is_end_stream() && !headers.contains_key(header::EXPECT) {
        tokio::spawn(tokio::time::timeout(
            LINGER,
            async move { while let Some(Ok(_)) = body.frame().await {} },
        ));
    }
}
