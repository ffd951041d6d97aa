use docket_contracts::Error;
use docket_contracts::autonomy::{Approval, ApprovalQuery, ApprovalState, ApprovalStatus};
use docket_contracts::cards::Card;
use docket_projections::autonomy::approvals::{approval, owner_changes};

use super::rules::approvals;
use crate::operation::*;

pub struct GetApproval(ApprovalQuery);

impl Operation for GetApproval {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "approvals.get",
        Method::Get,
        "/hux/v1/approvals/{id}",
        Access::AnyHop(Reach::Conversation),
    )
    .card(Card::Autonomy)
    .waits()
    .help("Gives an approval, and can wait for it to be decided or to expire.");

    type Params = ApprovalQuery;
    type Body = ();
    type Outcome = u64;
    type Reply = Revised<Rendered<Approval>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    async fn prepare(&mut self, caller: &Caller, reading: &Reading) {
        let (owner, ApprovalQuery { id, wait }) = (caller.identity(), &self.0);
        let is_worth_waiting_for = |it: ApprovalState| {
            it.status == ApprovalStatus::Pending && caller.admit(&it.conversation_id).is_ok()
        };
        let is_time = |views: &dyn Views| {
            Ok(!approval(owner, id).get(views)?.is_some_and(|it| is_worth_waiting_for(it.state)))
        };
        reading.wait_until(wait.0, &owner_changes(owner), is_time).await;
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        Ok(approvals::find(decision, &self.0.id)?.position)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
