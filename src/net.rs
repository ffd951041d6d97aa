//! The HTTP client that the command line, the policy port and the nodes share.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::{Request, Response};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub enum HttpClient<B = Full<Bytes>> {
    Plain(Client<HttpConnector, B>),
    Tls(Client<HttpsConnector<HttpConnector>, B>),
}

impl<B> HttpClient<B>
where
    B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Unpin + Send + 'static,
{
    /// Only for `https` does it load the system's certificates, which takes longer than a whole command.
    pub fn to(url: &str) -> anyhow::Result<Self> {
        let (mut tcp, builder) = (HttpConnector::new(), Client::builder(TokioExecutor::new()));
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_nodelay(true);
        if url.starts_with("http://") {
            return Ok(Self::Plain(builder.build(tcp)));
        }
        anyhow::ensure!(url.starts_with("https://"), "the URL {url} must begin with http:// or https://");
        tcp.enforce_http(false);
        let tls = HttpsConnectorBuilder::new()
            .with_provider_and_native_roots(rustls::crypto::aws_lc_rs::default_provider())?;
        Ok(Self::Tls(builder.build(tls.https_only().enable_http1().wrap_connector(tcp))))
    }

    pub async fn send(&self, request: Request<B>) -> anyhow::Result<Response<Incoming>> {
        Ok(match self {
            Self::Plain(client) => client.request(request).await?,
            Self::Tls(client) => client.request(request).await?,
        })
    }
}
