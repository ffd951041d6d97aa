//! A closed loop: each client sends a command, checks the reply, and sends the next.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::ensure;
use tokio::task::JoinSet;

use crate::workload::Command;

/// Lets a system's background work end before the next one is measured.
const SETTLE: Duration = Duration::from_millis(500);

pub trait System {
    type Client: Client;

    async fn connect(&self) -> anyhow::Result<Self::Client>;

    /// How many commands have taken effect.
    async fn count(&mut self) -> anyhow::Result<u64>;
}

pub trait Client: Send + 'static {
    /// Fails unless the reply says that the command took effect.
    fn send(&mut self, command: Command) -> impl Future<Output = anyhow::Result<()>> + Send;
}

pub struct Run {
    pub rate: f64,
    pub p99: Duration,
}

/// As two cells of a table.
impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, " {:.0} | {:.1} ms |", self.rate, self.p99.as_secs_f64() * 1e3)
    }
}

impl Run {
    pub fn median(mut runs: Vec<Run>) -> Option<Run> {
        runs.sort_by(|a, b| a.rate.total_cmp(&b.rate));
        let middle = runs.len() / 2;
        runs.into_iter().nth(middle)
    }
}

pub async fn run(system: &mut impl System, clients: usize, length: Duration) -> anyhow::Result<Run> {
    let before = system.count().await?;
    let mut connected = Vec::new();
    for _ in 0..clients {
        connected.push(system.connect().await?);
    }
    let (run, acknowledged) = drive(connected, length).await?;
    let stored = system.count().await? - before;
    ensure!(stored == acknowledged, "{acknowledged} commands were acknowledged, and {stored} stored");
    Ok(run)
}

/// Keeps each client sending for that long, and gives how many commands were acknowledged too.
pub async fn drive(connected: Vec<impl Client>, length: Duration) -> anyhow::Result<(Run, u64)> {
    let (started, mut loops) = (Instant::now(), JoinSet::new());
    for mut client in connected {
        loops.spawn(async move {
            let mut latencies = Vec::new();
            while started.elapsed() < length {
                let (command, sent) = (Command::random(), Instant::now());
                client.send(command).await?;
                latencies.push(sent.elapsed());
            }
            anyhow::Ok(latencies)
        });
    }
    let mut latencies = loops.join_all().await.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat();
    let rate = latencies.len() as f64 / started.elapsed().as_secs_f64();
    tokio::time::sleep(SETTLE).await;
    latencies.sort_unstable();
    Ok((Run { rate, p99: latencies[latencies.len() * 99 / 100] }, latencies.len() as u64))
}
