//! Who is calling, and the marks that a caller puts on a request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Id;

checked_string! {
    TenantSlot, "^slot-[0-9]{1,10}$", "slot-N, where N has 1 to 10 digits",
    |text| text.strip_prefix("slot-")
        .is_some_and(|n| (1..=10).contains(&n.len()) && n.bytes().all(|byte| byte.is_ascii_digit()))
}

checked_string! {
    Subject, "^usr_[0-9a-fA-F]{16,64}$", "usr_ and then 16 to 64 hex digits",
    |text| text.strip_prefix("usr_")
        .is_some_and(|hex| (16..=64).contains(&hex.len()) && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

checked_string! {
    /// An idempotency key or a correlation id.
    Token, "^[ -~]{1,128}$", "1 to 128 printable ASCII characters",
    |text| (1..=128).contains(&text.len()) && text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

vocabulary! {
    Surface { Chat = "chat", Worker = "worker", Telegram = "telegram", Voice = "voice" }
}

vocabulary! {
    /// The hop that holds a key.
    Trust { Router = "router", Relay = "relay", Worker = "worker" }
}

/// Who a request was made for, and through what. The owner is the tenant slot and the subject.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    pub tenant_slot: TenantSlot,
    pub subject: Subject,
    pub surface: Surface,
    pub trust: Trust,
}

impl TenantSlot {
    /// That of the one person on a laptop.
    pub fn local() -> Self {
        Self("slot-1".into())
    }
}

impl Subject {
    /// The one person on a laptop.
    pub fn local() -> Self {
        Self("usr_0000000000000001".into())
    }
}

impl Identity {
    pub fn is_human(&self) -> bool {
        self.trust != Trust::Worker && self.surface != Surface::Worker
    }
}

vocabulary! {
    ActorType { Human = "human", Agent = "agent", Service = "service" }
}

impl ActorType {
    /// How the id of such an actor begins.
    pub const fn id_prefix(self) -> &'static str {
        match self {
            Self::Human => "user-",
            Self::Agent => "agt-",
            Self::Service => "svc-",
        }
    }
}

/// The holder of a key, as records name it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Actor {
    #[serde(rename = "type")]
    pub kind: ActorType,
    /// Begins with `user-`, `agt-` or `svc-`, according to the type.
    pub id: Id,
}
