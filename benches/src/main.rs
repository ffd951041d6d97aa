//! Measures Docket beside its peers in one run. `docs/performance.md` has the method.

mod agents;
mod bulk;
mod catalog;
mod commands;
mod docket;
mod gate;
mod http;
mod kept;
mod live;
mod load;
mod log;
mod postgres;
mod process;
mod redis;
mod repo;
mod scale;
mod scores;
mod uploads;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::docket::Docket;
use crate::scores::Scores;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Single durable commands, beside the peers
    Commands,
    /// The gate, beside the append
    Gate,
    /// Creating, updating and reading each kind of kept record, beside the append
    Kept,
    /// Batches and catch-up, beside the peers
    Bulk,
    /// Live and idle streams
    Live,
    /// Replay, export, verify, backup and the disk, beside PostgreSQL and OpenSSL
    Log,
    /// The work index and writebacks, beside Backlog.md and Git
    Repo,
    /// A store of ten times the records, and every operation on it
    Scale,
    /// Single commands of other sizes and spreads, beside the peers
    Inputs,
    /// Lists, search and erasure, as one owner's records grow
    Growth,
    /// The hook, the supervisor and MCP, beside curl
    Agents,
    /// The largest artifacts
    Uploads,
}

#[derive(Parser)]
struct Options {
    /// The parts to run [default: all; with --quick, those up to scale]
    parts: Vec<Part>,
    /// Short rounds on small stores, which give rough figures within a minute
    #[arg(long)]
    quick: bool,
    /// Draw the ratios in this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// The folder that has backlog-md.tar.gz
    #[arg(long, env = "DOCKET_CORPUS")]
    corpus: Option<PathBuf>,
    /// The binary to measure [default: a release build of this checkout]
    #[arg(long)]
    docket: Option<PathBuf>,
    /// Run as the HTTP front of the Redis at this port
    #[arg(long, hide = true)]
    redis_front: Option<u16>,
}

/// What is measured, and at what length.
#[derive(Clone)]
pub struct Plan {
    pub binary: PathBuf,
    pub corpus: Option<PathBuf>,
    pub is_quick: bool,
    /// A rate is the median of this many rounds.
    pub rounds: usize,
    pub round: Duration,
    /// A time is the median of this many turns.
    pub turns: usize,
    pub records: u64,
}

impl Plan {
    pub fn docket(&self) -> anyhow::Result<Docket> {
        Docket::start(&self.binary, "")
    }
}

fn main() -> anyhow::Result<()> {
    let Options { mut parts, quick, chart, corpus, docket, redis_front } = Options::parse();
    if let Some(port) = redis_front {
        return redis::serve_front(port);
    }
    if parts.is_empty() {
        parts.extend(Part::value_variants().iter().take_while(|part| !quick || **part != Part::Inputs));
    }
    let descriptors = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors })?;
    let binary = std::path::absolute(docket.map_or_else(docket::build, Ok)?)?;
    let (rounds, millis, turns, records) = if quick { (1, 200, 1, 40_000) } else { (3, 3000, 15, 1_000_000) };
    let plan = Plan {
        binary,
        corpus,
        is_quick: quick,
        rounds,
        round: Duration::from_millis(millis),
        turns,
        records,
    };

    // One thread, since the clients share the machine with what they measure.
    let (runtime, mut scores) =
        (tokio::runtime::Builder::new_current_thread().enable_all().build()?, Scores::default());
    parts.into_iter().try_for_each(|part| runtime.block_on(measure(part, &plan, &mut scores)))?;
    print!("{scores}");
    chart.map_or(Ok(()), |path| Ok(std::fs::write(path, scores.chart())?))
}

async fn measure(part: Part, plan: &Plan, scores: &mut Scores) -> anyhow::Result<()> {
    match part {
        Part::Commands => commands::by_clients(plan, scores).await,
        Part::Gate => gate::measure(plan, scores).await,
        Part::Kept => kept::beside_the_append(plan, scores).await,
        Part::Bulk => bulk::measure(plan, scores).await,
        Part::Live => live::measure(plan, scores).await,
        Part::Log => log::measure(plan, scores).await,
        Part::Repo => repo::measure(plan, scores).await,
        Part::Scale => scale::measure(plan, scores).await,
        Part::Inputs => commands::by_input(plan).await,
        Part::Growth => kept::as_records_grow(plan.docket()?, plan).await,
        Part::Agents => agents::measure(plan.docket()?, scores),
        Part::Uploads => uploads::measure(plan.docket()?).await,
    }
}
