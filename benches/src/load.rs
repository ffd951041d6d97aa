//! A closed loop: each client sends a command, checks the reply, and sends the next.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::ensure;
use tokio::task::JoinSet;

use crate::Plan;
use crate::workload::{Command, Input};

pub const CLIENTS: usize = 64;

pub trait System {
    type Client: Client;

    async fn connect(&self) -> anyhow::Result<Self::Client>;

    /// How many events have taken effect.
    async fn count(&mut self) -> anyhow::Result<u64>;

    /// Ends once it has tidied up after much writing.
    async fn rest(&self, _: &Plan) -> anyhow::Result<()> {
        Ok(())
    }
}

pub trait Client: Send + 'static {
    /// Fails unless the reply says that the command took effect.
    fn send(&mut self, command: Command) -> impl Future<Output = anyhow::Result<()>> + Send;
}

pub struct Run {
    pub rate: f64,
    pub p99: Duration,
    pub worst: Duration,
}

/// As two cells of a table.
impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, " {:.0} | {:.1} ms |", self.rate, self.p99.as_secs_f64() * 1e3)
    }
}

impl Run {
    pub fn of(mut latencies: Vec<Duration>, length: Duration) -> Self {
        latencies.sort_unstable();
        let count = latencies.len();
        Self {
            rate: count as f64 / length.as_secs_f64(),
            p99: latencies[count * 99 / 100],
            worst: latencies[count - 1],
        }
    }

    pub fn median(mut runs: Vec<Run>) -> Run {
        runs.sort_by(|a, b| a.rate.total_cmp(&b.rate));
        runs.swap_remove(runs.len() / 2)
    }
}

pub fn median_of(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Of the seconds that each turn takes.
pub async fn median<T>(
    turns: usize,
    mut turn: impl AsyncFnMut(usize) -> anyhow::Result<T>,
) -> anyhow::Result<f64> {
    let mut times = Vec::new();
    for number in 0..turns {
        let started = Instant::now();
        turn(number).await?;
        times.push(started.elapsed().as_secs_f64());
    }
    Ok(median_of(times))
}

pub async fn run(system: &mut impl System, clients: usize, length: Duration) -> anyhow::Result<Run> {
    run_of(Command::random, system, clients, length).await
}

pub async fn run_of(
    next: Input,
    system: &mut impl System,
    clients: usize,
    length: Duration,
) -> anyhow::Result<Run> {
    let (before, connected, started) =
        (system.count().await?, connect(system, clients).await?, Instant::now());
    let (run, acknowledged) = drive_while(connected, next, move |_| started.elapsed() < length).await?;
    until_quiet(length / 6).await;
    let stored = system.count().await? - before;
    ensure!(stored == acknowledged, "{acknowledged} commands were acknowledged, and {stored} stored");
    Ok(run)
}

/// Lets a system's background work end before the next is measured. Only Linux tells when it has.
pub async fn until_quiet(look: Duration) {
    let busy = || {
        let counts = std::fs::read_to_string("/proc/stat").unwrap_or_default();
        let ticks = counts.split_whitespace().skip(1).take(3).filter_map(|ticks| ticks.parse::<u64>().ok());
        Duration::from_millis(10 * ticks.sum::<u64>())
    };
    for _ in 0..20 {
        let before = busy();
        tokio::time::sleep(look).await;
        if busy() - before <= look / 10 {
            return;
        }
    }
}

pub async fn connect<S: System>(system: &S, clients: usize) -> anyhow::Result<Vec<S::Client>> {
    let mut connected = Vec::new();
    for _ in 0..clients {
        connected.push(system.connect().await?);
    }
    Ok(connected)
}

/// Keeps each client sending for that long, and gives how many commands were acknowledged too.
pub async fn drive(connected: Vec<impl Client>, length: Duration) -> anyhow::Result<(Run, u64)> {
    let started = Instant::now();
    drive_while(connected, Command::random, move |_| started.elapsed() < length).await
}

/// `goes_on` is asked with how many commands that client has sent.
pub async fn drive_while(
    connected: Vec<impl Client>,
    next: Input,
    goes_on: impl Fn(usize) -> bool + Clone + Send + 'static,
) -> anyhow::Result<(Run, u64)> {
    let (started, mut loops) = (Instant::now(), JoinSet::new());
    for mut client in connected {
        let goes_on = goes_on.clone();
        loops.spawn(async move {
            let mut latencies = Vec::new();
            while goes_on(latencies.len()) {
                let (command, sent) = (next(), Instant::now());
                client.send(command).await?;
                latencies.push(sent.elapsed());
            }
            anyhow::Ok(latencies)
        });
    }
    let latencies = loops.join_all().await.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat();
    let count = latencies.len() as u64;
    Ok((Run::of(latencies, started.elapsed()), count))
}
