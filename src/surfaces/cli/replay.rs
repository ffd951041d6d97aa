use anyhow::ensure;
use clap::Args;
use docket_contracts::log;

use super::client::{Client, Link, with_query};
use super::{Global, output};
use crate::families::log::ReplayLog;
use crate::operation::{Method, Operation};

/// Rebuild the views from the log, and print their digest
#[derive(Args)]
pub struct Replay {
    /// Only compare the rebuilt views with the live ones; exit 1 if they differ
    #[arg(long)]
    check: bool,
}

impl Replay {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let link = Link::find(global).await?;
        let progress = output::progress("{spinner} replaying the log, {elapsed}");
        let replay: log::Replay = match link {
            // This appends no audit record, so replaying a store at rest always gives one digest.
            Link::InProcess(instance) => instance.pipeline.store().replay(self.check)?,
            server => {
                let path = with_query(ReplayLog::DESCRIPTOR.path, [("check", self.check)]);
                Client::over(server, global)?.call(Method::Post, &path, Vec::new()).await?
            }
        };
        drop(progress);

        let log::Replay { position, digest, skipped, matches } = &replay;
        if global.json {
            output::json(&replay)?;
        } else {
            output::line(format_args!("replayed {position} records, digest {digest}"))?;
            if *matches == Some(true) {
                output::line("the live views match")?;
            }
        }
        if *skipped > 0 {
            output::hint(format_args!(
                "{skipped} records are of types that this version does not know, and were skipped"
            ));
        }
        ensure!(*matches != Some(false), "the live views differ from the log; `docket replay` rebuilds them");
        Ok(())
    }
}
