use clap::{Args, Subcommand};
use docket_contracts::activity::EvidenceKind;
use docket_contracts::autonomy::{Approval, ApprovalState, ApprovalStatus, Choice};
use docket_contracts::page::Page;
use docket_contracts::{Id, Time};
use serde_json::json;
use serde_json::value::RawValue;

use super::client::Client;
use super::follow::follow;
use super::owner::Owner;
use super::{Global, Usage, output, time};
use crate::families::autonomy::{DecideApproval, GetApproval, ListApprovals, StreamApprovals};
use crate::operation::Operation;
use crate::operation::json::Json;

/// See what agents want to do, and approve or deny it
#[derive(Args)]
pub struct Approvals {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    owner: Owner,
}

#[derive(Subcommand)]
enum Command {
    /// List those that are pending. This is the default
    List {
        /// Those with this status instead: approved, denied, expired or cancelled
        #[arg(long)]
        status: Option<ApprovalStatus>,
        /// Those with any status
        #[arg(long, conflicts_with = "status")]
        all: bool,
    },
    /// Show one with its exact arguments
    Show { id: Id },
    /// Show those that are pending, and then each change as it comes
    Watch,
    /// Let its call through
    Approve {
        id: Id,
        /// once; or, for a local call, run or always, which allow its capability from then on too
        #[arg(long, default_value = "once")]
        choice: Choice,
    },
    /// Block its call
    Deny { id: Id },
}

type Sent = Box<RawValue>;

impl Approvals {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let client = self.owner.person(global).await?;
        let print = |approval: &str| if global.json { output::line(approval) } else { show(approval) };
        let decide = async |id: Id, choice| {
            let decided: Sent = client.post::<DecideApproval, _>(&[&id], json!({"choice": choice})).await?;
            if global.json {
                output::json(&decided)
            } else {
                output::line(headline(&serde_json::from_str(decided.get())?))
            }
        };
        match self.command.unwrap_or(Command::List { status: None, all: false }) {
            Command::List { status, all } => {
                list(&client, (!all).then(|| status.unwrap_or(ApprovalStatus::Pending)), global.json).await
            }
            Command::Show { id } => {
                print(client.get::<Sent>(&GetApproval::DESCRIPTOR.fill([&*id])).await?.get())
            }
            Command::Approve { choice: Choice::Deny, .. } => {
                Err(Usage("to deny it, run `docket approvals deny`".into()).into())
            }
            Command::Approve { id, choice } => decide(id, choice).await,
            Command::Deny { id } => decide(id, Choice::Deny).await,
            Command::Watch => {
                let mut page: Page<Sent> = client
                    .get(&format!("{}?status=pending&order=desc&limit=1000", ListApprovals::DESCRIPTOR.path))
                    .await?;
                page.items.drain(..).rev().try_for_each(|approval| print(approval.get()))?;
                output::hint("watching; decide with `docket approvals approve ID` or `deny ID`");
                follow(client, (StreamApprovals::DESCRIPTOR.path, page.position), global, |json| {
                    let approval: Approval = serde_json::from_str(json)?;
                    if global.json || approval.state.status == ApprovalStatus::Pending {
                        print(json)
                    } else {
                        output::line(headline(&approval))
                    }
                })
                .await
            }
        }
    }
}

async fn list(client: &Client, status: Option<ApprovalStatus>, json: bool) -> anyhow::Result<()> {
    let approvals: Vec<Sent> = client.all(ListApprovals::DESCRIPTOR.path, [("status", status)]).await?;
    if json {
        return output::items(&approvals);
    }
    if approvals.is_empty() {
        output::hint("there is none; `docket approvals watch` shows each as it comes");
        return Ok(());
    }
    let approvals =
        approvals.iter().map(|it| serde_json::from_str(it.get())).collect::<Result<Vec<Approval>, _>>()?;
    let row = |approval: &Approval| {
        let state = &approval.state;
        [
            state.id.to_string(),
            standing(state),
            kind(state),
            state.run_id.to_string(),
            output::shortened(summary(approval), 100),
        ]
    };
    output::table(["ID", "STATUS", "CAPABILITY", "RUN", "SUMMARY"], approvals.iter().map(row))?;
    output::hint("a summary is the agent's own; `docket approvals show ID` has the exact arguments");
    Ok(())
}

fn summary(approval: &Approval) -> &str {
    approval.request.as_ref().map_or("(erased)", |request| &request.summary)
}

fn kind(state: &ApprovalState) -> String {
    format!("{}{}", state.capability, if state.external { " (external)" } else { "" })
}

fn standing(state: &ApprovalState) -> String {
    match state.status {
        ApprovalStatus::Pending => format!(
            "pending, {} left",
            time::span(state.expires_at.seconds_since(Time::from(jiff::Timestamp::now())))
        ),
        _ if state.used_at.is_some() => "used".into(),
        status => status.to_string(),
    }
}

fn headline(approval: &Approval) -> String {
    format!("{} {}: {}", standing(&approval.state), approval.state.id, output::plain(summary(approval)))
}

fn show(json: &str) -> anyhow::Result<()> {
    let (approval, sent) = (serde_json::from_str::<Approval>(json)?, Json::parse(json)?);
    let (state, request) = (&approval.state, |field| sent.get("request")?.get(field));
    let check = match (state.verified, state.scrubbed, &state.argument_hash) {
        (true, ..) => "yes: these are exactly the arguments that it releases".into(),
        (_, _, None) => "no: it names no call, and releases none".into(),
        (_, 0, _) => "no: nothing shows what call it releases".into(),
        _ => "no: the real call has a secret wherever you see [redacted]".into(),
    };
    // As JSON, so that a line break in a command shows as one.
    let as_json = |field| request(field).map(|value| String::from_utf8_lossy(&value.to_bytes()).into_owned());
    let fields = [
        ("id", Some(state.id.to_string())),
        ("status", Some(standing(state))),
        ("summary", Some(summary(&approval).into())),
        ("capability", Some(kind(state))),
        ("run", Some(format!("{} in {}", state.run_id, state.conversation_id))),
        (
            "in",
            approval
                .request
                .iter()
                .flat_map(|it| &it.evidence)
                .find(|it| it.kind == EvidenceKind::File)
                .map(|it| it.id.clone()),
        ),
        ("tool", as_json("tool")),
        ("arguments", as_json("arguments")),
        ("verified", Some(check)),
    ];
    output::fields(fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect())?;
    output::line("")
}
