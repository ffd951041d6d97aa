//! The policy port: whether an actor that has the scope for a repo command may run it.

use std::time::Duration;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use docket_contracts::identity::{Actor, ActorType};
use docket_contracts::{Code, Error};
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::CONTENT_TYPE;
use hyper::{Request, Uri};
use serde::Serialize;
use serde_json::{Value, json};

use crate::net::HttpClient;

const MOST_REPLY_BYTES: usize = 64 << 10;

#[derive(Serialize)]
pub struct Question<'a> {
    pub actor: &'a Actor,
    pub lane: Option<&'a str>,
    pub scopes: Vec<String>,
    pub correlation_id: &'a str,
    /// Its `type`, `repo`, `params`, `force` and `reason`.
    pub command: Value,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    Allow,
    Deny,
    /// Only with a human's approval.
    Ask,
}

#[async_trait]
pub trait PolicyPort: Send + Sync {
    /// No answer is an error, and never leave.
    async fn judge(&self, question: &Question<'_>) -> Result<Permission, Error>;
}

/// Humans, services and agents in the green lane may use their scopes.
pub struct Allowlist;

#[async_trait]
impl PolicyPort for Allowlist {
    async fn judge(&self, Question { actor, lane, .. }: &Question<'_>) -> Result<Permission, Error> {
        Ok(if actor.kind != ActorType::Agent || *lane == Some("green") {
            Permission::Allow
        } else {
            Permission::Ask
        })
    }
}

/// A service with the shape of OPA's data API.
pub struct PolicyService {
    url: Uri,
    client: HttpClient,
    timeout: Duration,
}

impl PolicyService {
    pub fn new(url: &str, timeout: Duration) -> anyhow::Result<Self> {
        Ok(Self { url: url.parse()?, client: HttpClient::to(url)?, timeout })
    }

    async fn ask(&self, question: &Question<'_>) -> anyhow::Result<bool> {
        let request = Request::post(&self.url).header(CONTENT_TYPE, "application/json");
        let request = request.body(Full::from(json!({"input": question}).to_string()))?;
        let response = self.client.send(request).await.ok().context("it cannot be reached")?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let body = Limited::new(response.into_body(), MOST_REPLY_BYTES)
            .collect()
            .await
            .ok()
            .context("its answer cannot be read")?;
        let answer: Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
        answer["result"].as_bool().context("its answer has no boolean `result`")
    }
}

#[async_trait]
impl PolicyPort for PolicyService {
    async fn judge(&self, question: &Question<'_>) -> Result<Permission, Error> {
        match tokio::time::timeout(self.timeout, self.ask(question)).await.context("it is past its deadline")
        {
            Ok(Ok(true)) => Ok(Permission::Allow),
            Ok(Ok(false)) => Ok(Permission::Deny),
            Ok(Err(cause)) | Err(cause) => {
                Err(Code::Unavailable.because(format!("the policy service gave no decision: {cause}")))
            }
        }
    }
}
