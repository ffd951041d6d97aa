//! The whole log at once, as single commands wrote it: replay, export, verify, backup and its size.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::ensure;

use crate::docket::Docket;
use crate::http::Request;
use crate::load::{CLIENTS, Run, System, median, median_of};
use crate::postgres::Postgres;
use crate::process::output_of;
use crate::scores::Figure::{Bytes, Seconds};
use crate::scores::Scores;
use crate::{Plan, workload};

pub async fn measure(plan: &Plan, scores: &mut Scores) -> anyhow::Result<()> {
    let docket = plan.docket()?;
    let written = Seconds((plan.records / 2) as f64 / docket.fill_to(plan.records).await?.rate);
    docket.rest(plan).await?;
    // What a turn makes is removed before the next, as it is for the peer.
    let seconds = async |arguments: &str, made: &str| {
        timed_anew(plan, &docket.path(made), || docket.command(arguments)).await.map(Seconds)
    };
    scores
        .add("replay", seconds("replay", "none").await?, "writing the log, 64 clients", written)
        .required(8.0)
        .goal(20.0);

    let postgres = Postgres::start().await?;
    let to_a_file = seconds("export --out log.jsonl", "log.jsonl").await?;
    let [streamed, its_streamed, its_to_a_file] = copy_out(plan, &postgres, &docket).await?.map(Seconds);
    scores.add("export", streamed, "PostgreSQL `COPY`", its_streamed).required(2.0).goal(5.0);
    scores.add("export into a durable file", to_a_file, "PostgreSQL `COPY` and an fsync", its_to_a_file);
    docket.command("export --out content.jsonl --content")?;
    drop(postgres);

    let hash =
        async |_| output_of(Command::new("openssl").args(["dgst", "-sha256"]).arg(docket.path("log.jsonl")));
    let ours = seconds("verify log.jsonl --log-key data/keys/log.pub", "none").await?;
    scores
        .add("verify", ours, "`openssl dgst -sha256`", Seconds(median(plan.rounds, hash).await?))
        .required(1.0 / 3.0)
        .goal(1.0 / 1.5);

    let (stored, exported) = (
        docket.status("/disk/log")? + docket.status("/disk/views")?,
        docket.path("content.jsonl").metadata()?.len(),
    );
    scores
        .add("disk, log and views", Bytes(stored), "an export with content", Bytes(exported))
        .required(1.0)
        .goal(2.0);
    if plan.is_quick {
        return Ok(());
    }
    let backup = seconds("backup --out backup", "backup").await?;
    let restore = seconds("restore backup --as-is --data restored", "restored").await?;
    println!(
        "A backup took {backup} and a restore {restore}. The server's peak was {}.",
        Bytes(docket.server.peak_bytes()?)
    );
    replay_under_load(&docket).await
}

async fn timed_anew<T>(
    plan: &Plan,
    made: &Path,
    work: impl Fn() -> anyhow::Result<T>,
) -> anyhow::Result<f64> {
    let mut times = Vec::new();
    for _ in 0..plan.rounds {
        let _either_or_neither = (fs::remove_file(made), fs::remove_dir_all(made));
        times.push(median(1, async |_| work()).await?);
    }
    Ok(median_of(times))
}

/// PostgreSQL gives an export's lines, each a row of its own. These are the seconds that Docket and it take to write them
/// to nowhere, by turns, and those that it takes to write them into a durable file.
async fn copy_out(plan: &Plan, postgres: &Postgres, docket: &Docket) -> anyhow::Result<[f64; 3]> {
    let (psql, copy) = (|statement| postgres.psql(statement, &docket.path("")), docket.path("log.copy"));
    psql("create table log (line text); alter table log alter line set storage plain")?;
    psql(r"\copy log from 'log.jsonl' (format csv, quote e'\x01', delimiter e'\x02')")?;
    postgres.rest(plan).await?;
    let write = || psql(r"\copy log to 'log.copy'").and_then(|_| Ok(fs::File::open(&copy)?.sync_all()?));
    let (mut ours, mut its) = (Vec::new(), Vec::new());
    for _ in 0..plan.turns {
        ours.push(median(1, async |_| docket.command("export --out /dev/null")).await?);
        its.push(median(1, async |_| psql(r"\copy log to '/dev/null'")).await?);
    }
    Ok([median_of(ours), median_of(its), timed_anew(plan, &copy, write).await?])
}

/// Any request that fails, or an event that the stream lacks, fails the run.
async fn replay_under_load(docket: &Docket) -> anyhow::Result<()> {
    let path = format!("/admin/v1/log/stream?family=activity&after={}", docket.status("/position")?);
    let (mut reader, sent, subject) =
        (docket.connect_as_operator().await?, tokio::sync::SetOnce::new(), workload::subject(0));
    let write = async {
        let (run, count) = docket.load_beside("replay").await?;
        sent.set(count).map(|()| (count as f64 / run.rate, run)).map_err(anyhow::Error::from)
    };
    let follow = reader.read_events(Request::get(&path, &subject), async { *sent.wait().await });
    let ((seconds, Run { rate, p99, worst }), ()) = tokio::try_join!(write, follow)?;
    ensure!(docket.command("replay --check")?["matches"] == true, "the views differ from a rebuild");
    println!(
        "A replay under {CLIENTS} clients took {seconds:.1} s. They got {rate:.0} commands a second through, with a p99 of {} ms and at worst {} ms.\n",
        p99.as_millis(),
        worst.as_millis()
    );
    Ok(())
}
