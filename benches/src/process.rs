//! The servers that a run starts. Each ends when it is dropped.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process};

pub struct Server(Child);

impl Server {
    pub fn start(command: &mut Command) -> anyhow::Result<Self> {
        let child = command.stdin(Stdio::null()).spawn();
        Ok(Self(child.with_context(|| format!("cannot start {}", command.get_program().display()))?))
    }

    pub fn peak_bytes(&self) -> anyhow::Result<u64> {
        self.memory("VmHWM:")
    }

    pub fn resident_bytes(&self) -> anyhow::Result<u64> {
        self.memory("VmRSS:")
    }

    /// Only Linux tells.
    fn memory(&self, name: &str) -> anyhow::Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"));
        Ok(kibibytes.context("its memory is not shown")?.trim().parse::<u64>()? << 10)
    }

    pub fn kill(&mut self) -> anyhow::Result<()> {
        Ok(self.0.kill().and_then(|()| self.0.wait()).map(drop)?)
    }

    /// Starts one that prints `listening on http://ADDRESS`, and gives the address.
    pub fn start_listening(command: &mut Command) -> anyhow::Result<(Self, String)> {
        let mut server = Self::start(command.stdout(Stdio::piped()))?;
        let mut line = String::new();
        BufReader::new(server.0.stdout.take().context("it has no output")?).read_line(&mut line)?;
        let address = line.trim().strip_prefix("listening on http://").context("the server did not start")?;
        Ok((server, address.to_owned()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None))
            && kill_process(Pid::from_child(&self.0), Signal::INT).is_ok()
        {
            let _ = self.0.wait();
        }
    }
}

pub fn output_of(command: &mut Command) -> anyhow::Result<String> {
    let name = command.get_program().display().to_string();
    let output =
        command.output().with_context(|| format!("cannot run {name}; is it installed and on PATH?"))?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

pub fn free_port() -> anyhow::Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// Tries until a server that is starting answers.
pub async fn once_up<T>(attempt: impl AsyncFn() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Err(_) if started.elapsed() < Duration::from_secs(20) => {
                tokio::time::sleep(Duration::from_millis(50)).await
            }
            result => return result,
        }
    }
}
