use docket_contracts::activity::ServerKind;
use docket_contracts::autonomy::{NewStop, OfRun, Receipt, ReceiptState, SideEffect, StopOutcome};
use docket_contracts::cards::Card;
use docket_contracts::identity::Trust;
use docket_contracts::{Error, Id};
use docket_projections::autonomy::runs::side_effects;
use docket_projections::autonomy::stops::receipt;
use docket_projections::{Latest, Snapshot};
use serde_json::json;

use super::rules::runs;
use crate::families::activity;
use crate::operation::json::Json;
use crate::operation::*;
use crate::store::Extras;

pub struct StopRun {
    run_id: Id,
    conversation_id: Id,
    /// Whether the gateway says that none of the run's processes is left.
    vouched: bool,
    content: Option<Vec<u8>>,
}

impl Operation for StopRun {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("runs.stop", Method::Post, "/hux/v1/runs/{id}/stop", Access::AnyHop(Reach::Conversation))
            .card(Card::Autonomy)
            .body(BODY_LIMIT)
            .creates()
            .if_match("The receipt's revision; 0 for none. It is optional.")
            .urgent().help("Closes the gate for a run and its descendants, and gives a receipt of what is known to have stopped.");

    type Params = OfRun;
    type Body = NewStop;
    /// The position of the receipt.
    type Outcome = u64;
    type Reply = Revised<Rendered<Receipt>>;

    fn validate(Input { caller, params, body, .. }: Input<Self>) -> Result<Self, Error> {
        caller.admit(&body.conversation_id)?;
        let content = body.reason.map(|reason| {
            Json::object([("reason", Json::String(scrub::cleaned(&reason).into()))]).to_bytes()
        });
        let vouched = caller.identity().trust == Trust::Worker && body.process_registry_empty == Some(true);
        Ok(Self { run_id: params.id, conversation_id: body.conversation_id, vouched, content })
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        let run = runs::see(decision, &self.run_id, &self.conversation_id)?;
        let earlier = receipt(decision.caller.identity(), &self.run_id).get(decision.views())?;
        decision.check_revision(earlier.as_ref().map_or(0, |earlier| earlier.state.revision))?;
        let key = self
            .content
            .as_ref()
            .map(|_| activity::content_key(decision, &self.conversation_id))
            .transpose()?;
        let outcome = match (self.vouched, run.ended) {
            (false, _) => StopOutcome::FailedToCancel,
            (true, Some(_)) => StopOutcome::AlreadyComplete,
            (true, None) => StopOutcome::Cancelled,
        };
        let snapshot = match earlier {
            None => self.first_receipt(outcome, decision)?,
            Some(Latest { state, position, content_at }) => {
                decision.creates_nothing();
                if !self.vouched || state.outcome != StopOutcome::FailedToCancel {
                    return Ok(position);
                }
                let (identity, revision) = (decision.caller.identity().clone(), state.revision + 1);
                let state = ReceiptState {
                    revision,
                    identity,
                    outcome,
                    process_registry_empty: true,
                    side_effects: self.released(decision)?,
                    ..state
                };
                Snapshot { state, content_at }
            }
        };
        // The first reason that was given stands.
        let content = key.zip(self.content.as_deref()).filter(|_| snapshot.content_at.is_none());
        let position = decision.append(&snapshot, Extras { content, ..Extras::default() })?;

        let news = [
            (ServerKind::RunStopRequested, snapshot.state.revision == 1),
            (ServerKind::RunCancelled, outcome == StopOutcome::Cancelled),
        ];
        for (kind, _) in news.into_iter().filter(|(_, is_news)| *is_news) {
            let (about, detail) = (
                (&self.conversation_id, Some(&self.run_id)),
                json!({"receipt_id": snapshot.state.id, "run_id": self.run_id}),
            );
            activity::announce(decision.transaction, &decision.caller.author, about, kind, detail)?;
        }
        Ok(position)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}

impl StopRun {
    /// Found anew for each revision, since a run may have been placed under this one meanwhile.
    fn released(&self, decision: &Decision) -> Result<Vec<SideEffect>, Error> {
        let mut released = Vec::new();
        for run_id in runs::tree(decision, &self.run_id)? {
            released.extend(side_effects(decision.caller.identity(), &run_id).all(decision.views())?);
        }
        released.sort_unstable_by_key(|(position, _)| *position);
        Ok(released.into_iter().map(|(_, effect)| effect).collect())
    }

    fn first_receipt(
        &self,
        outcome: StopOutcome,
        decision: &mut Decision,
    ) -> Result<Snapshot<ReceiptState>, Error> {
        runs::close_tree(decision, &self.run_id)?;
        let owner = decision.caller.identity();
        let state = ReceiptState {
            schema: Default::default(),
            id: decision.transaction.new_id("rcpt"),
            revision: 1,
            identity: owner.clone(),
            conversation_id: self.conversation_id.clone(),
            run_id: self.run_id.clone(),
            outcome,
            process_registry_empty: self.vouched,
            requested_by: owner.clone(),
            requested_at: decision.transaction.now(),
            side_effects: self.released(decision)?,
        };
        Ok(Snapshot { state, content_at: None })
    }
}
