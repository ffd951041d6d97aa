use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use docket_log_format::export::Line;
use futures_util::StreamExt;
use serde_json::json;
use tempfile::NamedTempFile;

use super::client::{Chunks, Client, with_query};
use super::{Global, output};
use crate::families::log;
use crate::operation::{Method, Operation};

/// More than the last line of an export takes.
const TAIL_BYTES: usize = 16 << 10;

/// Write the whole log as JSON Lines, closed by a signed checkpoint
#[derive(Args)]
pub struct Export {
    /// Where to write it; - is standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Include what people and models wrote, unless it is erased
    #[arg(long)]
    content: bool,
}

pub async fn download(client: &Client, content: bool) -> anyhow::Result<Chunks> {
    client
        .send(Method::Get, &with_query(log::Export::DESCRIPTOR.path, [("content", content)]), Vec::new())
        .await
}

impl Export {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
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
            let in_store =
                fs::canonicalize(global.folder().path()).is_ok_and(|store| folder.starts_with(store));
            ensure!(!(in_store && out.exists()), "{} is a file of the store", self.out.display());
            // The file takes its name only once it is whole.
            let mut draft = NamedTempFile::new_in(folder).with_context(cannot_write)?;
            let records =
                self.copy(&client, |chunk| draft.write_all(chunk).with_context(cannot_write)).await?;
            draft.as_file().sync_all().with_context(cannot_write)?;
            draft.persist(&out).with_context(cannot_write)?;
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
        let progress = output::progress("{spinner} exporting, {bytes}");
        let (mut chunks, mut tail) = (download(client, self.content).await?, Vec::new());
        let broke_off = loop {
            match chunks.next().await {
                Some(Ok(chunk)) => {
                    write(&chunk)?;
                    progress.inc(chunk.len() as u64);
                    tail.extend_from_slice(&chunk[chunk.len().saturating_sub(TAIL_BYTES)..]);
                    tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
                }
                Some(Err(error)) => break anyhow!(error),
                None => break anyhow!("it has no checkpoint"),
            }
        };
        let last_line = tail.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        match serde_json::from_slice(last_line) {
            Ok(Line::Checkpoint { note }) => {
                note.lines().nth(1).and_then(|size| size.parse().ok()).context("the checkpoint has no size")
            }
            Ok(Line::Error { message, .. }) => bail!("the export failed: {message}"),
            _ => Err(broke_off.context("the export broke off")),
        }
    }
}
