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
    pub worst: Duration,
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
    let (run, acknowledged) = drive(connect(system, clients).await?, length).await?;
    let stored = system.count().await? - before;
    ensure!(stored == acknowledged, "{acknowledged} commands were acknowledged, and {stored} stored");
    Ok(run)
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
    drive_while(connected, move |_| started.elapsed() < length).await
}

/// `goes_on` is asked with how many commands that client has sent.
pub async fn drive_while(
    connected: Vec<impl Client>,
    goes_on: impl Fn(usize) -> bool + Clone + Send + 'static,
) -> anyhow::Result<(Run, u64)> {
    let (started, mut loops) = (Instant::now(), JoinSet::new());
    for mut client in connected {
        let goes_on = goes_on.clone();
        loops.spawn(async move {
            let mut latencies = Vec::new();
            while goes_on(latencies.len()) {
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
    Ok((
        Run { rate, p99: latencies[latencies.len() * 99 / 100], worst: latencies[latencies.len() - 1] },
        latencies.len() as u64,
    ))
}
