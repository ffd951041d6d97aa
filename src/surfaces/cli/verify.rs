use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::Args;
use docket_contracts::log::ExportQuery;
use docket_log_format::export::Filters;
use docket_log_format::verify::{Failure, Verified, verify};
use docket_log_format::{Checkpoint, VerifierKey};
use serde_json::json;

use super::client::Client;
use super::{Global, Usage, output, read_text, source};
use crate::store::{Folder, StoreError};

/// Check that no record was changed, removed or moved, in an export, a backup or the store
#[derive(Args)]
pub struct Verify {
    /// An export or a backup to check offline; - is standard input [default: the store]
    file: Option<PathBuf>,
    /// The log's verifier key, got from its operator and not from the export [default for a store or a backup: its keys/log.pub]
    #[arg(long, value_name = "FILE")]
    log_key: Option<PathBuf>,
    /// A checkpoint that was saved earlier; proves that the log has only grown since
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// The key that signed that checkpoint, if a restore has given the log a new one since
    #[arg(long, value_name = "FILE", requires = "checkpoint")]
    checkpoint_key: Option<PathBuf>,
}

impl Verify {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        match self.check(global).await {
            Ok((verified, earlier)) => report(&verified, earlier, global.json),
            Err(error) => {
                if global.json {
                    let position =
                        error.downcast_ref::<Failure>().and_then(|failure| failure.fault.position());
                    let position = position.or_else(|| error.downcast_ref().and_then(StoreError::position));
                    // The verdict is the exit code, even if nobody reads this.
                    let _ = output::json(
                        &json!({"ok": false, "position": position, "message": format!("{error:#}")}),
                    );
                }
                Err(error)
            }
        }
    }

    /// Gives what was shown, and the size of the earlier checkpoint if there is one.
    async fn check(&self, global: &Global) -> anyhow::Result<(Verified, Option<u64>)> {
        let key_file = match (&self.log_key, &self.file) {
            (Some(path), _) => path.clone(),
            (None, Some(backup)) if backup.is_dir() => Folder::new(backup).verifier_key(),
            (None, None) if global.url().is_none() => global.folder().verifier_key(),
            (None, Some(file)) if file != Path::new("-") && !file.exists() => {
                bail!("there is no {}", file.display())
            }
            _ => return Err(Usage("an export, or a server named by URL, needs --log-key".into()).into()),
        };
        let client;
        let export = match &self.file {
            Some(path) => source::open(path, "verifying")?,
            None => {
                client = Client::connect(global).await?;
                // Content stays on the machine that holds it.
                let query = ExportQuery { content: global.url().is_none(), ..ExportQuery::default() };
                source::from_server(&client, &query, "verifying").await?
            }
        };
        let key = source::log_key(&key_file)?;
        let its_key = source::log_key(self.checkpoint_key.as_ref().unwrap_or(&key_file))?;
        let earlier = self.checkpoint.as_deref().map(|path| open_checkpoint(path, &its_key)).transpose()?;
        let size = earlier.as_ref().map(|it| it.size);
        let verified = tokio::task::spawn_blocking(move || verify(export, &key, earlier.as_ref())).await?;
        Ok((verified.context("verification failed")?, size))
    }
}

fn open_checkpoint(path: &Path, key: &VerifierKey) -> anyhow::Result<Checkpoint> {
    key.open(&read_text(path)?).with_context(|| format!("cannot use the checkpoint {}", path.display()))
}

fn report(verified: &Verified, earlier: Option<u64>, json: bool) -> anyhow::Result<()> {
    let Verified { checkpoint: Checkpoint { origin, size, root }, filters, families, contents, .. } =
        verified;
    let (records, is_whole) = (families.values().sum::<u64>(), *filters == Filters::default());
    if json {
        let proves = if is_whole {
            "whole"
        } else if filters.pass_a_range() {
            "range"
        } else {
            "inclusion"
        };
        return output::json(&json!({
            "ok": true, "proves": proves, "origin": origin, "records": records, "size": size, "root": root,
            "filters": filters, "families": families, "contents": contents, "extends": earlier,
        }));
    }
    let among = format!("{records} of the {size} records of {origin}, none changed or moved");
    output::line(match is_whole {
        true => format!("ok: all {size} records of {origin}, none changed, removed or moved"),
        false if filters.pass_a_range() => {
            format!("ok: {among}\ncomplete: none is left out of {}", range(filters))
        }
        false => format!(
            "ok: {among}\nthis filter proves only that they are in the log, and not that none is left out"
        ),
    })?;
    output::line(format_args!("root {root}"))?;
    if let Some(contents) = contents {
        let others = if filters.pass_a_tail() { ", and any others were erased" } else { "" };
        output::line(format_args!("{contents} contents match their records{others}"))?;
    }
    earlier.map_or(Ok(()), |earlier| {
        output::line(format_args!("the first {earlier} are those of the earlier checkpoint"))
    })
}

fn range(Filters { family, since, until, after, .. }: &Filters) -> String {
    let parts = [
        Some(family.as_ref().map_or("the log".into(), |family| format!("the family {family}"))),
        after.map(|after| format!("after position {after}")),
        since.as_ref().map(|since| format!("from {since}")),
        until.as_ref().map(|until| format!("until {until}")),
    ];
    output::plain(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
}
