//! The keys that callers hold.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::identity::{Actor, Subject, Surface, TenantSlot, Token, Trust};
use crate::{Id, Time};

vocabulary! {
    Scope {
        LogRead = "log:read",
        LogContent = "log:content",
        LogAdmin = "log:admin",
        ApprovalsWatch = "approvals:watch",
        RepoRead = "repo:read",
        RepoRegister = "repo:register",
        RepoReconcile = "repo:reconcile",
        RepoLifecycle = "repo:command:lifecycle",
        RepoWorkStatus = "repo:command:work_status",
        RepoWritebackIds = "repo:command:writeback_ids",
        RepoAgentAssign = "repo:command:agent_assign",
        RepoAdmin = "repo:admin",
    }
}

impl Scope {
    pub fn includes(self, other: Scope) -> bool {
        match self {
            Self::LogAdmin => other.as_str().starts_with("log:"),
            Self::RepoAdmin => other.as_str().starts_with("repo:"),
            _ => self == other,
        }
    }
}

/// A key to make. An unknown field is refused, since a misspelt limit would silently not apply.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    pub name: Id,
    /// Without it the key reaches no HUX route.
    pub trust: Option<Trust>,
    /// Binds the tenant: its header may be left out, and may not differ.
    pub tenant_slot: Option<TenantSlot>,
    /// Binds the subject likewise.
    pub subject: Option<Subject>,
    /// Binds the surface likewise.
    pub surface: Option<Surface>,
    /// Confines the key to one conversation.
    pub conversation_id: Option<Id>,
    pub expires_at: Option<Time>,
    #[serde(default)]
    pub scopes: Vec<Scope>,
    /// By default the service `svc-NAME`, or with worker trust the agent `agt-NAME`.
    pub actor: Option<Actor>,
    pub lane: Option<Id>,
    /// Used unless the request has an `X-Correlation-Id`.
    pub correlation_id: Option<Token>,
}

impl NewKey {
    /// A key that may do nothing.
    pub fn named(name: Id) -> Self {
        Self {
            name,
            trust: None,
            tenant_slot: None,
            subject: None,
            surface: None,
            conversation_id: None,
            expires_at: None,
            scopes: Vec::new(),
            actor: None,
            lane: None,
            correlation_id: None,
        }
    }
}

/// A key, without its secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Key {
    pub id: Id,
    pub name: Id,
    pub trust: Option<Trust>,
    pub tenant_slot: Option<TenantSlot>,
    pub subject: Option<Subject>,
    pub surface: Option<Surface>,
    pub conversation_id: Option<Id>,
    pub expires_at: Option<Time>,
    pub scopes: Vec<Scope>,
    pub actor: Actor,
    pub lane: Option<Id>,
    pub created_at: Time,
    pub revoked_at: Option<Time>,
    /// For a console session, the key that opened it. It ends when that one does.
    #[serde(default)]
    pub session_of: Option<Id>,
}

impl Key {
    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.iter().any(|held| held.includes(scope))
    }

    /// Whether it can speak for a person.
    pub fn may_be_human(&self) -> bool {
        self.trust.is_some_and(|trust| trust != Trust::Worker) && self.surface != Some(Surface::Worker)
    }

    pub fn is_live(&self, now: Time) -> bool {
        self.revoked_at.is_none() && self.expires_at.is_none_or(|end| now < end)
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct IssuedKey {
    #[serde(flatten)]
    pub record: Key,
    /// The secret. It is stored nowhere, so an idempotent repeat does not have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct OfKey {
    /// The key's id.
    pub id: Id,
}

pub const DEFAULT_OVERLAP_SECONDS: u64 = 86_400;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// The key's id.
    pub id: Id,
    /// How long the old key goes on working.
    #[schemars(extend("default" = DEFAULT_OVERLAP_SECONDS))]
    pub overlap_seconds: Option<u32>,
}

/// A key that may do all that another could.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RotatedKey {
    #[serde(flatten)]
    pub issued: IssuedKey,
    /// The old key, with its new `expires_at`.
    pub replaces: Key,
    /// The SHA-256 of the old key's secret in base64, by which to find the files that hold it.
    pub replaces_hash: String,
}

/// The caller's own key.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OwnKey {
    #[serde(flatten)]
    pub key: Key,
    /// The operations that are on and that it may call, as `/openapi.json` names them.
    pub actions: Vec<String>,
}

/// Whose console to open. By default the owner that the key is bound to, or else the local one.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSession {
    pub tenant_slot: Option<TenantSlot>,
    pub subject: Option<Subject>,
}

/// A console session, and the way into it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SessionLink {
    pub session: Key,
    /// A path on this server that signs one browser in. An idempotent repeat does not have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}
