//! Raising an approval, for a caller or on an agent's behalf.

use docket_contracts::activity::{EvidenceKind, ServerKind};
use docket_contracts::autonomy::{ApprovalState, ApprovalStatus, ArgumentHash, Capability, NewRequest};
use docket_contracts::{Code, Error, Id};
use docket_projections::Snapshot;
use docket_projections::conversations::content_key;
use serde_json::json;

use crate::families::activity;
use crate::families::kept::records::with_text;
use crate::operation::json::Json;
use crate::operation::{Decision, canonical, scrub};
use crate::store::Author;

/// A request that is checked and scrubbed.
pub struct Request {
    pub conversation_id: Id,
    pub run_id: Id,
    capability: Capability,
    external: bool,
    argument_hash: Option<ArgumentHash>,
    verified: bool,
    scrubbed: u64,
    expires_in_s: u64,
    content: Vec<u8>,
}

impl Request {
    pub fn new(
        (conversation_id, run_id, capability): (Id, Id, Capability),
        request: NewRequest,
        arguments: Option<Json>,
        expires_in_s: u64,
    ) -> Result<Self, Error> {
        if request.summary.is_empty() {
            return Err(Code::Unprocessable.at("request.summary", "must not be empty"));
        }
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
        let mut shown = Json::object_of_present(shown);
        let scrubbed = scrub::value(&mut shown);
        let (verified, content) = (checked && scrubbed == 0, Json::object([("request", shown)]).to_bytes());
        Ok(Self {
            conversation_id,
            run_id,
            capability,
            external,
            argument_hash,
            verified,
            scrubbed,
            expires_in_s,
            content,
        })
    }

    /// Gives the approval's id and position. It belongs to the author's owner.
    pub fn raise(self, decision: &mut Decision, author: &Author) -> Result<(Id, u64), Error> {
        let (owner, now) = (author.identity().expect("an approval has an owner"), decision.transaction.now());
        let key = decision.content_key(content_key(owner, &self.conversation_id, decision.views())?)?;
        let state = ApprovalState {
            schema: Default::default(),
            id: decision.transaction.new_id("apr"),
            revision: 1,
            identity: owner.clone(),
            correlation_id: author.correlation_id().to_owned(),
            conversation_id: self.conversation_id,
            run_id: self.run_id,
            capability: self.capability,
            external: self.external,
            argument_hash: self.argument_hash,
            verified: self.verified,
            scrubbed: self.scrubbed,
            status: ApprovalStatus::Pending,
            created_at: now,
            expires_at: now.plus_seconds(self.expires_in_s),
            choice: None,
            decided_by: None,
            decided_at: None,
            used_at: None,
        };
        let snapshot = Snapshot { state, content_at: None };
        let position = decision.transaction.append(author, &snapshot, with_text(key, &self.content))?;

        let ApprovalState { id, conversation_id, run_id, capability, external, .. } = snapshot.state;
        let detail = json!({"approval_id": id, "capability": capability, "external": external});
        activity::announce(
            decision.transaction,
            author,
            (&conversation_id, Some(&run_id)),
            ServerKind::ApprovalRequested,
            detail,
        )?;
        Ok((id, position))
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
