//! Calls the pipeline, over a link and under a key.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use docket_contracts::page::Limit;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Request, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::sleep;

pub use super::link::Link;
use super::{Global, Usage, output, read_text};
use crate::effects;
use crate::families::repo::Submit;
use crate::net::HttpClient;
use crate::operation::{Media, Method, Operation, new_uuid};
use crate::surfaces::http::Api;

const RETRY_AFTER: Duration = Duration::from_millis(100);

pub type Chunks = BoxStream<'static, io::Result<Bytes>>;

/// The server's refusal, in what the errors of both contracts have in common.
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{} ({code}, {}correlation id {correlation_id})", output::plain(message), approval_in(details))]
pub struct Refused {
    #[serde(skip)]
    pub status: StatusCode,
    pub code: String,
    pub message: String,
    correlation_id: String,
    #[serde(default)]
    pub details: Value,
}

impl Refused {
    pub fn approval(&self) -> Option<&str> {
        self.details["approval_id"].as_str()
    }

    /// What to do next.
    pub fn advice(&self) -> Option<&'static str> {
        Some(match (&*self.code, self.status.as_u16()) {
            (_, 401) => {
                "the key is read from --key-file, or else DOCKET_KEY, or else the data folder: keys/operator.key, router.key or worker.key"
            }
            ("flag_off", _) => "start the server with `--cards all`",
            (_, 403) if self.approval().is_none() => {
                "use another key with --key-file; an operator makes one with `docket key add`"
            }
            (_, 404) if self.message.contains("approval") => "`docket approvals list --all` shows their ids",
            (_, 404) if self.message.contains("no key") => "`docket key list` shows the keys",
            (_, 404) if self.message.contains("repositor") => "`docket repo list` shows the repositories",
            (_, 409) if self.details["field"] == "epoch" => {
                "the store was restored meanwhile, so its history differs; start anew"
            }
            (_, 409) if self.message.starts_with("If-Match") => {
                "it has changed meanwhile; get it again, and make your change to that"
            }
            (_, 429 | 503) => "try again in a moment; `docket status` shows how the server stands",
            _ => return None,
        })
    }

    pub fn is_for_lack_of_disk(error: &anyhow::Error) -> bool {
        error.downcast_ref().is_some_and(|it: &Self| it.status == 503 && it.details.get("limit").is_some())
    }

    /// Whether it is a refusal that waiting will not mend.
    pub fn lasts(error: &anyhow::Error) -> bool {
        error.downcast_ref().is_some_and(|it: &Self| !matches!(it.status.as_u16(), 429 | 502..))
    }
}

fn approval_in(details: &Value) -> String {
    details["approval_id"].as_str().map(|id| format!("approval {}, ", output::plain(id))).unwrap_or_default()
}

pub struct Client {
    pub link: Link,
    /// Sent with every request.
    pub headers: HeaderMap,
    /// For how long a request that the server is not ready for is sent again, as while nodes change their leader.
    pub patience: Duration,
    /// The store's, as of the first reply.
    pub epoch: OnceLock<String>,
    http: OnceLock<HttpClient>,
}

impl Client {
    pub async fn connect(global: &Global) -> anyhow::Result<Self> {
        Self::over(Link::find(global).await?, global)
    }

    pub fn over(link: Link, global: &Global) -> anyhow::Result<Self> {
        Self::holding(link, global, "operator")
    }

    pub fn holding(link: Link, global: &Global, name: &str) -> anyhow::Result<Self> {
        Ok(Self::with_headers(link, Self::headers_of(global, name)?))
    }

    /// With the key that is given, or else with the folder's key of that name.
    pub fn headers_of(global: &Global, name: &str) -> anyhow::Result<HeaderMap> {
        let folder = global.folder();
        let key = match global.key()? {
            Some(key) => key,
            // The folder's key goes to the folder's own server and to no other.
            None if global.url().is_none_or(|url| Some(url) == folder.server_url()) => {
                read_text(&folder.bearer_key(name))?
            }
            None => return Err(Usage("a server named by URL needs --key-file or DOCKET_KEY".into()).into()),
        };
        ensure!(!key.trim().is_empty(), "the key file is empty");
        let authorization = format!("Bearer {}", key.trim())
            .try_into()
            .map_err(|_| anyhow!("the key must be one line of text"))?;
        let headers = [
            (AUTHORIZATION, authorization),
            (CONTENT_TYPE, HeaderValue::from_static(Media::Json.content_type())),
        ];
        Ok(headers.into_iter().collect())
    }

    pub fn with_headers(link: Link, headers: HeaderMap) -> Self {
        Self { link, headers, patience: Duration::ZERO, epoch: OnceLock::new(), http: OnceLock::new() }
    }

    pub fn is_served(&self) -> bool {
        matches!(self.link, Link::Server(_))
    }

    /// Sends a request that has only a path, and gives the reply whatever its status.
    pub async fn exchange(&self, request: Request<Bytes>) -> anyhow::Result<(StatusCode, Chunks)> {
        let mut request = request.map(Full::new);
        request.headers_mut().extend(self.headers.clone());
        match &self.link {
            Link::Server(url) => {
                *request.uri_mut() = format!("{url}{}", request.uri()).try_into()?;
                let http = match self.http.get() {
                    Some(http) => http,
                    None => HttpClient::to(url).map(|http| self.http.get_or_init(|| http))?,
                };
                Ok(self.split(
                    http.send(request).await.with_context(|| format!("cannot reach the server at {url}"))?,
                ))
            }
            Link::InProcess(instance) => {
                let (api, mut response) = (Arc::new(Api::new(instance.pipeline.clone())), None);
                let is_a_repo_command = request.uri() == Submit::DESCRIPTOR.path;
                let answer = async { response = Some(api.handle(request).await) };
                // With no server, a repo command is run here; nothing else sets an effect off.
                match is_a_repo_command {
                    true => effects::repo::run_until(&instance.pipeline.services, false, answer).await,
                    false => answer.await,
                }
                instance.pipeline.record_tally();
                Ok(self.split(response.expect("it was awaited")))
            }
        }
    }

    /// Gives the body of a reply that is a success, as it arrives.
    pub async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> anyhow::Result<Chunks> {
        let (mut request, started) = (Request::builder().method(method.as_str()).uri(path), Instant::now());
        if !self.patience.is_zero() && method != Method::Get {
            request = request.header("Idempotency-Key", new_uuid().to_string());
        }
        let request = request.body(Bytes::from(body))?;
        let (status, chunks) = loop {
            match self.exchange(request.clone()).await? {
                (StatusCode::SERVICE_UNAVAILABLE, _) if started.elapsed() < self.patience => {
                    sleep(RETRY_AFTER).await
                }
                reply => break reply,
            }
        };
        if status.is_success() {
            return Ok(chunks);
        }
        let body: Value = serde_json::from_slice(&whole(chunks).await?).unwrap_or_default();
        match Refused::deserialize(body.get("error").unwrap_or(&body)) {
            Ok(refused) => Err(Refused { status, ..refused }.into()),
            Err(_) => Err(anyhow!("the server answered {status}, and not as Docket does")),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.call(Method::Get, path, Vec::new()).await
    }

    /// Calls an operation, with the values for its path.
    pub async fn post<Op: Operation, T: DeserializeOwned>(
        &self,
        ids: &[&str],
        body: impl Serialize,
    ) -> anyhow::Result<T> {
        self.call(
            Op::DESCRIPTOR.method,
            &Op::DESCRIPTOR.fill(ids.iter().copied()),
            serde_json::to_vec(&body)?,
        )
        .await
    }

    pub async fn get_if_there<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Option<T>> {
        match self.get(path).await {
            Err(error) if error.downcast_ref().is_some_and(|it: &Refused| it.code == "not_found") => Ok(None),
            found => found.map(Some),
        }
    }

    /// The items of every page of a list.
    pub async fn all<T: DeserializeOwned>(
        &self,
        path: &str,
        filters: impl Serialize,
    ) -> anyhow::Result<Vec<T>> {
        #[derive(Deserialize)]
        struct Page<T> {
            items: Vec<T>,
            /// A string or a number.
            next: Option<Value>,
        }
        let (first, mut items, mut cursor) = (with_query(path, filters), Vec::new(), String::new());
        loop {
            let page: Page<T> = self.get(&format!("{first}&limit={}&cursor={cursor}", Limit::MAX)).await?;
            items.extend(page.items);
            let Some(next) = page.next else { return Ok(items) };
            cursor = next.as_str().map_or_else(|| next.to_string(), String::from);
        }
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> anyhow::Result<T> {
        let reply = whole(self.send(method, path, body).await?).await?;
        serde_json::from_slice(&reply).context("the server's reply is not what Docket sends")
    }

    fn split<B>(&self, response: Response<B>) -> (StatusCode, Chunks)
    where
        B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
    {
        if let Some(Ok(epoch)) = response.headers().get("x-docket-epoch").map(HeaderValue::to_str) {
            self.epoch.get_or_init(|| epoch.into());
        }
        (response.status(), response.into_body().into_data_stream().map_err(io::Error::other).boxed())
    }
}

pub async fn whole(chunks: Chunks) -> io::Result<Vec<u8>> {
    Ok(chunks.try_collect::<Vec<_>>().await?.concat())
}

/// A path with a query; pairs that have no value are left out.
pub fn with_query(path: &str, pairs: impl Serialize) -> String {
    format!("{path}?{}", serde_urlencoded::to_string(pairs).expect("the pairs are flat"))
}
