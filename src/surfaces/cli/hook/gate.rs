//! One call's way through the gate.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use docket_contracts::activity::PostedKind;
use docket_contracts::autonomy::{
    ApprovalState, ApprovalStatus, ArgumentHash, DEFAULT_EXPIRY_SECONDS, Reason, Rules, Verdict,
};
use docket_contracts::identity::Token;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::PATIENCE;
use super::session::{MOST_RECORDED_BYTES, Session, excerpt, raw};
use crate::agents::host::Answer;
use crate::agents::naming::{self, Named};
use crate::families::autonomy::{Gate, GetApproval, GetRules, RequestApproval};
use crate::operation::json::Json;
use crate::operation::{BODY_LIMIT, Operation, canonical};
use crate::surfaces::cli::client::Refused;
use crate::surfaces::cli::variable;

/// Set by `docket hook doctor`, so that no human is asked.
pub const PROBING: &str = "DOCKET_HOOK_PROBE";

const SUMMARY_BYTES: usize = 300;
/// The rest of an approval's request fits beside this.
const MOST_SHOWN_BYTES: usize = BODY_LIMIT - (8 << 10);

/// An object with a call's arguments in it, as they were sent.
#[derive(Serialize)]
struct With<'a> {
    #[serde(flatten)]
    members: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a RawValue>,
}

struct Call<'a> {
    session: &'a Session<'a>,
    tool: &'a str,
    arguments: Box<RawValue>,
    hash: ArgumentHash,
    id: Option<Token>,
    named: Named,
    summary: String,
}

pub async fn decide(session: &Session<'_>, wait: Duration) -> anyhow::Result<Answer> {
    let gives_up_at = Instant::now() + wait;
    let begin = async {
        let call = Call::name(session).await?;
        anyhow::Ok((call.ask_the_gate().await?, call))
    };
    let (mut verdict, call) = timeout(PATIENCE, begin).await.context("the server does not answer")??;
    let block = |why: &str| Ok(Answer::Block(format!("Docket blocked this call: {why}")));
    loop {
        let (capability, approval) = (&call.named.capabilities[0], verdict.approval_id.clone());
        let pending = match (verdict.reason, approval) {
            (Reason::AllowedByPolicy, _) => return Ok(Answer::NoObjection),
            (Reason::Approved, _) => {
                return Ok(Answer::Approved("A human approved this call in Docket.".into()));
            }
            (Reason::RunStopped, _) => return block("the run was stopped. Make no more calls."),
            (Reason::BudgetExhausted, _) => return block("the run's budget is used up. Tell the user."),
            (Reason::OutOfScope, _) => {
                return block("it is outside the folders that the policy allows. Stay inside them.");
            }
            (Reason::DeniedByPolicy, _) => {
                return block(&format!(
                    "the policy denies {}. Do not try it another way.",
                    call.capabilities()
                ));
            }
            (Reason::ApprovalDenied, _) => {
                return block("a human denied it. Do not try it another way; ask the user what they want.");
            }
            (Reason::ApprovalPending, Some(id)) => id,
            _ if variable(PROBING).is_some() => {
                return block(&format!("{capability} needs a human's approval."));
            }
            _ => call.request_approval(wait).await?.id,
        };
        if !call.is_decided_by(&pending, gives_up_at).await? {
            return block(&format!(
                "as {capability} it needs a human's approval, and none came in {} seconds. Ask the user to run `docket approvals approve {pending}`, \
                 and then send the very same call again.",
                wait.as_secs()
            ));
        }
        verdict = call.judge().await?;
    }
}

impl<'a> Call<'a> {
    async fn name(session: &'a Session<'a>) -> anyhow::Result<Self> {
        let Session { payload, client, conversation, .. } = session;
        let (tool, mut arguments) =
            (payload.tool()?, payload.get(&["tool_input"]).cloned().unwrap_or(Json::Object(Vec::new())));
        let Rules { rules, .. } = client.get(&GetRules::DESCRIPTOR.fill([&**conversation])).await?;
        let named = naming::name(tool, &arguments, payload.cwd(), &rules)?;
        // A command means something else in another folder, so its approval must not hold there.
        let has_moved =
            variable("CLAUDE_PROJECT_DIR").is_some_and(|project| payload.cwd() != Path::new(&project));
        if has_moved
            && arguments.get("command").is_some()
            && arguments.get("cwd").is_none()
            && let Json::Object(members) = &mut arguments
        {
            members.push(("cwd".into(), Json::String(payload.cwd().to_string_lossy())));
        }
        Ok(Self {
            session,
            tool,
            hash: canonical::argument_hash(tool, &arguments)?,
            arguments: raw(&arguments),
            id: payload.call_id().and_then(|id| id.parse().ok()),
            summary: named
                .subject
                .as_ref()
                .map_or(tool.into(), |subject| format!("{tool}: {}", excerpt(subject, SUMMARY_BYTES))),
            named,
        })
    }

    fn capabilities(&self) -> String {
        self.named.capabilities.iter().map(|it| &**it).collect::<Vec<_>>().join(" or ")
    }

    fn with_arguments(&self, members: Value, most_bytes: usize) -> With<'_> {
        With { members, arguments: Some(&*self.arguments).filter(|it| it.get().len() <= most_bytes) }
    }

    /// The call is recorded first, so that none goes ahead unrecorded.
    async fn ask_the_gate(&self) -> anyhow::Result<Verdict> {
        let detail = json!({"tool": self.tool, "tool_call_id": self.id, "argument_hash": self.hash});
        self.session
            .record(PostedKind::ToolCall, &self.summary, self.with_arguments(detail, MOST_RECORDED_BYTES))
            .await?;
        self.judge().await
    }

    async fn judge(&self) -> anyhow::Result<Verdict> {
        let (Session { client, conversation, run, parent, .. }, Named { capabilities, external, paths, .. }) =
            (self.session, &self.named);
        let call = json!({
            "conversation_id": conversation, "parent_run_id": parent, "tool_call_id": self.id, "argument_hash": self.hash,
            "capability": capabilities[0], "also": capabilities[1..], "external": external, "paths": paths,
        });
        client.post::<Gate, _>(&[run], call).await
    }

    async fn request_approval(&self, wait: Duration) -> anyhow::Result<ApprovalState> {
        #[derive(Serialize)]
        struct New<'a> {
            #[serde(flatten)]
            members: Value,
            request: With<'a>,
        }
        let Session { client, conversation, run, .. } = self.session;
        let evidence = json!([{"kind": "tool_call", "id": self.id.as_deref().unwrap_or(self.tool), "hash": self.hash}, {"kind": "file", "id": self.session.payload.cwd().to_string_lossy()}]);
        let request = json!({"summary": self.summary, "external": self.named.external, "evidence": evidence, "tool": self.tool});
        let members = json!({
            "conversation_id": conversation, "run_id": run, "capability": self.named.capabilities[0],
            "expires_in_s": DEFAULT_EXPIRY_SECONDS.max((wait + PATIENCE).as_secs()),
        });
        client
            .post::<RequestApproval, _>(
                &[],
                New { members, request: self.with_arguments(request, MOST_SHOWN_BYTES) },
            )
            .await
    }

    /// It waits through a restart of the server, since the approval outlives one.
    async fn is_decided_by(&self, approval: &str, gives_up_at: Instant) -> anyhow::Result<bool> {
        while let Some(left) = gives_up_at.checked_duration_since(Instant::now()) {
            let path = format!("{}?wait={:.3}", GetApproval::DESCRIPTOR.fill([approval]), left.as_secs_f64());
            match self.session.client.get::<ApprovalState>(&path).await {
                Ok(approval) if approval.status != ApprovalStatus::Pending => return Ok(true),
                Err(error) if Refused::lasts(&error) || Instant::now() >= gives_up_at => return Err(error),
                _ => sleep(left.min(Duration::from_millis(100))).await,
            }
        }
        Ok(false)
    }
}
