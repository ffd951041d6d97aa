//! Runs one Git command, within a deadline.

use std::fs::File;
use std::process::{Output, Stdio};
use std::time::Duration;

use docket_contracts::{Code, Error};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::runtime::Handle;

use super::unavailable;

/// How long Git gets to remove its locks once it is told to end.
const GRACE: Duration = Duration::from_millis(200);

pub(super) struct Git {
    command: Command,
    name: &'static str,
    input: Vec<u8>,
    timeout: Duration,
}

impl Git {
    /// It inherits nothing that could steer it but where programs are.
    pub fn new(options: &[&str], name: &'static str, timeout: Duration) -> Self {
        // Given a bare name and its own PATH, a child is started by a fork, which copies the server's page tables.
        let mut command = Command::new(which::which("git").unwrap_or_else(|_| "git".into()));
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.envs([
            ("LC_ALL", "C"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_LITERAL_PATHSPECS", "1"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
        ]);
        command
            .args(options)
            .arg(name)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        Self { command, name, input: Vec::new(), timeout }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        change(&mut self.command);
        self
    }

    pub fn args<'a>(self, args: impl IntoIterator<Item = &'a str>) -> Self {
        self.with(|command| command.args(args))
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Shares a locked file with it, so that the lock lasts as long as Git does, even if we do not.
    pub fn holding(self, lock: File) -> Self {
        self.with(|command| command.stdin(lock))
    }

    /// What it printed, if it succeeded.
    pub fn run(self) -> Result<Vec<u8>, Error> {
        let name = self.name;
        let output = self.output()?;
        if output.status.success() { Ok(output.stdout) } else { Err(failed(name, &output)) }
    }

    pub fn text(self) -> Result<String, Error> {
        self.run().map(|printed| String::from_utf8_lossy(&printed).into())
    }

    /// Blocks, so it is for a blocking thread of the runtime.
    pub fn output(mut self) -> Result<Output, Error> {
        Handle::current().block_on(async {
            let mut child =
                self.command.spawn().map_err(unavailable("run git, which must be installed and on PATH"))?;
            let (group, stdin) = (child.id().and_then(|id| Pid::from_raw(id as i32)), child.stdin.take());
            let feed = async {
                if let Some(mut stdin) = stdin {
                    // If Git stops reading, its exit says why.
                    let _ = stdin.write_all(&self.input).await;
                }
            };
            let finished = async { tokio::join!(feed, child.wait_with_output()).1 };
            tokio::pin!(finished);
            if let Ok(output) = tokio::time::timeout(self.timeout, &mut finished).await {
                return output.map_err(unavailable("read from git"));
            }
            for signal in [Signal::TERM, Signal::KILL] {
                group.map(|group| kill_process_group(group, signal));
                if tokio::time::timeout(GRACE, &mut finished).await.is_ok() {
                    break;
                }
            }
            let seconds = self.timeout.as_secs();
            Err(Code::Unavailable
                .because(format!("git {} did not finish within {seconds} seconds", self.name))
                .with("limit", seconds))
        })
    }
}

pub(super) fn failed(name: &str, output: &Output) -> Error {
    let said = String::from_utf8_lossy(&output.stderr);
    Code::Unavailable.because(format!(
        "git {name} failed: {:.300}",
        said.lines().next().unwrap_or(&output.status.to_string())
    ))
}
