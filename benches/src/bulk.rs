//! Batches of events, and reading them all back, beside the peers.

use std::time::Instant;

use anyhow::ensure;
use tokio::task::JoinSet;

use crate::Plan;
use crate::load::{self, Client, System, median, median_of};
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

/// Each client sends that many batches.
async fn seconds_to_write(system: &impl Bulk, batches: u64, plan: &Plan) -> anyhow::Result<f64> {
    let (connected, started, mut clients) =
        (load::connect(system, CLIENTS as usize).await?, Instant::now(), JoinSet::new());
    for mut client in connected {
        clients.spawn(async move {
            for _ in 0..batches {
                let command = Command { subject: workload::subject(0), ..Command::random() };
                client.send_all(command, (0..BATCH_EVENTS).map(|_| workload::event()).collect()).await?;
            }
            anyhow::Ok(())
        });
    }
    clients.join_all().await.into_iter().collect::<anyhow::Result<()>>()?;
    let seconds = started.elapsed().as_secs_f64();
    load::until_quiet(plan.round / 6).await;
    Ok(seconds)
}

async fn check_and_rest(system: &mut impl Bulk, events: u64, plan: &Plan) -> anyhow::Result<()> {
    ensure!(system.count().await? == events, "not every event was stored");
    system.rest(plan).await
}

async fn seconds_to_read(system: &impl Bulk, events: u64) -> anyhow::Result<f64> {
    median(1, async |_| system.catch_up(events).await).await
}

/// The systems take turns, so that a change in the machine's pace falls on all.
pub async fn measure(plan: &Plan, scores: &mut Scores) -> anyhow::Result<()> {
    let (mut docket, mut postgres, mut redis) =
        (plan.docket()?, Postgres::start().await?, Redis::start().await?);
    let turns = 2 * plan.rounds as u64 - 1;
    let batches = plan.records.div_ceil(BATCH_EVENTS * CLIENTS * turns);
    let (events, mut writes, mut reads) = (turns * CLIENTS * batches * BATCH_EVENTS, Vec::new(), Vec::new());
    for _ in 0..turns {
        writes.push([
            seconds_to_write(&docket, batches, plan).await?,
            seconds_to_write(&postgres, batches, plan).await?,
            seconds_to_write(&redis, batches, plan).await?,
        ]);
    }
    check_and_rest(&mut docket, events, plan).await?;
    check_and_rest(&mut postgres, events, plan).await?;
    check_and_rest(&mut redis, events, plan).await?;
    for _ in 0..turns {
        reads.push([
            seconds_to_read(&docket, events).await?,
            seconds_to_read(&postgres, events).await?,
            seconds_to_read(&redis, events).await?,
        ]);
    }
    let [ours, postgres, redis] = std::array::from_fn(|system| {
        let (written, read) = (
            writes.iter().map(|it| it[system]).sum(),
            median_of(reads.iter().map(|it| it[system]).collect()),
        );
        [written, read].map(|seconds: f64| PerSecond(events as f64 / seconds))
    });
    scores.add("events in batches of 100", ours[0], "PostgreSQL", postgres[0]).required(2.0);
    scores.add("events in batches of 100", ours[0], "Redis behind HTTP", redis[0]).goal(2.0);
    scores.add("stream catch-up", ours[1], "PostgreSQL `COPY`", postgres[1]).required(1.5).goal(2.0);
    scores.add("stream catch-up", ours[1], "Redis `XRANGE`, with no HTTP", redis[1]).goal(2.0);
    Ok(())
}
