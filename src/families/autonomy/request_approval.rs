use docket_contracts::autonomy::{Approval, DEFAULT_EXPIRY_SECONDS, MAX_EXPIRY_SECONDS, NewApproval};
use docket_contracts::cards::Card;
use docket_contracts::{Code, Error};

use super::rules::request::Request;
use super::rules::runs;
use crate::operation::*;

pub struct RequestApproval(Request);

impl Operation for RequestApproval {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "approvals.request",
        Method::Post,
        "/hux/v1/approvals",
        Access::AnyHop(Reach::Conversation),
    )
    .card(Card::Autonomy)
    .body(BODY_LIMIT)
    .creates()
    .help("Asks a human to approve one call.");

    type Params = NoParams;
    type Body = NewApproval;
    /// The position of its first revision.
    type Outcome = u64;
    type Reply = Revised<Rendered<Approval>>;

    fn validate(Input { caller, body, mut json, .. }: Input<Self>) -> Result<Self, Error> {
        let NewApproval { conversation_id, run_id, capability, request, expires_in_s } = body;
        caller.admit(&conversation_id)?;
        let expires_in_s = expires_in_s.unwrap_or(DEFAULT_EXPIRY_SECONDS);
        if !(1..=MAX_EXPIRY_SECONDS).contains(&expires_in_s) {
            return Err(
                Code::Unprocessable.at("expires_in_s", format!("must be from 1 to {MAX_EXPIRY_SECONDS}"))
            );
        }
        let arguments = json.take("request").get("arguments").cloned();
        Request::new((conversation_id, run_id, capability), request, arguments, expires_in_s).map(Self)
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        if runs::see(decision, &self.0.run_id, &self.0.conversation_id)?.stopped {
            return Err(Code::Conflict.at("run_id", "the run was stopped, so nothing can be approved for it"));
        }
        self.0.raise(decision, &decision.caller.author).map(|(_, position)| position)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
