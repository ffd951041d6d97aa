//! Policies: levels, grants and rules.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Budgets;
use crate::identity::{Identity, TenantSlot};
use crate::{Id, Time};

/// The most grants, rules or folders that one list of a policy may hold.
pub const MAX_POLICY_ENTRIES: usize = 256;

checked_string! {
    /// A kind of thing that an agent can do.
    Capability, "^[a-z0-9_.]{1,128}$", "1 to 128 of the characters a-z 0-9 _ .",
    |text| (1..=128).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'.'))
}

impl Capability {
    /// Every name that is not known to be local is external, whatever a caller says.
    pub fn is_external(&self) -> bool {
        !matches!(&**self, "read_files" | "web_search" | "write_files" | "shell" | "network" | "delegate")
    }

    pub fn touches_files(&self) -> bool {
        matches!(&**self, "read_files" | "write_files")
    }

    pub fn delegates(&self) -> bool {
        &**self == "delegate"
    }
}

checked_string! {
    /// Which of an owner's work a policy covers.
    PolicyScope, "^(global|(project|conversation):[A-Za-z0-9_.:-]{1,128})$", "global, project:ID or conversation:ID",
    |text| text == "global"
        || matches!(text.split_once(':'), Some(("project" | "conversation", id)) if id.parse::<Id>().is_ok())
}

impl PolicyScope {
    pub fn global() -> Self {
        Self("global".into())
    }

    pub fn of_conversation(id: &Id) -> Self {
        Self(format!("conversation:{id}").into())
    }

    pub fn of_project(id: &Id) -> Self {
        Self(format!("project:{id}").into())
    }

    pub fn conversation(&self) -> Option<&str> {
        self.strip_prefix("conversation:")
    }
}

vocabulary! {
    #[derive(Default)]
    Level { AskFirst = "ask_first", #[default] Safe = "safe", Autonomous = "autonomous" }
}

impl Level {
    /// Whether a local capability goes through without asking.
    pub fn allows(self, capability: &Capability) -> bool {
        match self {
            Self::AskFirst => false,
            Self::Safe => matches!(&**capability, "read_files" | "web_search"),
            Self::Autonomous => true,
        }
    }
}

vocabulary! {
    /// From the laxest to the strictest.
    Ruling { Allow = "allow", Ask = "ask", Deny = "deny" }
}

/// A ruling on one capability, which overrides the level.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub capability: Capability,
    pub decision: Ruling,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// The human who last wrote it. The server stamps this, whatever is sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub granted_by: Option<Identity>,
}

/// Tells a hook which capability a tool call uses.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Rule {
    /// The host's name for the tool, or the start of one and then `*`.
    pub tool: String,
    /// A regular expression to find in the command, path or URL, or else in the arguments as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    pub capability: Capability,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<bool>,
}

schema_tag!(RulesSchema = "hux.rules.v1");

/// The rules that hold in a conversation, in the order to try them.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Rules {
    pub schema: RulesSchema,
    pub rules: Vec<Rule>,
}

/// What a policy says. An unknown field is refused, since a misspelt limit would silently not apply.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    pub level: Level,
    #[serde(default)]
    pub grants: Vec<Grant>,
    /// For each run, together with its descendants.
    #[serde(default)]
    pub budgets: Budgets,
    /// For all the runs in the policy's scope, in each UTC day. They take no `scope`.
    #[serde(default)]
    pub daily_budgets: Budgets,
    #[serde(default)]
    pub rules: Vec<Rule>,
}

schema_tag!(PolicySchema = "hux.policy.v1");

/// An owner's policy at one scope.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Policy {
    pub schema: PolicySchema,
    pub scope: PolicyScope,
    pub revision: u64,
    pub identity: Identity,
    pub updated_at: Time,
    #[serde(flatten)]
    pub terms: Terms,
}

schema_tag!(CeilingSchema = "hux.tenant_policy.v1");

/// A bound on every owner in a tenant. It has no `allow` grant, and its daily budgets are pooled.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ceiling {
    pub schema: CeilingSchema,
    pub tenant_slot: TenantSlot,
    pub revision: u64,
    pub updated_at: Time,
    #[serde(flatten)]
    pub terms: Terms,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct AtScope {
    pub scope: PolicyScope,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct OfTenant {
    pub slot: TenantSlot,
}
