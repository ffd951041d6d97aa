//! `/mcp`. It keeps no session, so any request may follow a restart.

use std::sync::Arc;

use docket_contracts::identity::Surface;
use docket_contracts::{Code, Error};
use futures_util::FutureExt;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Body;
use hyper::header::HeaderValue;
use hyper::{Request, header};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::{Api, Response, linger};
use crate::pipeline::{LOCAL_OWNER, Share, most_bytes, parse_body, read_up_to};
use crate::surfaces::mcp::Server;

const BODY_LIMIT: usize = 4 << 20;

impl Api {
    pub(super) async fn mcp<B>(self: &Arc<Self>, request: Request<B>) -> Result<Response, Error>
    where
        B: Body<Data: Send, Error: std::error::Error + Send + Sync + 'static> + Unpin + Send + 'static,
    {
        let (head, mut body) = request.into_parts();
        if head.headers.contains_key(header::ORIGIN) {
            return Err(Code::Forbidden.at("Origin", "no web page may call /mcp"));
        }
        let pass = self.pipeline.let_in(None, &head.headers, most_bytes(&body, BODY_LIMIT)).await?;
        let read = read_up_to(&mut body, BODY_LIMIT, self.pipeline.stall).await;
        linger(body, &head.headers);
        let body = read?;
        // The library parses on this thread, so large ones go one at a time.
        let _turn = if body.len() > crate::operation::BODY_LIMIT {
            Some(self.large_messages.lock().await)
        } else {
            None
        };
        // It would also take the last of two equal keys.
        let check = || parse_body(Some(&body[..]).filter(|it| !it.is_empty())).map(drop);
        self.pipeline.turns.aside_if_large(body.len(), check).await?;
        // The request that it stands for takes places of its own.
        drop(pass);

        let (api, mut identity) = (self.clone(), head.headers.clone());
        identity.insert(LOCAL_OWNER, HeaderValue::from_static(Surface::Worker.as_str()));
        let server = Server(Arc::new(move |mut request| {
            let passed_on = identity
                .iter()
                .filter(|(name, _)| *name == header::AUTHORIZATION || name.as_str().starts_with("x-"));
            for (name, value) in passed_on {
                request.headers_mut().append(name, value.clone());
            }
            let api = api.clone();
            async move {
                let response = api.call(request.map(Full::new), Share::Whole).await;
                let status = response.status();
                Ok((
                    status,
                    response
                        .into_body()
                        .collect()
                        .await
                        .map_err(anyhow::Error::from_boxed)?
                        .to_bytes()
                        .into(),
                ))
            }
            .boxed()
        }));
        // Any name may lead here, since a request gets nowhere without its key.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .disable_allowed_hosts();
        let service = StreamableHttpService::new(
            move || Ok(server.clone()),
            Arc::new(NeverSessionManager::default()),
            config,
        );
        let response = service.handle(Request::from_parts(head, Full::new(body))).await;
        Ok(response.map(|body| Either::Right(body.map_err(|never| match never {}).boxed_unsync())))
    }
}
