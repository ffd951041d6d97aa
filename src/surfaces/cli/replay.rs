use std::convert::Infallible;
use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use docket_contracts::log;
use indicatif::ProgressBar;

use super::client::{Client, Link, whole, with_query};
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
        let (link, bar) = (Link::find(global).await?, output::bar("replaying", Some(0)));
        let replay: log::Replay = match link {
            // This appends no audit record, so replaying a store at rest always gives one digest.
            Link::InProcess(instance) => {
                let (store, replaying) = (instance.pipeline.store(), instance.pipeline.clone());
                tokio::select! {
                    replay = tokio::task::spawn_blocking(move || replaying.store().replay(self.check)) => replay??,
                    never = show(&bar, async || Some((store.replayed_position(), store.durable_position()))) => match never {},
                }
            }
            server => {
                let (client, path) = (
                    Client::over(server, global)?,
                    with_query(ReplayLog::DESCRIPTOR.path, [("check", self.check)]),
                );
                tokio::select! {
                    replay = client.call(Method::Post, &path, Vec::new()) => replay?,
                    never = show(&bar, async || in_metrics(&client).await) => match never {},
                }
            }
        };
        drop(bar);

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

/// `look` gives where the replay has got to, and where the log has.
async fn show(bar: &ProgressBar, look: impl AsyncFn() -> Option<(u64, u64)>) -> Infallible {
    while !bar.is_hidden() {
        if let Some((position, size)) = look().await {
            bar.set_length(size);
            bar.set_position(position);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    std::future::pending().await
}

/// The metrics are not audited, so watching them adds nothing to the log.
async fn in_metrics(client: &Client) -> Option<(u64, u64)> {
    let metrics =
        String::from_utf8(whole(client.send(Method::Get, "/metrics", Vec::new()).await.ok()?).await.ok()?)
            .ok()?;
    let gauge = |name: &str| metrics.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
    gauge("docket_replay_position").zip(gauge("docket_log_position"))
}
