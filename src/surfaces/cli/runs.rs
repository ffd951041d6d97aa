use anyhow::Context;
use clap::Args;
use docket_contracts::Id;
use docket_contracts::autonomy::{Receipt, Run, RunStatus, StopOutcome};
use docket_contracts::page::Page;
use serde_json::json;

use super::client::with_query;
use super::owner::Owner;
use super::{Global, output};
use crate::families::autonomy::{GetReceipt, GetRun, ListRuns, StopRun};
use crate::operation::Operation;

/// List the newest hundred runs
#[derive(Args)]
pub struct Runs {
    /// Only those with this status: running, completed, failed, stop_requested or cancelled
    #[arg(long)]
    status: Option<RunStatus>,
    #[command(flatten)]
    owner: Owner,
}

impl Runs {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let path = with_query(
            ListRuns::DESCRIPTOR.path,
            [("status", self.status.map(RunStatus::as_str)), ("order", Some("desc"))],
        );
        let page: Page<Run> = self.owner.person(global).await?.get(&path).await?;
        if global.json {
            return output::json(&page);
        }
        let row = |run: &Run| {
            [
                run.id.to_string(),
                run.status.to_string(),
                run.started_at.to_string(),
                run.conversation_id.to_string(),
            ]
        };
        output::table(["RUN", "STATUS", "STARTED", "CONVERSATION"], page.items.iter().map(row))
    }
}

/// Stop a run and its descendants, and print the receipt
#[derive(Args)]
pub struct Stop {
    run: Id,
    /// Why, for the receipt
    #[arg(long)]
    reason: Option<String>,
    /// How long to wait for its supervisor to say that its processes are gone
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = clap::value_parser!(u16).range(..=3600))]
    wait: u16,
    #[command(flatten)]
    owner: Owner,
}

impl Stop {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, id) = (self.owner.person(global).await?, &*self.run);
        let run = client.get_if_there::<Run>(&GetRun::DESCRIPTOR.fill([id])).await?;
        let run = run.with_context(|| format!("no run has the id {id}; `docket runs` lists them"))?;
        let mut receipt: Receipt = client
            .post::<StopRun, _>(&[id], json!({"conversation_id": run.conversation_id, "reason": self.reason}))
            .await?;
        if run.status == RunStatus::Running && client.is_served() {
            let _waiting = output::progress("{spinner} the gate is closed; waiting for the supervisor");
            receipt = client
                .get(&format!("{}?after_revision=1&wait={}", GetReceipt::DESCRIPTOR.fill([id]), self.wait))
                .await?;
        }
        if global.json {
            return output::json(&receipt);
        }
        let meaning = match receipt.state.outcome {
            StopOutcome::Cancelled => "its gate is closed, and none of its processes is left",
            StopOutcome::AlreadyComplete => "it had ended already, and none of its processes is left",
            StopOutcome::FailedToCancel if matches!(run.status, RunStatus::Completed | RunStatus::Failed) => {
                "it had said that it ended, so no supervisor is left to vouch; its gate is closed now"
            }
            StopOutcome::FailedToCancel => {
                "its gate is closed, but no supervisor has said that its processes are gone"
            }
        };
        output::line(format_args!("{id} {}: {meaning}", receipt.state.outcome))?;
        let released = receipt.state.side_effects.iter();
        output::lines(released.map(|it| {
            Ok(format!("not undone: {} at {}, under {}", it.capability, it.released_at, it.approval_id))
        }))
    }
}
