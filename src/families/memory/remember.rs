use docket_contracts::autonomy::PolicyScope;
use docket_contracts::kept::New;
use docket_contracts::memory::*;
use docket_contracts::{Code, Error};
use docket_projections::kept::Stored;
use docket_projections::privacy;

use super::rules;
use crate::families::kept::text::{InParts, Opened, scrubbed};
use crate::families::kept::{One, records};
use crate::operation::*;
use crate::search::fold_topic;
use crate::store::Extras;

pub struct Remember {
    terms: MemoryTerms,
    text: MemoryText,
    /// Of the memory that it is an edit of.
    old_text: Opened,
    stored_text: Vec<u8>,
}

impl Operation for Remember {
    const DESCRIPTOR: Descriptor =
        rules::route("memory.create", Method::Post, "/hux/v1/memory", Access::AnyHop(Reach::Conversation))
            .body(BODY_LIMIT)
            .creates()
            .if_match("For an edit, the revision of the memory that it supersedes.")
            .help("Keeps a memory, proposes it, or records that it was declined.");

    type Params = NoParams;
    type Body = InParts<New<MemoryTerms, MemoryText>>;
    /// The memory's position.
    type Outcome = u64;
    type Reply = One<Memory>;

    fn validate(Input { caller, json, .. }: Input<Self>) -> Result<Self, Error> {
        let (terms, text): (MemoryTerms, MemoryText) = (json.typed()?, json.typed()?);
        caller.admit(terms.conversation_id.as_deref().unwrap_or_default())?;
        if terms.ttl.is_some_and(|ttl| (ttl.policy == TtlPolicy::ExpiresAt) != ttl.expires_at.is_some()) {
            return Err(Code::Unprocessable
                .at("ttl.expires_at", "it goes with the policy expires_at, and with no other"));
        }
        Ok(Self { stored_text: scrubbed(&text)?, terms, text, old_text: Opened::default() })
    }

    async fn prepare(&mut self, caller: &Caller, reading: &Reading) {
        if let Some(id) = &self.terms.supersedes {
            self.old_text = Opened::of::<Memory>(caller.identity(), id, reading).await;
        }
    }

    fn decide(mut self, decision: &mut Decision) -> Result<u64, Error> {
        let old = self.edited(decision)?;
        let Self { terms, text, stored_text, .. } = self;
        let (caller, inherited) = (decision.caller.identity(), old.as_ref().map(|old| &old.state.facts));
        let ttl = terms.ttl.or(inherited.map(|old| old.ttl)).unwrap_or_default();
        if ttl.expires_at.is_some_and(|end| end <= decision.transaction.now()) {
            return Err(Code::Unprocessable.at("ttl.expires_at", "it has passed"));
        }
        let sensitivity = terms.sensitivity.or(inherited.map(|old| old.sensitivity)).unwrap_or_default();
        let approval_mode = mode(&terms, sensitivity, text.topic.as_deref(), decision)?;
        let memory = Memory {
            schema: Default::default(),
            status: match approval_mode {
                ApprovalMode::Automatic => MemoryStatus::Active,
                ApprovalMode::Ask => MemoryStatus::Proposed,
                ApprovalMode::NoStore => MemoryStatus::NoStore,
            },
            scope: terms.scope.or(inherited.map(|old| old.scope.clone())).unwrap_or_else(PolicyScope::global),
            sensitivity,
            approval_mode,
            ttl,
            retrievable: inherited.is_none_or(|old| old.retrievable),
            provenance: Provenance {
                surface: caller.surface,
                trust: caller.trust,
                conversation_id: terms.conversation_id,
                run_id: terms.run_id,
            },
            original_id: inherited.and_then(|old| old.original_id.clone()).or(terms.supersedes.clone()),
            supersedes: terms.supersedes,
            superseded_by: None,
        };

        let (id, key, author) =
            (decision.transaction.new_id("mem"), decision.content_key(None)?, &decision.caller.author);
        let record = records::first(decision.transaction, author, id, memory);
        let extras = match approval_mode {
            // The request's fingerprint is made under the key, and so goes with it.
            ApprovalMode::NoStore => Extras { erases: vec![key], ..Extras::default() },
            _ => records::with_text(key, &stored_text),
        };
        let position = decision.append(&record, extras)?;
        rules::announce(decision.transaction, author, &record.state)?;
        if let Some(old) = old.filter(|_| approval_mode == ApprovalMode::Automatic) {
            rules::supersede(old, record.state.id, decision)?;
        }
        Ok(position)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}

impl Remember {
    /// The memory that this is an edit of, whose kind and topic it takes by default.
    fn edited(&mut self, decision: &mut Decision) -> Result<Option<Stored<Memory>>, Error> {
        let Some(id) = &self.terms.supersedes else { return Ok(None) };
        let old = rules::edited(id, decision)?;
        decision.caller.admit(old.state.facts.provenance.conversation_id.as_deref().unwrap_or_default())?;
        decision.require_revision(old.state.revision)?;
        if !decision.caller.identity().is_human() {
            if !old.state.facts.retrievable {
                return Err(Code::Forbidden
                    .at("supersedes", "only a human may edit a memory that is kept out of search"));
            }
            self.terms.sensitivity = self.terms.sensitivity.max(Some(old.state.facts.sensitivity));
        }
        let old_text =
            std::mem::take(&mut self.old_text).typed_of::<_, MemoryText>(&old, decision.views())?;
        let MemoryText { kind, topic, .. } = old_text.ok_or_else(records::erased::<Memory>)?;
        (self.text.kind, self.text.topic) =
            (self.text.kind.take().or(kind), self.text.topic.take().or(topic));
        self.stored_text = scrubbed(&self.text)?;
        Ok(Some(old))
    }
}

/// The strictest mode that the request, its caller and the owner's policy call for.
fn mode(
    terms: &MemoryTerms,
    sensitivity: Sensitivity,
    topic: Option<&str>,
    decision: &Decision,
) -> Result<ApprovalMode, Error> {
    let (caller, topic) = (decision.caller.identity(), topic.map(fold_topic));
    let topics =
        privacy::policy(caller).get(decision.views())?.map(|it| it.state.facts.topics).unwrap_or_default();
    let by_policy =
        topics.iter().filter(|(name, _)| Some(fold_topic(name)) == topic).map(|(_, mode)| *mode).max();
    let laxest = match by_policy {
        _ if sensitivity == Sensitivity::Restricted => ApprovalMode::NoStore,
        Some(ApprovalMode::NoStore) => ApprovalMode::NoStore,
        _ if caller.is_human() => ApprovalMode::Automatic,
        _ if sensitivity == Sensitivity::Sensitive || terms.supersedes.is_some() => ApprovalMode::Ask,
        _ => by_policy.unwrap_or(ApprovalMode::Ask),
    };
    Ok(laxest.max(terms.approval_mode.unwrap_or(laxest)))
}
