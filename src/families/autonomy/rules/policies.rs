//! How the policies over a run add up.

use docket_contracts::autonomy::{Capability, Level, Policy, PolicyScope, Ruling, Terms};
use docket_contracts::identity::Identity;
use docket_contracts::{Error, Id, Time};
use docket_projections::Snapshot;
use docket_projections::autonomy::policies;
use docket_projections::autonomy::runs::RunState;
use docket_projections::conversations::project_of;
use docket_projections::views::{ViewError, Views};

use super::folders;
use crate::operation::{Caller, Decision};
use crate::store::Extras;

/// Where a policy could be set over a run.
pub struct Layer {
    /// None for the tenant's ceiling.
    pub scope: Option<PolicyScope>,
    /// For a conversation, the project that it is in.
    project: Option<PolicyScope>,
    pub terms: Option<Terms>,
}

/// The layers over a run, the narrowest first.
pub struct Policies(pub Vec<Layer>);

impl Policies {
    /// An ancestor's conversation has a say too, so that no child escapes its policy by moving.
    pub fn over(lineage: &[RunState], views: &dyn Views) -> Result<Self, ViewError> {
        Self::over_conversations(&lineage[0].identity, lineage.iter().map(|run| &run.conversation_id), views)
    }

    pub fn over_conversations<'a>(
        owner: &Identity,
        conversations: impl IntoIterator<Item = &'a Id>,
        views: &dyn Views,
    ) -> Result<Self, ViewError> {
        let (mut scopes, mut layers) = (Vec::new(), Vec::<Layer>::new());
        for conversation in conversations {
            let project = project_of(owner, conversation, views)?.as_ref().map(PolicyScope::of_project);
            scopes.push((PolicyScope::of_conversation(conversation), project.clone()));
            scopes.extend(project.map(|project| (project, None)));
        }
        for (scope, project) in scopes.into_iter().chain([(PolicyScope::global(), None)]) {
            if layers.iter().all(|layer| layer.scope.as_ref() != Some(&scope)) {
                let terms = policies::policy(owner, &scope).get(views)?.map(|policy| policy.terms);
                layers.push(Layer { scope: Some(scope), project, terms });
            }
        }
        let terms = policies::ceiling(&owner.tenant_slot).get(views)?.map(|ceiling| ceiling.terms);
        layers.push(Layer { scope: None, project: None, terms });
        Ok(Self(layers))
    }

    pub fn terms(&self) -> impl Iterator<Item = &Terms> + Clone {
        self.0.iter().filter_map(|layer| layer.terms.as_ref())
    }

    pub fn denies(&self, capability: &Capability, now: Time) -> bool {
        self.terms().any(|terms| ruling(terms, capability, now) == Some(Ruling::Deny))
    }

    /// Whether a local call that is not denied goes through without asking.
    pub fn allows(&self, run: &RunState, capability: &Capability, now: Time) -> bool {
        let [narrower @ .., global, ceiling] = &self.0[..] else { return false };
        let mut conversations =
            narrower.iter().filter(|it| it.scope.as_ref().and_then(PolicyScope::conversation).is_some());
        let allows_in = |conversation: &Layer| {
            let project = narrower.iter().find(|layer| layer.scope == conversation.project);
            let mut narrowest_first = [Some(conversation), project, Some(global)]
                .into_iter()
                .flatten()
                .filter_map(|layer| layer.terms.as_ref());
            let granted = narrowest_first.clone().find_map(|terms| ruling(terms, capability, now));
            let level = narrowest_first.next().map(|terms| terms.level).unwrap_or_default();
            granted.map_or(level.allows(capability), |ruling| ruling == Ruling::Allow)
        };
        let (by_owner, ceiling) =
            (run.allowed.contains(capability) || conversations.all(allows_in), ceiling.terms.as_ref());
        by_owner
            && ceiling.is_none_or(|terms| {
                terms.level.allows(capability) && ruling(terms, capability, now).is_none()
            })
    }

    /// A file call that does not say what it touches is outside any scope.
    pub fn keeps_within_scope(&self, touches_files: bool, paths: &[String]) -> bool {
        let mut scopes = self.terms().filter_map(|terms| terms.budgets.scope.as_ref());
        scopes.all(|scope| !(paths.is_empty() && touches_files) && folders::all_within(paths, &scope.paths))
    }
}

/// The level that holds in a scope that has no policy of its own.
pub fn inherited_level(owner: &Identity, scope: &PolicyScope, views: &dyn Views) -> Result<Level, ViewError> {
    let conversation = scope.conversation().and_then(|id| id.parse::<Id>().ok());
    let Policies(layers) = Policies::over_conversations(owner, &conversation, views)?;
    Ok(layers
        .into_iter()
        .find_map(|layer| layer.scope.and(layer.terms))
        .map(|terms| terms.level)
        .unwrap_or_default())
}

/// The strictest of a policy's live grants for the capability.
fn ruling(terms: &Terms, capability: &Capability, now: Time) -> Option<Ruling> {
    let live = terms.grants.iter().filter(|grant| grant.expires_at.is_none_or(|end| now < end));
    live.filter(|grant| grant.capability == *capability).map(|grant| grant.decision).max()
}

/// Refuses a key that is confined to a conversation, unless the scope is that conversation.
pub fn admit(caller: &Caller, scope: &PolicyScope) -> Result<(), Error> {
    caller.admit(scope.conversation().unwrap_or_default())
}

/// Appends the revision after `replaced`, and gives its position.
pub fn set(decision: &mut Decision, scope: PolicyScope, terms: Terms, replaced: u64) -> Result<u64, Error> {
    let (identity, updated_at) = (decision.caller.identity().clone(), decision.transaction.at());
    let state =
        Policy { schema: Default::default(), scope, revision: replaced + 1, identity, updated_at, terms };
    decision.append(&Snapshot { state, content_at: None }, Extras::default())
}
