use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use docket_contracts::Time;
use docket_contracts::identity::{TenantSlot, Token};
use docket_contracts::log::{ExportQuery, Family};
use docket_log_format::export::Line;
use futures_util::StreamExt;
use memchr::memmem::find_iter;
use serde_json::json;

use super::client::Client;
use super::draft::Draft;
use super::source::{Meter, RECORD, download};
use super::time::{end_of, start_of};
use super::{Global, Usage, output};
use crate::signals::Signals;
use crate::store::Folder;

/// More than the last line of an export takes.
const TAIL_BYTES: usize = 16 << 10;

/// Write the log, or a part of it with its proofs, as JSON Lines, closed by a signed checkpoint
#[derive(Args)]
pub struct Export {
    /// Where to write it; - is standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Include what people and models wrote, unless it is erased
    #[arg(long)]
    content: bool,
    /// Only this family. With nothing else but times, `verify` can show that none of it is left out
    #[arg(long)]
    family: Option<Family>,
    /// Only this tenant's records
    #[arg(long, value_name = "SLOT")]
    tenant: Option<TenantSlot>,
    /// Only the records with this correlation id
    #[arg(long, value_name = "ID")]
    correlation: Option<Token>,
    /// Only from this time on, such as 2030-01-31T09:00:00Z, or from the start of a day in UTC
    #[arg(long, value_name = "TIME", value_parser = start_of)]
    since: Option<Time>,
    /// Only up to and at this time, or to the end of a day in UTC
    #[arg(long, value_name = "TIME", value_parser = end_of)]
    until: Option<Time>,
    /// Only after this position, such as a backup's. It does for `restore --reapply`
    #[arg(long, value_name = "POSITION", conflicts_with_all = ["family", "tenant", "correlation", "since", "until"])]
    after: Option<u64>,
}

impl Export {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since > until) {
            return Err(Usage("--since is after --until".into()).into());
        }
        let client = Client::connect(global).await?;
        if self.out == Path::new("-") {
            return self.copy(&client, output::bytes).await.map(drop);
        }
        let cannot_write = || format!("cannot write {}", self.out.display());
        // A link is followed, and a device or pipe is written as it is.
        let out = fs::canonicalize(&self.out).or_else(|_| std::path::absolute(&self.out))?;
        let records = if out.exists() && !out.is_file() {
            let mut device = File::create(&out).with_context(cannot_write)?;
            self.copy(&client, |chunk| device.write_all(chunk).with_context(cannot_write)).await?
        } else {
            let folder =
                out.parent().map_or(Ok(PathBuf::new()), fs::canonicalize).with_context(cannot_write)?;
            ensure!(
                !(out.exists() && Folder::is_around(&out) || Folder::has_no_room_for(&folder)),
                "{} is among the files of a store or a backup",
                self.out.display()
            );
            // The file takes its name only once it is whole. An interruption removes it, as no erasure would reach it.
            let (mut signals, mut draft) =
                (Signals::catch()?, Draft::in_folder(&folder).with_context(cannot_write)?);
            let records = tokio::select! {
                records = self.copy(&client, |chunk| draft.write(chunk).with_context(cannot_write)) => records?,
                _ = signals.next() => bail!("the export was interrupted"),
            };
            draft.finish(&out).with_context(cannot_write)?;
            records
        };
        if global.json {
            return output::json(&json!({"out": self.out.to_string_lossy(), "records": records}));
        }
        output::hint(format_args!("exported {records} records to {}", self.out.display()));
        Ok(())
    }

    /// Gives the number of records, once the export has ended as it should.
    async fn copy(
        &self,
        client: &Client,
        mut write: impl FnMut(&[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<u64> {
        let Self { content, family, since, until, after, .. } = *self;
        let (tenant_slot, correlation_id) = (self.tenant.clone(), self.correlation.clone());
        let query = ExportQuery { content, family, tenant_slot, correlation_id, since, until, after };
        let (mut chunks, mut meter) = (download(client, &query).await?, Meter::new("exporting"));
        let (mut tail, mut records) = (Vec::new(), 0);
        let broke_off = loop {
            match chunks.next().await {
                Some(Ok(chunk)) => {
                    write(&chunk)?;
                    meter.follow(&chunk);
                    // A line's start may lie across two chunks.
                    let seam = [
                        &tail[tail.len().saturating_sub(RECORD.len() - 1)..],
                        &chunk[..chunk.len().min(RECORD.len() - 1)],
                    ]
                    .concat();
                    records += (find_iter(&seam, RECORD).count() + find_iter(&chunk, RECORD).count()) as u64;
                    tail.extend_from_slice(&chunk[chunk.len().saturating_sub(TAIL_BYTES)..]);
                    tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
                }
                Some(Err(error)) => break anyhow!(error),
                None => break anyhow!("it has no checkpoint"),
            }
        };
        let last_line = tail.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        match serde_json::from_slice(last_line) {
            Ok(Line::Checkpoint { .. }) => Ok(records),
            Ok(Line::Error { message, .. }) => bail!("the export failed: {message}"),
            _ => Err(broke_off.context("the export broke off")),
        }
    }
}
