//! Whether an operation is on, and who may call it.

use docket_contracts::access::{Key, Scope};
use docket_contracts::cards::Cards;
use docket_contracts::identity::{ActorType, Identity, Trust};
use docket_contracts::{Code, Error};

use super::{Caller, Descriptor, Method};
use crate::store::Reserve;

/// Who may call an operation. There is no default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Any HUX caller, worker trust included.
    AnyHop(Reach),
    /// Router and relay trust.
    TrustedHop(Reach),
    /// Router and relay trust, on a surface that a person uses.
    Human(Reach),
    /// A key with this scope. It needs no HUX identity.
    Scope(Scope),
    /// The body says which scope is needed, and the operation requires it.
    ScopeOfCommand,
    AnyKey,
}

impl Access {
    /// None unless it is a HUX operation.
    pub const fn reach(self) -> Option<Reach> {
        match self {
            Self::AnyHop(reach) | Self::TrustedHop(reach) | Self::Human(reach) => Some(reach),
            Self::Scope(_) | Self::ScopeOfCommand | Self::AnyKey => None,
        }
    }
}

/// How much of an owner's data an operation touches, for keys that are confined to a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Nothing,
    /// One conversation, which the operation passes to [`super::Caller::admit`].
    Conversation,
    /// More than that, so confined keys are refused.
    Owner,
}

impl Descriptor {
    pub fn admit(&self, cards: &Cards, key: &Key, is_human: bool) -> Result<(), Error> {
        if let Some(card) = self.card.filter(|_| !self.always_on)
            && let Some(missing) = cards.first_missing(card)
        {
            let message = format!(
                "this route is part of {card}, which is off: the server's --cards does not name {missing}"
            );
            return Err(Code::FlagOff.because(message).with("card", card.as_str()));
        }
        let watches = self.watchable && key.has(Scope::ApprovalsWatch);
        match self.access {
            Access::Scope(scope) => require(key, scope),
            access if access.reach().is_some() && key.trust.is_none() && !watches => Err(no_trust()),
            Access::TrustedHop(_) if key.trust == Some(Trust::Worker) => {
                Err(Code::Forbidden.because("worker trust does not reach this route"))
            }
            Access::Human(_) if !is_human => Err(Code::Forbidden
                .because("only a human may do this: router or relay trust, on chat, telegram or voice")),
            access if access.reach() == Some(Reach::Owner) && key.conversation_id.is_some() => {
                Err(confined(key))
            }
            _ => Ok(()),
        }
    }

    /// Whether a request with a body of that size may use the disk's reserve.
    pub fn may_use(&self, reserve: &Reserve, caller: &Caller, bytes: usize) -> bool {
        let is_a_person =
            caller.is_human() || caller.key.actor.kind == ActorType::Human || caller.key.has(Scope::LogRead);
        if is_a_person {
            self.urgent || self.method == Method::Get
        } else {
            self.urgent && reserve.lend(bytes)
        }
    }
}

impl Caller {
    pub fn is_human(&self) -> bool {
        self.author.identity().is_some_and(Identity::is_human)
    }

    /// Refuses a key that is confined to another conversation.
    pub fn admit(&self, conversation: &str) -> Result<(), Error> {
        match &self.key.conversation_id {
            Some(only) if **only != *conversation => Err(confined(&self.key)),
            _ => Ok(()),
        }
    }

    pub fn require(&self, scope: Scope) -> Result<(), Error> {
        require(&self.key, scope)
    }
}

pub fn no_trust() -> Error {
    Code::Unauthorized.at("Authorization", "the key has no trust, so it reaches no HUX route")
}

pub fn confined(key: &Key) -> Error {
    let only = key.conversation_id.as_deref().unwrap_or_default();
    Code::Forbidden.because(format!("this key is confined to the conversation {only}"))
}

fn require(key: &Key, scope: Scope) -> Result<(), Error> {
    let lacking =
        || Code::Forbidden.because(format!("this key lacks the scope {scope}")).with("scope", scope.as_str());
    key.has(scope).then_some(()).ok_or_else(lacking)
}
