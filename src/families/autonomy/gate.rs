use docket_contracts::activity::ServerKind;
use docket_contracts::autonomy::{
    Amounts, ApprovalStatus, Capability, MAX_CALL_CAPABILITIES, MAX_CALL_PATHS, Meter, NewCall, OfRun,
    Reason, Verdict,
};
use docket_contracts::cards::Card;
use docket_contracts::{Code, Error, Id};
use docket_projections::autonomy::approvals::{Call, last_closed, open_for};
use docket_projections::autonomy::budgets::UsageAdded;
use docket_projections::autonomy::runs::CallJudged;
use serde_json::json;

use super::rules::approvals::{self, Stored};
use super::rules::budget::Standing;
use super::rules::runs;
use crate::families::activity;
use crate::operation::*;
use crate::store::Extras;

pub struct Gate {
    run_id: Id,
    call: NewCall,
    external: bool,
}

impl Operation for Gate {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "runs.gate",
        Method::Post,
        "/hux/v1/runs/{id}/gate",
        Access::AnyHop(Reach::Conversation),
    )
    .card(Card::Autonomy)
    .body(BODY_LIMIT)
    .help("Says whether a call may proceed. If it may, it is counted and its approval is used up.");

    type Params = OfRun;
    type Body = NewCall;
    type Outcome = Verdict;
    type Reply = Typed<Verdict>;

    fn validate(Input { caller, params, body: call, .. }: Input<Self>) -> Result<Self, Error> {
        caller.admit(&call.conversation_id)?;
        for (field, len, limit) in [
            ("paths", call.paths.as_ref().map_or(0, Vec::len), MAX_CALL_PATHS),
            ("also", call.also.as_ref().map_or(0, Vec::len), MAX_CALL_CAPABILITIES),
        ] {
            if len > limit {
                let problem = format!("there are more than the limit of {limit}");
                return Err(Code::Unprocessable.at(field, problem).with("limit", limit));
            }
        }
        let external = call.capabilities().any(Capability::is_external) || call.external == Some(true);
        Ok(Self { run_id: params.id, external, call })
    }

    fn decide(self, decision: &mut Decision) -> Result<Verdict, Error> {
        let run = runs::see(decision, &self.run_id, &self.call.conversation_id)?;
        let run = runs::place(decision, run, self.call.parent_run_id.as_ref())?;
        let standing = Standing::of(run, decision)?;
        let (reason, approval) = self.judge(&standing, decision)?;
        let verdict = Verdict::new(reason, approval.as_ref().map(|approval| approval.state.id.clone()));

        let delegations = self.call.capabilities().any(Capability::delegates).into();
        let judged = CallJudged {
            run_id: self.run_id.clone(),
            capability: self.call.capability.clone(),
            argument_hash: self.call.argument_hash.clone(),
            external: self.external,
            tool_call_id: self.call.tool_call_id.clone(),
            reason,
            approval_id: verdict.approval_id.clone(),
            charge: verdict
                .proceed
                .then(|| standing.charge(Amounts { tool_calls: 1, delegations, ..Amounts::default() })),
        };
        decision.append(&judged, Extras::default())?;
        let author = &decision.caller.author;
        match approval {
            Some(approval) if verdict.proceed => {
                approvals::use_up(decision.transaction, author, approval, judged.tool_call_id)?
            }
            _ if self.external => {
                let CallJudged { run_id, capability, argument_hash, tool_call_id, approval_id, .. } = judged;
                let detail = json!({
                    "capability": capability, "argument_hash": argument_hash, "tool_call_id": tool_call_id,
                    "reason": reason, "approval_id": approval_id,
                });
                activity::announce(
                    decision.transaction,
                    author,
                    (&self.call.conversation_id, Some(&run_id)),
                    ServerKind::SideEffectBlocked,
                    detail,
                )?;
            }
            _ => {}
        }
        standing.report(decision).map(|()| verdict)
    }

    /// A refusal is not remembered, so that the same call can pass once it is approved.
    fn is_remembered(verdict: &Verdict) -> bool {
        verdict.proceed
    }

    fn repeat(self, first: Verdict, decision: &mut Decision) -> Result<Verdict, Error> {
        let verdict = if runs::find(decision, &self.run_id)?.stopped {
            Verdict::new(Reason::RunStopped, None)
        } else {
            first
        };
        Ok(Verdict { replayed: true, ..verdict })
    }

    async fn present(verdict: Verdict, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(verdict))
    }
}

impl Gate {
    /// The first rule that applies decides.
    fn judge(&self, standing: &Standing, decision: &mut Decision) -> Result<(Reason, Option<Stored>), Error> {
        let (call, paths) = (&self.call, self.call.paths.as_deref().unwrap_or_default());
        let (policies, now) = (&standing.policies, decision.transaction.now());
        let reason = if standing.run().stopped {
            Reason::RunStopped
        } else if !self.has_budget(standing, decision)? {
            Reason::BudgetExhausted
        } else if !policies.keeps_within_scope(call.capabilities().any(Capability::touches_files), paths) {
            Reason::OutOfScope
        } else if call.capabilities().any(|it| policies.denies(it, now)) {
            Reason::DeniedByPolicy
        } else if !self.external && call.capabilities().all(|it| policies.allows(standing.run(), it, now)) {
            Reason::AllowedByPolicy
        } else {
            let approval = self.approval(decision)?;
            return Ok((approval.as_ref().map_or(Reason::ApprovalRequired, reason_for), approval));
        };
        Ok((reason, None))
    }

    /// A child run is counted against `subagents` at its first call that has a budget.
    fn has_budget(&self, standing: &Standing, decision: &mut Decision) -> Result<bool, Error> {
        let is_new_child = standing.run().parent.is_some() && !standing.run().counted;
        let blocks = |meter: &Meter| match meter {
            Meter::Subagents => is_new_child,
            Meter::Delegations => self.call.capabilities().any(Capability::delegates),
            _ => true,
        };
        let has_budget = !standing.exhausted(decision.views())?.iter().flatten().any(blocks);
        if has_budget && is_new_child {
            let charge = standing.charge(Amounts { subagents: 1, ..Amounts::default() });
            decision.append(
                &UsageAdded { run_id: self.run_id.clone(), as_subagent: true, charge, meters: Vec::new() },
                Extras::default(),
            )?;
        }
        Ok(has_budget)
    }

    /// Of the approvals for this very call: an approved one, or else a pending one, or else the latest.
    fn approval(&self, decision: &mut Decision) -> Result<Option<Stored>, Error> {
        let (owner, NewCall { capability, argument_hash, .. }) = (decision.caller.identity(), &self.call);
        let mut found = Vec::new();
        // One that was asked as local never releases an external call.
        for external in [true, false].into_iter().filter(|asked_as| *asked_as || !self.external) {
            let call = Call { run_id: &self.run_id, capability, argument_hash, external };
            let mut open = None;
            while open.is_none()
                && let Some(id) = open_for(owner, call).first(decision.views())?
            {
                open = Some(approvals::find(decision, &id)?).filter(|approval| approval.state.is_open());
            }
            let closed = if open.is_none() { last_closed(owner, call).get(decision.views())? } else { None };
            found
                .extend(open.into_iter().chain(closed.map(|id| approvals::find(decision, &id)).transpose()?));
        }
        Ok(found
            .into_iter()
            .max_by_key(|it| (reason_for(it) == Reason::Approved, it.state.is_open(), it.position)))
    }
}

fn reason_for(approval: &Stored) -> Reason {
    match approval.state.status {
        _ if approval.state.used_at.is_some() => Reason::ApprovalUsed,
        ApprovalStatus::Approved => Reason::Approved,
        ApprovalStatus::Pending => Reason::ApprovalPending,
        ApprovalStatus::Denied => Reason::ApprovalDenied,
        ApprovalStatus::Expired => Reason::ApprovalExpired,
        ApprovalStatus::Cancelled => Reason::ApprovalRequired,
    }
}
