use docket_contracts::activity::{EvidenceKind, ServerKind};
use docket_contracts::autonomy::{
    Approval, ApprovalState, ApprovalStatus, ArgumentHash, Capability, DEFAULT_EXPIRY_SECONDS,
    MAX_EXPIRY_SECONDS, NewApproval, NewRequest,
};
use docket_contracts::cards::Card;
use docket_contracts::{Code, Error, Id};
use docket_projections::Snapshot;
use serde_json::json;

use super::rules::runs;
use crate::families::activity;
use crate::operation::json::Json;
use crate::operation::*;
use crate::store::Extras;

pub struct RequestApproval {
    conversation_id: Id,
    run_id: Id,
    capability: Capability,
    external: bool,
    argument_hash: Option<ArgumentHash>,
    verified: bool,
    expires_in_s: u64,
    content: Vec<u8>,
}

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
        if request.summary.is_empty() {
            return Err(Code::Unprocessable.at("request.summary", "must not be empty"));
        }
        let arguments = json.take("request").get("arguments").cloned();
        let argument_hash = claimed_hash(&request)?;
        let checked = match (&request.tool, &arguments, &argument_hash) {
            (Some(tool), Some(arguments), Some(claimed)) => {
                check_hash(tool, arguments, claimed).map(|()| true)?
            }
            _ => false,
        };

        let external = request.external.unwrap_or(capability.is_external());
        let shown = [
            ("summary", Some(Json::String(request.summary.as_str().into()))),
            ("external", Some(Json::Bool(external))),
            (
                "evidence",
                Some(
                    activity::evidence_json(request.evidence.as_deref())
                        .map_err(|error| error.within("request"))?,
                ),
            ),
            ("tool", request.tool.as_deref().map(|tool| Json::String(tool.into()))),
            ("arguments", arguments),
        ];
        let (mut shown, mut content) = (Json::object_of_present(shown), Vec::new());
        let redacted = scrub::value(&mut shown);
        Json::object([("request", shown)]).write(&mut content);
        let verified = checked && redacted == 0;
        Ok(Self {
            conversation_id,
            run_id,
            capability,
            external,
            argument_hash,
            verified,
            expires_in_s,
            content,
        })
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        let Self {
            conversation_id,
            run_id,
            capability,
            external,
            argument_hash,
            verified,
            expires_in_s,
            content,
        } = self;
        if runs::see(decision, &run_id, &conversation_id)?.stopped {
            return Err(Code::Conflict.at("run_id", "the run was stopped, so nothing can be approved for it"));
        }
        let (caller, now) = (decision.caller, decision.transaction.now());
        let key = activity::content_key(decision, &conversation_id)?;
        let state = ApprovalState {
            schema: Default::default(),
            id: decision.transaction.new_id("apr"),
            revision: 1,
            identity: caller.identity().clone(),
            correlation_id: caller.author.correlation_id().to_owned(),
            conversation_id,
            run_id,
            capability,
            external,
            argument_hash,
            verified,
            status: ApprovalStatus::Pending,
            created_at: now,
            expires_at: now.plus_seconds(expires_in_s),
            choice: None,
            decided_by: None,
            decided_at: None,
            used_at: None,
        };
        let snapshot = Snapshot { state, content_at: None };
        let position =
            decision.append(&snapshot, Extras { content: Some((key, &content)), ..Extras::default() })?;

        let ApprovalState { id, conversation_id, run_id, capability, .. } = &snapshot.state;
        let detail = json!({"approval_id": id, "capability": capability, "external": external});
        activity::announce(
            decision.transaction,
            &caller.author,
            (conversation_id, run_id),
            ServerKind::ApprovalRequested,
            detail,
        )?;
        Ok(position)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}

/// The hash of the one call that the approval is for.
fn claimed_hash(request: &NewRequest) -> Result<Option<ArgumentHash>, Error> {
    let calls =
        request.evidence.iter().flatten().enumerate().filter(|(_, it)| it.kind == EvidenceKind::ToolCall);
    let mut hashes = calls
        .filter_map(|(index, call)| Some((format!("request.evidence[{index}].hash"), call.hash.as_ref()?)));
    match (hashes.next(), hashes.next()) {
        (_, Some((field, _))) => {
            Err(Code::Unprocessable.at(&field, "an approval is for one call, so it has one tool_call hash"))
        }
        (only, None) => only
            .map(|(field, hash)| hash.parse().map_err(|rule| Code::Unprocessable.at(&field, rule)))
            .transpose(),
    }
}

fn check_hash(tool: &str, arguments: &Json, claimed: &ArgumentHash) -> Result<(), Error> {
    let actual = canonical::argument_hash(tool, arguments)
        .map_err(|error| Code::Unprocessable.at("request.arguments", error))?;
    if actual != *claimed {
        let problem = format!("the tool_call hash is not that of the tool and arguments, which is {actual}");
        return Err(Code::Unprocessable.at("request.evidence", problem).with("argument_hash", &*actual));
    }
    Ok(())
}
