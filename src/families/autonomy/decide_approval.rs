use docket_contracts::autonomy::{
    Approval, ApprovalState, ApprovalStatus, Choice, Grant, NewDecision, OfApproval, PolicyScope, Ruling,
};
use docket_contracts::cards::Card;
use docket_contracts::{Code, Error, Id};
use docket_projections::autonomy::policies::policy;
use docket_projections::autonomy::runs::RunGranted;

use super::rules::{approvals, policies, terms};
use crate::operation::*;
use crate::store::Extras;

pub struct DecideApproval {
    id: Id,
    choice: Choice,
}

impl Operation for DecideApproval {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "approvals.decide",
        Method::Post,
        "/hux/v1/approvals/{id}/decision",
        Access::Human(Reach::Conversation),
    )
    .card(Card::Autonomy)
    .body(BODY_LIMIT)
    .if_match("The approval's revision. It is optional.")
    .urgent()
    .help("Approves or denies a pending approval.");

    type Params = OfApproval;
    type Body = NewDecision;
    /// The position of its new revision.
    type Outcome = u64;
    type Reply = Revised<Rendered<Approval>>;

    fn validate(Input { caller, params, body, .. }: Input<Self>) -> Result<Self, Error> {
        // That choice writes the global policy, which is beyond any one conversation.
        if body.choice == Choice::Always {
            policies::admit(caller, &PolicyScope::global())?;
        }
        Ok(Self { id: params.id, choice: body.choice })
    }

    fn can_wait(&self) -> bool {
        self.choice != Choice::Deny
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        let mut approval = approvals::find(decision, &self.id)?;
        decision.caller.author.join(&approval.state.correlation_id);
        let ApprovalState { status, revision, .. } = approval.state;
        decision.check_revision(revision)?;
        if status != ApprovalStatus::Pending {
            let problem = format!("the approval is {status}, and only a pending one can be decided");
            return Err(Code::Conflict
                .because(problem)
                .with("status", status.as_str())
                .with("revision", revision));
        }
        let state = &mut approval.state;
        state.choice = Some(self.choice);
        (state.decided_by, state.decided_at) =
            (Some(decision.caller.identity().clone()), Some(decision.transaction.now()));
        if !state.external && !state.capability.is_external() {
            grant(decision, self.choice, state)?;
        }
        let status =
            if self.choice == Choice::Deny { ApprovalStatus::Denied } else { ApprovalStatus::Approved };
        approvals::resolve(decision.transaction, &decision.caller.author, approval, status)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}

/// What a choice allows beyond the one call.
fn grant(decision: &mut Decision, choice: Choice, approval: &ApprovalState) -> Result<(), Error> {
    let capability = approval.capability.clone();
    match choice {
        Choice::Once | Choice::Deny => Ok(()),
        Choice::Run => {
            let granted =
                RunGranted { run_id: approval.run_id.clone(), capability, approval_id: approval.id.clone() };
            decision.append(&granted, Extras::default()).map(drop)
        }
        Choice::Always => {
            let in_force = policy(&approval.identity, &PolicyScope::global()).get(decision.views())?;
            let (mut terms, replaced) =
                in_force.map(|policy| (policy.terms, policy.revision)).unwrap_or_default();
            terms.grants.retain(|grant| grant.capability != capability || grant.decision != Ruling::Allow);
            terms.grants.push(Grant {
                capability,
                decision: Ruling::Allow,
                expires_at: None,
                granted_by: approval.decided_by.clone(),
            });
            terms::check_len("choice", terms.grants.len())?;
            policies::set(decision, PolicyScope::global(), terms, replaced).map(drop)
        }
    }
}
