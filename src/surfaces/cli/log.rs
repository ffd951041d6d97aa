use std::fmt::Write;
use std::time::Duration;

use clap::Args;
use docket_contracts::identity::{TenantSlot, Token};
use docket_contracts::log::{Family, LogRecord};
use docket_contracts::page::{Limit, Page};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

use super::client::{Client, Link, Refused, with_query};
use super::{Global, output};
use crate::families::log::{ListRecords, StreamRecords};
use crate::operation::{Method, Operation};

const RECONNECT_AFTER: Duration = Duration::from_millis(250);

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
        if matches!(client.link, Link::InProcess(_)) {
            output::hint("no server is running; waiting for one");
        }
        // From here on the folder is left free, so that a server can start on it.
        drop(client);
        loop {
            if let Some(url) = global.url().or_else(|| global.folder().server_url()) {
                self.follow_while_up(&Client::over(Link::Server(url), global)?, global.json).await?;
            }
            tokio::time::sleep(RECONNECT_AFTER).await;
        }
    }

    /// Prints up to where the log stood at the start, since reading it adds audit records.
    async fn print_history(&mut self, client: &Client, json: bool) -> anyhow::Result<()> {
        let mut end = None;
        loop {
            let path = format!("{}&limit={}", with_query(ListRecords::DESCRIPTOR.path, &*self), Limit::MAX);
            let page: Page<Box<RawValue>, u64> = client.get(&path).await?;
            let end = *end.get_or_insert(page.position);
            let mut lines = String::new();
            for record in &page.items {
                self.format(record.get(), json, &mut lines)?;
            }
            output::bytes(lines.as_bytes())?;
            self.after = page.next.unwrap_or(page.position);
            if self.after >= end {
                return Ok(());
            }
        }
    }

    /// Returns when the connection is lost, and fails only on a refusal that waiting will not mend.
    async fn follow_while_up(&mut self, client: &Client, json: bool) -> anyhow::Result<()> {
        let chunks = match client
            .send(Method::Get, &with_query(StreamRecords::DESCRIPTOR.path, &*self), Vec::new())
            .await
        {
            Ok(chunks) => chunks,
            Err(error) => return if Refused::lasts(&error) { Err(error) } else { Ok(()) },
        };
        let mut lines = StreamReader::new(chunks).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            if let Some(record) = line.strip_prefix("data: ") {
                let mut text = String::new();
                self.format(record, json, &mut text)?;
                output::bytes(text.as_bytes())?;
            }
        }
        Ok(())
    }

    fn format(&mut self, line: &str, json: bool, out: &mut String) -> anyhow::Result<()> {
        let LogRecord { position, at, kind, actor, correlation_id, data, .. } = serde_json::from_str(line)?;
        self.after = position;
        if json {
            return Ok(writeln!(out, "{line}")?);
        }
        Ok(writeln!(
            out,
            "{position:>7}  {at}  {kind:<17}  {:<12}  {correlation_id}  {}",
            &*actor.id,
            fields(&data)
        )?)
    }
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
