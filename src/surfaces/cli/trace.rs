use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use clap::Args;
use docket_contracts::Id;
use docket_contracts::identity::Token;
use docket_contracts::log::LogRecord;
use serde_json::Value;
use serde_json::value::RawValue;

use super::client::Client;
use super::{Global, log, output};
use crate::families::log::ListRecords;
use crate::operation::Operation;

/// Print one action's whole story: its records, and those of asking for, deciding and using its approvals
#[derive(Args)]
pub struct Trace {
    /// A correlation id, or an approval's id
    #[arg(value_name = "CORRELATION_ID")]
    id: Token,
}

/// Each record as it is stored and as it reads, by its position.
#[derive(Default)]
struct Story(BTreeMap<u64, (Box<RawValue>, LogRecord)>);

impl Story {
    async fn add(&mut self, client: &Client, filter: (&str, &str)) -> anyhow::Result<()> {
        for line in client.all::<Box<RawValue>>(ListRecords::DESCRIPTOR.path, [filter]).await? {
            let record: LogRecord = serde_json::from_str(line.get())?;
            self.0.insert(record.position, (line, record));
        }
        Ok(())
    }

    fn each(&self, of: impl Fn(&LogRecord) -> Option<&str>) -> BTreeSet<String> {
        self.0.values().filter_map(|(_, record)| of(record)).map(String::from).collect()
    }
}

impl Trace {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, mut story) = (Client::connect(global).await?, Story::default());
        story.add(&client, ("correlation_id", &self.id)).await?;
        let mut approvals = story.each(approval_in);
        approvals.extend(self.id.parse::<Id>().ok().filter(|_| story.0.is_empty()).map(|id| id.to_string()));
        for id in approvals {
            story.add(&client, ("approval_id", &id)).await?;
        }
        for id in story.each(|record| Some(&record.correlation_id)).iter().filter(|id| **id != *self.id) {
            story.add(&client, ("correlation_id", id)).await?;
        }
        ensure!(
            !story.0.is_empty(),
            "no record has the correlation id {}; `docket log` shows each record's",
            self.id
        );
        if global.json {
            return output::items(&story.0.values().map(|(line, _)| line).collect::<Vec<_>>());
        }
        let row = |(_, record): &(_, LogRecord)| {
            [
                record.position.to_string(),
                record.at.to_string(),
                record.actor.id.to_string(),
                record.kind.clone(),
                tell(record),
            ]
        };
        output::table(["POSITION", "TIME", "ACTOR", "TYPE", "WHAT"], story.0.values().map(row))
    }
}

fn approval_in(LogRecord { kind, data, .. }: &LogRecord) -> Option<&str> {
    if kind == "approval.changed" { data.get("state")?.get("id") } else { data.get("approval_id") }?.as_str()
}

fn tell(record: &LogRecord) -> String {
    let data = Value::Object(record.data.clone());
    let at = |pointer: &str| data.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    match (&*record.kind, at("/state/status")) {
        ("approval.changed", "pending") => {
            format!(
                "{} asks for {} in run {}, {}",
                at("/state/id"),
                at("/state/capability"),
                at("/state/run_id"),
                at("/state/argument_hash")
            )
        }
        ("approval.changed", _) if !at("/state/used_at").is_empty() => {
            format!("{} is used up", at("/state/id"))
        }
        ("approval.changed", status @ ("approved" | "denied")) => {
            let (by, on) = (at("/state/decided_by/subject"), at("/state/decided_by/surface"));
            format!("{} is {status} by {by} on {on}, who chose {}", at("/state/id"), at("/state/choice"))
        }
        ("approval.changed", status) => format!("{} is {status}", at("/state/id")),
        ("call.judged", _) => {
            format!("the gate says {} to {} in run {}", at("/reason"), at("/capability"), at("/run_id"))
        }
        ("call.released", _) => format!("{} goes ahead under {}", at("/capability"), at("/approval_id")),
        ("activity.appended", _) => format!("{} in conversation {}", at("/kind"), at("/conversation_id")),
        ("audit.outcome", _) => format!("{} {}: {}", at("/action"), at("/resource"), at("/outcome")),
        _ => log::fields(&record.data),
    }
}
