//! Reaches the pipeline: through the server that holds the store, or else in this process.

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use docket_contracts::page::Limit;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Global, Usage, output, read_text};
use crate::effects;
use crate::families::repo::Submit;
use crate::instance::Instance;
use crate::net::HttpClient;
use crate::operation::{Media, Method, Operation};
use crate::settings::Settings;
use crate::store::{Folder, Manifest, StoreError};
use crate::surfaces::http::Api;

/// How long to wait for a server that is starting, or for another command to finish.
const PATIENCE: Duration = Duration::from_secs(60);

pub type Chunks = BoxStream<'static, io::Result<Bytes>>;

pub enum Link {
    Server(String),
    InProcess(Box<Instance>),
}

impl Link {
    /// Finds an existing store.
    pub async fn find(global: &Global) -> anyhow::Result<Self> {
        let folder = global.folder();
        if global.url().is_none() && Manifest::read(&folder)?.is_none() {
            bail!(
                "{} holds no store; name one with --data, or make one with `docket serve`",
                folder.path().display()
            );
        }
        Self::find_or_found(global).await
    }

    pub async fn find_or_found(global: &Global) -> anyhow::Result<Self> {
        match global.url() {
            Some(url) if url.starts_with("http://") || url.starts_with("https://") => Ok(Self::Server(url)),
            Some(url) => Err(Usage(format!("the URL {url} must begin with http:// or https://")).into()),
            None => {
                let (folder, is_new) = (global.folder(), !global.folder().manifest().exists());
                let link = Self::to_folder(&folder).await?;
                if is_new {
                    output::hint(format_args!("made a new store in {}", folder.path().display()));
                }
                Ok(link)
            }
        }
    }

    async fn to_folder(folder: &Folder) -> anyhow::Result<Self> {
        let (settings, started) = (Settings::read(folder)?, Instant::now());
        let _progress = output::progress("{spinner} opening the store");
        loop {
            let error = match Instance::open(folder, &settings) {
                Ok(instance) => return Ok(Self::InProcess(Box::new(instance))),
                Err(error) => error,
            };
            match (error.downcast_ref(), folder.server_url()) {
                (Some(StoreError::InUse { .. }), Some(url)) => return Ok(Self::Server(url)),
                (Some(StoreError::InUse { .. }), None) if started.elapsed() < PATIENCE => {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                _ => return Err(error),
            }
        }
    }
}

/// The server's refusal, in what the errors of both contracts have in common.
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{} ({code}, {}correlation id {correlation_id})", output::plain(message), approval_in(details))]
pub struct Refused {
    #[serde(skip)]
    pub status: StatusCode,
    code: String,
    message: String,
    correlation_id: String,
    #[serde(default)]
    details: Value,
}

fn approval_in(details: &Value) -> String {
    details["approval_id"].as_str().map(|id| format!("approval {}, ", output::plain(id))).unwrap_or_default()
}

pub struct Client {
    pub link: Link,
    authorization: HeaderValue,
}

impl Client {
    pub async fn connect(global: &Global) -> anyhow::Result<Self> {
        Self::over(Link::find(global).await?, global)
    }

    pub fn over(link: Link, global: &Global) -> anyhow::Result<Self> {
        let folder = global.folder();
        let key = match global.key()? {
            Some(key) => key,
            // The folder's key goes to the folder's own server and to no other.
            None if global.url().is_none_or(|url| Some(url) == folder.server_url()) => {
                read_text(&folder.bearer_key("operator"))?
            }
            None => return Err(Usage("a server named by URL needs --key-file or DOCKET_KEY".into()).into()),
        };
        ensure!(!key.trim().is_empty(), "the key file is empty");
        let authorization = format!("Bearer {}", key.trim()).try_into();
        Ok(Self {
            link,
            authorization: authorization.map_err(|_| anyhow!("the key must be one line of text"))?,
        })
    }

    /// Gives the body of a reply that is a success, as it arrives.
    pub async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> anyhow::Result<Chunks> {
        let request = |uri: &str| {
            let request = Request::builder()
                .method(method.as_str())
                .uri(uri)
                .header(AUTHORIZATION, &self.authorization);
            request.header(CONTENT_TYPE, Media::Json.content_type()).body(Full::<Bytes>::from(body))
        };
        let (status, chunks) = match &self.link {
            Link::Server(url) => {
                let sent = HttpClient::to(url)?.send(request(&format!("{url}{path}"))?).await;
                split(sent.with_context(|| format!("cannot reach the server at {url}"))?)
            }
            Link::InProcess(instance) => {
                let (api, request, mut response) =
                    (Api::new(instance.pipeline.clone()), request(path)?, None);
                let answer = async { response = Some(api.handle(request).await) };
                // With no server, a repo command is run here; nothing else sets an effect off.
                match path == Submit::DESCRIPTOR.path {
                    true => effects::repo::run_until(&instance.pipeline.services, false, answer).await,
                    false => answer.await,
                }
                instance.pipeline.record_tally();
                split(response.expect("it was awaited"))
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

    pub async fn get_if_there<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Option<T>> {
        match self.get(path).await {
            Err(error)
                if error.downcast_ref().is_some_and(|it: &Refused| it.status == StatusCode::NOT_FOUND) =>
            {
                Ok(None)
            }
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
}

fn split<B>(response: Response<B>) -> (StatusCode, Chunks)
where
    B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    (response.status(), response.into_body().into_data_stream().map_err(io::Error::other).boxed())
}

pub async fn whole(chunks: Chunks) -> io::Result<Vec<u8>> {
    Ok(chunks.try_collect::<Vec<_>>().await?.concat())
}

/// A path with a query; pairs that have no value are left out.
pub fn with_query(path: &str, pairs: impl Serialize) -> String {
    format!("{path}?{}", serde_urlencoded::to_string(pairs).expect("the pairs are flat"))
}
