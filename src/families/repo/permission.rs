//! A human's approval for the command of an agent that is not in the green lane.

use docket_contracts::activity::{Evidence, EvidenceKind};
use docket_contracts::autonomy::{ApprovalStatus, Capability, DEFAULT_EXPIRY_SECONDS, NewRequest};
use docket_contracts::identity::{Identity, Surface, Trust};
use docket_contracts::repo::{CommandType, ErrorCode};
use docket_contracts::{Code, Error, Id};
use docket_projections::repo::{ApprovalRequested, Happened, Repo, raised_approval};

use crate::families::autonomy::{Request, approvals};
use crate::operation::json::Json;
use crate::operation::{Decision, canonical};
use crate::store::{Author, Extras};

/// What an agent wants to run.
pub struct Wanted<'a> {
    pub kind: CommandType,
    pub repo: Option<&'a Repo>,
    /// All that an idempotency key guards.
    pub payload: &'a Json<'static>,
    pub reason: Option<&'a str>,
}

/// Uses up the approval for this very command and gives its id; or else refuses, raising one if there is none.
pub fn approved(wanted: &Wanted, can_ask: bool, decision: &mut Decision) -> Result<Id, Error> {
    let (key, deny) = (&decision.caller.key, |problem: &str| ErrorCode::PolicyDenied.because(problem));
    let (Some(tenant_slot), Some(subject), true) = (key.tenant_slot.clone(), key.subject.clone(), can_ask)
    else {
        return Err(deny(
            "an agent outside the green lane needs a human's approval, which takes HUX-05 and a key that is bound to an owner",
        ));
    };
    let owner = Identity {
        tenant_slot,
        subject,
        surface: key.surface.unwrap_or(Surface::Worker),
        trust: key.trust.unwrap_or(Trust::Worker),
    };
    let hash = canonical::argument_hash(wanted.kind.as_str(), wanted.payload)
        .map_err(|error| Code::Unprocessable.at("command.params", error))?;

    // Only one that was raised here is looked at, so an agent cannot pass off an approval of its own wording.
    let raised = raised_approval(&key.actor.id, &hash).get(decision.views())?;
    let earlier =
        raised.map(|id| approvals::current(decision.transaction, &owner, &id)).transpose()?.flatten();
    let now = decision.transaction.now();
    let earlier = earlier.filter(|it| {
        it.state.is_open() || it.state.status == ApprovalStatus::Denied && now < it.state.expires_at
    });
    earlier.iter().for_each(|approval| decision.caller.author.join(&approval.state.correlation_id));
    let author = Author::new(decision.caller.author.correlation_id().into(), &key.actor, Some(owner));

    let (id, problem) = match earlier {
        Some(approval) if approval.state.status == ApprovalStatus::Approved => {
            let id = approval.state.id.clone();
            return approvals::use_up(decision.transaction, &author, approval, None).map(|()| id);
        }
        Some(denied) if denied.state.status == ApprovalStatus::Denied => {
            let until = denied.state.expires_at;
            (
                denied.state.id,
                format!("a human has denied this command; it can be asked for again from {until}"),
            )
        }
        Some(pending) => (pending.state.id, "this command is waiting for a human's approval".into()),
        None => (
            raise(wanted, &hash, &author, decision)?,
            "this command needs a human's approval; send it again once that is given".into(),
        ),
    };
    decision.keep_despite_refusal();
    Err(deny(&problem).with("approval_id", &*id))
}

fn raise(
    Wanted { kind, repo, payload, reason }: &Wanted,
    hash: &str,
    author: &Author,
    decision: &mut Decision,
) -> Result<Id, Error> {
    let (actor_id, registered) = (decision.caller.key.actor.id.clone(), repo.map(|repo| &repo.registered));
    let param =
        |name| if let Json::String(text) = payload.get("params")?.get(name)? { Some(text) } else { None };
    let change = param("task_id").or(param("workplan_id")).zip(param("status"));
    let summary = [
        Some(change.map_or(format!("{actor_id} asks to run {kind}"), |(id, status)| {
            format!("{actor_id} asks to set {id} to {status}")
        })),
        registered.map(|it| format!(" in {}", it.slug)),
        reason.map(|it| format!(": {it}")),
    ];
    let request = NewRequest {
        summary: summary.into_iter().flatten().collect(),
        external: Some(true),
        evidence: Some(vec![Evidence {
            kind: EvidenceKind::ToolCall,
            id: kind.as_str().into(),
            hash: Some(hash.into()),
        }]),
        tool: Some(kind.as_str().into()),
        arguments: None,
    };
    let conversation_id =
        registered.map_or("repo:new".into(), |it| format!("repo:{}", it.uuid)).parse().expect("it is an id");
    let capability: Capability = kind.as_str().parse().expect("a command's type is a capability");
    let about = (conversation_id, decision.transaction.new_id("run"), capability);
    let (approval_id, _) = Request::new(about, request, Some((*payload).clone()), DEFAULT_EXPIRY_SECONDS)?
        .raise(decision, author)?;

    let cause = decision.caller.cause(registered.map(|it| it.uuid).unwrap_or_default(), decision.transaction);
    let payload = ApprovalRequested {
        kind: *kind,
        actor_id,
        argument_hash: hash.into(),
        approval_id: approval_id.clone(),
    };
    decision.append(&Happened { cause, payload }, Extras::default()).map(|_| approval_id)
}
