//! Streams that wait: how soon an event reaches one, and what an idle one costs.

use std::time::{Duration, Instant};

use anyhow::Context;
use memchr::memmem;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::Plan;
use crate::docket::Docket;
use crate::http::{Connection, Request};
use crate::load::{self, Client, Run, System};
use crate::scores::Figure::{Bytes, Seconds};
use crate::scores::Scores;
use crate::workload::{self, Command};

const BETWEEN_COMMANDS: Duration = Duration::from_millis(1);
const WRITERS: u32 = 20;
const IDLE_STREAMS: usize = 8000;

async fn subscribe(docket: &Docket, (subject, conversation): (String, String)) -> anyhow::Result<Connection> {
    let (mut connection, path) =
        (docket.connect().await?, format!("/hux/v1/conversations/{conversation}/events/stream"));
    connection.write(Request::get(&path, &subject)).await?;
    connection.read_past(b": open\n\n").await.map(|()| connection)
}

pub async fn measure(plan: &Plan, scores: &mut Scores) -> anyhow::Result<()> {
    let (lone, live) = (load::run(&mut plan.docket()?, 1, plan.round).await?, sent_to_seen(plan).await?);
    println!(
        "With 1,000 subscribers, an event took at worst {} ms from its sending to its frame.\n",
        live.worst.as_millis()
    );
    let [lone, live] = [lone, live].map(|run| Seconds(run.p99.as_secs_f64()));
    scores.add("p99 to a live subscriber", live, "that of a lone command", lone).required(0.2).goal(0.5);

    let (docket, mut idle) = (plan.docket()?, vec![]);
    let mut open = async |count| {
        for conversation in workload::conversations().cycle().take(count) {
            idle.push(subscribe(&docket, conversation).await?);
        }
        docket.server.resident_bytes()
    };
    let (before, count) = (open(1000).await?, if plan.is_quick { IDLE_STREAMS / 4 } else { IDLE_STREAMS });
    let each = open(count).await?.saturating_sub(before) / count as u64;
    scores
        .add("memory for an idle stream", Bytes(each), "its bound", Bytes(32 << 10))
        .required(1.0)
        .goal(4.0);
    Ok(())
}

/// One subscriber for each conversation. The time counts from before the command is sent, so it includes the commit.
async fn sent_to_seen(plan: &Plan) -> anyhow::Result<Run> {
    let (docket, (seen, mut delays), mut tasks) = (plan.docket()?, mpsc::unbounded_channel(), JoinSet::new());
    let (began, each) =
        (Instant::now(), (4 * plan.round).div_duration_f64(WRITERS * BETWEEN_COMMANDS) as usize);
    for conversation in workload::conversations() {
        let (mut stream, seen) = (subscribe(&docket, conversation).await?, seen.clone());
        tasks.spawn(async move {
            loop {
                stream.read_past(br#""run_id":"sent-"#).await?;
                let digits = stream.read_up_to(b"\"").await?;
                seen.send(began.elapsed() - Duration::from_micros(digits.parse()?))?;
            }
        });
    }
    let first = Instant::now() + 50 * BETWEEN_COMMANDS;
    for writer in 0..WRITERS {
        let mut connection = docket.connect().await?;
        let mut turns =
            tokio::time::interval_at((first + writer * BETWEEN_COMMANDS).into(), WRITERS * BETWEEN_COMMANDS);
        tasks.spawn(async move {
            for _ in 0..each {
                turns.tick().await;
                let mut command = Command::random();
                let id = memmem::find(command.event.as_bytes(), b"run-").context("it has no run")?;
                command
                    .event
                    .to_mut()
                    .replace_range(id..id + 12, &format!("sent-{}", began.elapsed().as_micros()));
                connection.send(command).await?;
            }
            anyhow::Ok(())
        });
    }
    let mut latencies = Vec::new();
    while latencies.len() < each * WRITERS as usize {
        tokio::select! {
            delay = delays.recv() => latencies.extend(delay),
            Some(ended) = tasks.join_next() => ended??,
        }
    }
    Ok(Run::of(latencies, first.elapsed()))
}
