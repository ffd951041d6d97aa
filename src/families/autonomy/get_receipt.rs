use docket_contracts::autonomy::{Receipt, ReceiptQuery, StopOutcome};
use docket_contracts::cards::Card;
use docket_contracts::identity::Trust;
use docket_contracts::{Code, Error};
use docket_projections::autonomy::runs::{lineage, run};
use docket_projections::autonomy::stops::{receipt, receipt_changes};

use super::rules::runs;
use crate::operation::*;

pub struct GetReceipt(ReceiptQuery);

impl Operation for GetReceipt {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "runs.receipt",
        Method::Get,
        "/hux/v1/runs/{id}/receipt",
        Access::AnyHop(Reach::Conversation),
    )
    .card(Card::Autonomy)
    .waits()
    .urgent()
    .help("Gives the receipt for a run's stop, and can wait for one to come or to become final.");

    type Params = ReceiptQuery;
    type Body = ();
    type Outcome = u64;
    type Reply = Revised<Rendered<Receipt>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    async fn prepare(&mut self, caller: &Caller, reading: &Reading) {
        let (owner, ReceiptQuery { id, wait, after_revision }) = (caller.identity(), &self.0);
        // A gateway must hear at once of a stop that came between two of its polls.
        let mut seen = after_revision.or((owner.trust == Trust::Worker).then_some(0));
        let is_time = |views: &dyn Views| {
            let state = receipt(owner, id).get(views)?.map(|receipt| receipt.state);
            if state.is_none() && run(owner, id).get(views)?.is_some_and(|run| run.stopped) {
                return Ok(true);
            }
            let revision = state.as_ref().map_or(0, |state| state.revision);
            Ok(revision > *seen.get_or_insert(revision)
                || state.is_some_and(|it| it.outcome != StopOutcome::FailedToCancel))
        };
        reading.wait_until(wait.0, &receipt_changes(owner, id), is_time).await;
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        // A run that was stopped with an ancestor shares that one's receipt.
        for run in lineage(decision.views(), runs::find(decision, &self.0.id)?)? {
            if let Some(receipt) = receipt(&run.identity, &run.id).get(decision.views())? {
                return decision.caller.admit(&run.conversation_id).map(|()| receipt.position);
            }
        }
        Err(Code::NotFound.because("the run has no receipt: nobody has stopped it"))
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
