//! The whole log at once, as single commands wrote it: replay, export, verify, backup and its size.

use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use crate::docket::Docket;
use crate::http::Request;
use crate::load::{self, Run, System};
use crate::postgres::Postgres;
use crate::process::output_of;
use crate::workload;

const CLIENTS: usize = 64;

/// The median of three turns, in seconds.
fn seconds<T>(work: impl Fn() -> anyhow::Result<T>) -> anyhow::Result<f64> {
    let turn = |_| {
        let started = Instant::now();
        work().map(|_| started.elapsed().as_secs_f64())
    };
    let mut turns = (0..3).map(turn).collect::<anyhow::Result<Vec<_>>>()?;
    turns.sort_by(f64::total_cmp);
    Ok(turns[1])
}

/// Gives the seconds that it took.
async fn fill(system: &impl System, commands: u64) -> anyhow::Result<f64> {
    let each = (commands as usize).div_ceil(CLIENTS);
    let (run, sent) =
        load::drive_while(load::connect(system, CLIENTS).await?, move |sent| sent < each).await?;
    Ok(sent as f64 / run.rate)
}

pub async fn measure(docket: Docket, records: u64) -> anyhow::Result<()> {
    // Each command is an event and its audit record.
    let written = fill(&docket, records / 2).await?;
    let log_bytes = packed_size(&docket).await?;

    println!("| {records} records | seconds | beside | seconds | × as fast |\n|---|---|---|---|---|");
    let row = |name: &str, arguments, (peer, its): (&str, f64)| {
        let ours = seconds(|| docket.command(arguments))?;
        println!("| {name} | {ours:.2} | {peer} | {its:.2} | {:.2} |", its / ours);
        anyhow::Ok(())
    };
    row("`docket replay`", "replay", ("writing them", written))?;
    let postgres = Postgres::start().await?;
    for (name, arguments, file) in [
        ("`docket export`", "export --out log.jsonl", "log"),
        ("the same with content", "export --out content.jsonl --content", "content"),
    ] {
        docket.command(arguments)?;
        row(name, arguments, ("PostgreSQL's `COPY`", copy_out(&postgres, &docket, file)?))?;
    }
    drop(postgres);
    let hashed = seconds(|| {
        output_of(Command::new("openssl").args(["dgst", "-sha256"]).arg(docket.path("log.jsonl")))
    })?;
    row(
        "`docket verify`",
        "verify log.jsonl --log-key data/keys/log.pub",
        ("`openssl dgst -sha256`", hashed),
    )?;
    for (name, arguments, made) in [
        ("`docket backup`", "backup --out backup", "backup"),
        ("`docket restore`", "restore backup --as-is --data restored", "restored"),
    ] {
        let anew = || fs::remove_dir_all(docket.path(made)).map_or((), drop);
        println!(
            "| {name} | {:.2} | | | |",
            seconds(|| {
                anew();
                docket.command(arguments)
            })?
        );
    }

    let views = docket.command("status")?["disk"]["views"].as_u64().context("no size was printed")?;
    let exported = fs::metadata(docket.path("content.jsonl"))?.len();
    println!(
        "\nThe log takes {} MiB and the views {} MiB, together {:.2} of the export with content. The server's peak was {} MiB.",
        log_bytes >> 20,
        views >> 20,
        (log_bytes + views) as f64 / exported as f64,
        docket.server.peak_mebibytes()?
    );
    replay_under_load(docket).await
}

/// The seconds that PostgreSQL takes to put an export's lines, each a row of its own, in a durable file.
fn copy_out(postgres: &Postgres, docket: &Docket, name: &str) -> anyhow::Result<f64> {
    let psql = |statement: String| postgres.psql(&statement, &docket.path(""));
    psql(format!("create table {name} (line text storage plain)"))?;
    psql(format!(r"\copy {name} from '{name}.jsonl' (format csv, quote e'\x01', delimiter e'\x02')"))?;
    psql(format!("vacuum freeze {name}"))?;
    psql("checkpoint".into())?;
    seconds(|| {
        psql(format!(r"\copy {name} to '{name}.copy'"))?;
        Ok(fs::File::open(docket.path(&format!("{name}.copy")))?.sync_all()?)
    })
}

/// Waits until the log has stopped shrinking.
async fn packed_size(docket: &Docket) -> anyhow::Result<u64> {
    let mut before = None;
    loop {
        let size = docket.command("status")?["disk"]["log"].as_u64().context("no size was printed")?;
        if before.replace(size) == Some(size) {
            return Ok(size);
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

/// Any request that fails, or an event that the stream lacks, fails the run.
async fn replay_under_load(docket: Docket) -> anyhow::Result<()> {
    let (writers, mut reader) = (load::connect(&docket, CLIENTS).await?, docket.connect_as_operator().await?);
    let (docket, is_done) = (Arc::new(docket), Arc::new(AtomicBool::new(false)));
    let position = docket.command("status")?["position"].clone();
    let path = format!("/admin/v1/log/stream?family=activity&after={position}");
    let replay = tokio::task::spawn_blocking({
        let (docket, is_done) = (docket.clone(), is_done.clone());
        move || {
            let started = Instant::now();
            let replayed = docket.command("replay");
            is_done.store(true, Relaxed);
            replayed.map(|_| started.elapsed().as_secs_f64())
        }
    });
    let (sent, subject) = (tokio::sync::SetOnce::new(), workload::subject(0));
    let write = async {
        let (run, count) = load::drive_while(writers, move |_| !is_done.load(Relaxed)).await?;
        sent.set(count).map(|()| run).map_err(anyhow::Error::from)
    };
    let follow = reader.read_events(Request::get(&path, &subject), async { *sent.wait().await });
    let (Run { rate, p99, worst }, ()) = tokio::try_join!(write, follow)?;
    ensure!(docket.command("replay --check")?["matches"] == true, "the views differ from a rebuild");
    println!(
        "A replay under {CLIENTS} clients took {:.1} s. They got {rate:.0} commands a second through, with a p99 of {} ms and at worst {} ms.\n",
        replay.await??,
        p99.as_millis(),
        worst.as_millis()
    );
    Ok(())
}
