use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use docket_log_format::verify::{Failure, Verified, verify};
use docket_log_format::{Checkpoint, VerifierKey};
use serde_json::json;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::client::{Client, Link};
use super::{Global, Usage, export, output, read_text};
use crate::store::StoreError;

/// Check that no record was changed, removed or moved, in an export or in the store
#[derive(Args)]
pub struct Verify {
    /// An export to check offline; - is standard input [default: the store]
    #[arg(requires = "log_key")]
    file: Option<PathBuf>,
    /// The log's verifier key, got from its operator and not from the export [default for the store: DIR/keys/log.pub]
    #[arg(long, value_name = "FILE")]
    log_key: Option<PathBuf>,
    /// A checkpoint that was saved earlier; proves that the log has only grown since
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
}

impl Verify {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        match self.check(global).await {
            Ok((verified, earlier)) => report(&verified, earlier, global.json),
            Err(error) => {
                if global.json {
                    let position = match (error.downcast_ref::<Failure>(), error.downcast_ref()) {
                        (Some(failure), _) => failure.fault.position(),
                        (_, Some(StoreError::Damaged { position, .. })) => Some(*position),
                        _ => None,
                    };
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
        let key_file = match (&self.log_key, global.url()) {
            (Some(path), _) => path.clone(),
            (None, None) => global.folder().verifier_key(),
            (None, Some(_)) => return Err(Usage("a server named by URL needs --log-key".into()).into()),
        };
        let client = match &self.file {
            Some(_) => None,
            None => Some(Client::over(Link::find(global).await?, global)?),
        };
        let key: VerifierKey =
            read_text(&key_file)?.parse().with_context(|| format!("cannot use {}", key_file.display()))?;
        let earlier = self.checkpoint.as_deref().map(|path| open_checkpoint(path, &key)).transpose()?;

        let export: Box<dyn Read + Send> = match (&client, self.file.as_deref()) {
            (Some(client), _) => {
                // Content stays on the machine that holds it.
                let chunks = export::download(client, global.url().is_none()).await?;
                Box::new(SyncIoBridge::new(StreamReader::new(chunks)))
            }
            (None, Some(path)) if path != Path::new("-") => {
                Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?)
            }
            (None, _) => Box::new(io::stdin()),
        };
        let progress = output::progress("{spinner} verifying, {bytes}");
        let (export, size) = (
            BufReader::with_capacity(256 << 10, progress.wrap_read(export)),
            earlier.as_ref().map(|it| it.size),
        );
        let verified = tokio::task::spawn_blocking(move || verify(export, &key, earlier.as_ref())).await?;
        Ok((verified.context("verification failed")?, size))
    }
}

fn open_checkpoint(path: &Path, key: &VerifierKey) -> anyhow::Result<Checkpoint> {
    key.open(&read_text(path)?).with_context(|| format!("cannot use the checkpoint {}", path.display()))
}

fn report(
    Verified { checkpoint, families, contents }: &Verified,
    earlier: Option<u64>,
    json: bool,
) -> anyhow::Result<()> {
    let Checkpoint { origin, size, root } = checkpoint;
    if json {
        return output::json(&json!({
            "ok": true, "origin": origin, "records": size, "root": root,
            "families": families, "contents": contents, "extends": earlier,
        }));
    }
    output::line(format_args!(
        "ok: all {size} records of {origin}, none changed, removed or moved\nroot {root}"
    ))?;
    if let Some(contents) = contents {
        output::line(format_args!("{contents} contents match their records, and any others were erased"))?;
    }
    earlier.map_or(Ok(()), |earlier| {
        output::line(format_args!("the first {earlier} are those of the earlier checkpoint"))
    })
}
