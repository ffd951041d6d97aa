use clap::Args;
use docket_contracts::identity::{TenantSlot, Token};
use docket_contracts::log::{Family, LogRecord};
use docket_contracts::page::{Limit, Page};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::client::{Client, with_query};
use super::follow::follow;
use super::{Global, output};
use crate::families::log::{ListRecords, StreamRecords};
use crate::operation::Operation;

/// Print the log's records, one to a line, without their content
#[derive(Args, Serialize)]
pub struct Log {
    /// Go on printing records as they come, across restarts of the server
    #[arg(long, short)]
    #[serde(skip)]
    follow: bool,
    /// Only records after this position
    #[arg(long, value_name = "POSITION", default_value_t = 0)]
    after: u64,
    /// Only this family, such as activity, access or audit
    #[arg(long)]
    family: Option<Family>,
    /// Only this tenant's records
    #[arg(long = "tenant", value_name = "SLOT")]
    tenant_slot: Option<TenantSlot>,
    /// Only the records with this correlation id
    #[arg(long = "correlation", value_name = "ID")]
    correlation_id: Option<Token>,
}

impl Log {
    pub async fn run(mut self, global: &Global) -> anyhow::Result<()> {
        let client = Client::connect(global).await?;
        self.print_history(&client, global.json).await?;
        if !self.follow {
            return Ok(());
        }
        let path = with_query(StreamRecords::DESCRIPTOR.path, &self);
        follow(client, (&path, self.after), global, |record| output::line(show(record, global.json)?)).await
    }

    /// Prints up to where the log stood at the start, since reading it adds audit records.
    async fn print_history(&mut self, client: &Client, json: bool) -> anyhow::Result<()> {
        let mut end = None;
        loop {
            let path = format!("{}&limit={}", with_query(ListRecords::DESCRIPTOR.path, &*self), Limit::MAX);
            let page: Page<Box<RawValue>, u64> = client.get(&path).await?;
            let end = *end.get_or_insert(page.position);
            output::lines(page.items.iter().map(|record| show(record.get(), json)))?;
            self.after = page.next.unwrap_or(page.position);
            if self.after >= end {
                return Ok(());
            }
        }
    }
}

fn show(line: &str, json: bool) -> anyhow::Result<String> {
    if json {
        return Ok(line.into());
    }
    let LogRecord { position, at, kind, actor, correlation_id, data, .. } = serde_json::from_str(line)?;
    Ok(format!("{position:>7}  {at}  {kind:<17}  {:<12}  {correlation_id}  {}", &*actor.id, fields(&data)))
}

/// The plain members of a record's data, which some types have one level down.
pub fn fields(data: &Map<String, Value>) -> String {
    let members =
        ["key", "state", "payload"].iter().find_map(|name| data.get(*name)?.as_object()).unwrap_or(data);
    let shown = members.iter().filter_map(|(name, value)| match value {
        Value::String(text) => Some(format!("{name}={}", text.escape_debug())),
        Value::Number(number) => Some(format!("{name}={number}")),
        _ => None,
    });
    shown.collect::<Vec<_>>().join(" ")
}
