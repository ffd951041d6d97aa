//! MCP: each tool call is one request to the pipeline, under the caller's own key.

mod tools;

use std::sync::Arc;

use bytes::Bytes;
use docket_contracts::access::OwnKey;
use futures_util::future::BoxFuture;
use hyper::{Request, StatusCode};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;

use crate::families::access::GetOwnKey;
use crate::operation::Operation;
use tools::TOOLS;

const INSTRUCTIONS: &str = "Docket keeps this user's tasks, memories, artifacts and research. A command that answers \
    policy_denied with an approval_id is waiting for a human: tell the user, and send the same call again once it is approved.";

/// Adds the key to a request that has only a path, and gives the reply.
pub type Send = dyn Fn(Request<Bytes>) -> BoxFuture<'static, anyhow::Result<(StatusCode, Vec<u8>)>>
    + std::marker::Send
    + Sync;

#[derive(Clone)]
pub struct Server(pub Arc<Send>);

impl Server {
    async fn ask(&self, request: Request<Bytes>) -> anyhow::Result<(StatusCode, Value)> {
        let (status, body) = self.0(request).await?;
        let not_ours = |_| anyhow::anyhow!("the server answered {status}, and not as Docket does");
        Ok((status, serde_json::from_slice(&body).map_err(not_ours)?))
    }

    async fn own_key(&self) -> anyhow::Result<OwnKey> {
        let (status, reply) = self.ask(Request::get(GetOwnKey::DESCRIPTOR.path).body(Bytes::new())?).await?;
        anyhow::ensure!(status.is_success(), "{}", reply["message"].as_str().unwrap_or(status.as_str()));
        Ok(serde_json::from_value(reply)?)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("docket", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let key =
            self.own_key().await.map_err(|error| ErrorData::internal_error(format!("{error:#}"), None))?;
        Ok(ListToolsResult::with_all_items(
            TOOLS.iter().filter(|tool| tool.is_for(&key)).map(|tool| tool.shown.clone()).collect(),
        ))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = TOOLS.iter().find(|tool| tool.shown.name == call.name);
        let tool =
            tool.ok_or_else(|| ErrorData::invalid_params(format!("no tool is named {}", call.name), None))?;
        // A failure is a result too, so that the model can read it and try again.
        let result = match async { self.ask(tool.request(call.arguments.unwrap_or_default())?).await }.await {
            Ok((status, reply)) if status.is_success() => CallToolResult::structured(reply),
            Ok((_, refusal)) => CallToolResult::structured_error(refusal),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        };
        Ok(result.into())
    }
}
