//! Measures Docket beside PostgreSQL and Redis in one run. `docs/performance.md` has the method.

mod agents;
mod docket;
mod gate;
mod http;
mod kept;
mod load;
mod log;
mod postgres;
mod process;
mod redis;
mod repo;
mod uploads;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

use crate::docket::Docket;
use crate::load::Run;
use crate::postgres::Postgres;
use crate::redis::Redis;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Single durable commands, beside the peers
    Commands,
    /// The gate, beside the append
    Gate,
    /// Batches, catch-up and pages
    Bulk,
    /// Replay, export, verify, backup and the disk, beside PostgreSQL and OpenSSL
    Log,
    /// The work index and writebacks, beside Backlog.md and Git
    Repo,
    /// Creating, updating and reading each kind of kept record, beside the append
    Kept,
    /// Lists, search and erasure, with few records and with many
    Growth,
    /// The hook, the supervisor and MCP, beside curl
    Agents,
    /// The largest artifacts
    Uploads,
}

#[derive(Parser)]
struct Options {
    /// The parts to run
    #[arg(default_values = ["commands", "gate", "bulk", "log", "repo", "kept", "growth", "agents", "uploads"])]
    parts: Vec<Part>,
    /// The numbers of clients
    #[arg(long, value_delimiter = ',', default_values = ["1", "16", "64"])]
    clients: Vec<usize>,
    /// The length of one round
    #[arg(long, default_value_t = 5)]
    seconds: u64,
    /// Each figure is the median of this many rounds
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// How many events the bulk part writes, and how many records the log part
    #[arg(long, default_value_t = 1_000_000)]
    events: u64,
    /// The folder that has backlog-md.tar.gz
    #[arg(long, env = "DOCKET_CORPUS")]
    corpus: Option<PathBuf>,
    /// Leave the peers out
    #[arg(long)]
    alone: bool,
    /// The binary to measure [default: a release build of this checkout]
    #[arg(long)]
    docket: Option<PathBuf>,
    /// Run as the HTTP front of the Redis at this port
    #[arg(long, hide = true)]
    redis_front: Option<u16>,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    if let Some(port) = options.redis_front {
        return redis::serve_front(port);
    }
    let binary = std::path::absolute(options.docket.clone().map_or_else(docket::build, Ok)?)?;
    // One thread, since the clients share the machine with what they measure.
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        if options.parts.contains(&Part::Commands) {
            commands(&options, Docket::start(&binary)?).await?;
        }
        if options.parts.contains(&Part::Gate) {
            gate::measure(Docket::start(&binary)?, options.rounds, Duration::from_secs(options.seconds))
                .await?;
        }
        if options.parts.contains(&Part::Bulk) {
            Docket::start(&binary)?.bulk(options.events).await?;
        }
        if options.parts.contains(&Part::Log) {
            log::measure(Docket::start(&binary)?, options.events).await?;
        }
        if options.parts.contains(&Part::Repo) {
            repo::measure(&binary, options.corpus.clone()).await?;
        }
        if options.parts.contains(&Part::Kept) {
            kept::beside_the_append(Docket::start(&binary)?, Duration::from_secs(options.seconds)).await?;
        }
        if options.parts.contains(&Part::Growth) {
            kept::as_records_grow(Docket::start(&binary)?).await?;
        }
        if options.parts.contains(&Part::Agents) {
            agents::measure(Docket::start(&binary)?)?;
        }
        if options.parts.contains(&Part::Uploads) {
            uploads::measure(Docket::start(&binary)?).await?;
        }
        Ok(())
    })
}

async fn commands(options: &Options, mut docket: Docket) -> anyhow::Result<()> {
    let mut peers =
        if options.alone { None } else { Some((Postgres::start().await?, Redis::start().await?)) };
    if let Some((postgres, redis)) = &peers {
        println!("{}; {}\n", postgres.version, redis.version);
    }
    println!("| clients | Docket | p99 | PostgreSQL | p99 | Redis | p99 | × PostgreSQL | × Redis |");
    println!("|---|---|---|---|---|---|---|---|---|");
    let length = Duration::from_secs(options.seconds);
    for &clients in &options.clients {
        let mut runs: [Vec<Run>; 3] = Default::default();
        // Taking turns spreads the machine's moods over all three.
        for _ in 0..options.rounds {
            runs[0].push(load::run(&mut docket, clients, length).await?);
            if let Some((postgres, redis)) = &mut peers {
                runs[1].push(load::run(postgres, clients, length).await?);
                runs[2].push(load::run(redis, clients, length).await?);
            }
        }
        let medians: Vec<Run> = runs.into_iter().filter_map(Run::median).collect();
        let figures = medians.iter().map(Run::to_string);
        let ratios = medians.iter().skip(1).map(|peer| format!(" {:.2} |", medians[0].rate / peer.rate));
        println!("| {clients} |{}", figures.chain(ratios).collect::<String>());
    }
    println!();
    Ok(())
}
