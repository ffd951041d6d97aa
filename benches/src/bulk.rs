//! Batches of events, and reading them all back, beside the peers.

use std::time::Instant;

use anyhow::ensure;
use tokio::task::JoinSet;

use crate::Plan;
use crate::load::{Client, System, median};
use crate::postgres::Postgres;
use crate::redis::Redis;
use crate::scores::Figure::PerSecond;
use crate::scores::Scores;
use crate::workload::{self, Command};

const BATCH_EVENTS: u64 = 100;
const CLIENTS: u64 = 8;

pub trait Batcher: Client {
    /// Sends the events in place of the command's own, under its one idempotency key.
    fn send_all(
        &mut self,
        command: Command,
        events: Vec<&'static str>,
    ) -> impl Future<Output = anyhow::Result<()>> + Send;
}

pub trait Bulk: System<Client: Batcher> {
    /// Reads every event in the quickest way that it has, and fails unless there are that many.
    async fn catch_up(&self, events: u64) -> anyhow::Result<()>;
}

/// Events a second, written and read.
async fn rates(mut system: impl Bulk, plan: &Plan) -> anyhow::Result<[f64; 2]> {
    let batches_each = plan.records.div_ceil(BATCH_EVENTS * CLIENTS);
    let (events, started, mut clients) =
        (batches_each * BATCH_EVENTS * CLIENTS, Instant::now(), JoinSet::new());
    for _ in 0..CLIENTS {
        let mut client = system.connect().await?;
        clients.spawn(async move {
            for _ in 0..batches_each {
                let command = Command { subject: workload::subject(0), ..Command::random() };
                client.send_all(command, (0..BATCH_EVENTS).map(|_| workload::event()).collect()).await?;
            }
            anyhow::Ok(())
        });
    }
    clients.join_all().await.into_iter().collect::<anyhow::Result<()>>()?;
    let written = started.elapsed().as_secs_f64();
    ensure!(system.count().await? == events, "not every event was stored");
    system.rest(plan).await?;
    let read = median(plan.rounds, async |_| system.catch_up(events).await).await?;
    Ok([written, read].map(|seconds| events as f64 / seconds))
}

pub async fn measure(plan: &Plan, scores: &mut Scores) -> anyhow::Result<()> {
    let ours = rates(plan.docket()?, plan).await?.map(PerSecond);
    let postgres = rates(Postgres::start().await?, plan).await?.map(PerSecond);
    let redis = rates(Redis::start().await?, plan).await?.map(PerSecond);
    scores.add("events in batches of 100", ours[0], "PostgreSQL", postgres[0]).required(2.0);
    scores.add("events in batches of 100", ours[0], "Redis behind HTTP", redis[0]).goal(2.0);
    scores.add("stream catch-up", ours[1], "PostgreSQL `COPY`", postgres[1]).required(1.5).goal(2.0);
    scores.add("stream catch-up", ours[1], "Redis `XRANGE`, with no HTTP", redis[1]).goal(2.0);
    Ok(())
}
