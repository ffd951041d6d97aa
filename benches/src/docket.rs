//! Docket as it ships: auth, scrubbing, encryption, audit and fsync all on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::Value;
use tempfile::TempDir;

use crate::bulk::Bulk;
use crate::http::{Connection, Request};
use crate::load::{self, CLIENTS, Run, System};
use crate::process::{Server, output_of};
use crate::{Plan, workload};

pub fn build() -> anyhow::Result<PathBuf> {
    eprintln!("building docket");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--package", "docket", "--message-format", "json"]);
    let messages = output_of(cargo.current_dir(env!("CARGO_MANIFEST_DIR")))?;
    let executable =
        |line| Some(PathBuf::from(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?));
    messages.lines().find_map(executable).context("cargo built no binary")
}

pub struct Docket {
    pub server: Server,
    binary: PathBuf,
    pub address: String,
    folder: TempDir,
}

impl Docket {
    pub fn start(binary: &Path, settings: &str) -> anyhow::Result<Self> {
        let folder = TempDir::new()?;
        fs::create_dir(folder.path().join("data"))?;
        fs::write(folder.path().join("data/docket.toml"), settings)?;
        let (server, address) = serve(binary, &folder)?;
        Ok(Self { server, binary: binary.to_owned(), address, folder })
    }

    /// Gives how long it took to listen again.
    pub fn kill_and_start(&mut self) -> anyhow::Result<Duration> {
        self.server.kill()?;
        let started = Instant::now();
        (self.server, self.address) = serve(&self.binary, &self.folder)?;
        Ok(started.elapsed())
    }

    /// The command line, against this server.
    pub fn program<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Command {
        let mut program = Command::new(&self.binary);
        program
            .args(arguments)
            .env("DOCKET_DATA", "data")
            .env_remove("DOCKET_URL")
            .env_remove("DOCKET_KEY")
            .current_dir(&self.folder);
        program
    }

    pub fn run<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> anyhow::Result<String> {
        output_of(&mut self.program(arguments))
    }

    pub fn command(&self, arguments: &str) -> anyhow::Result<Value> {
        Ok(serde_json::from_str(&self.run(arguments.split(' ').chain(["--json"]))?)?)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub async fn connect_as_operator(&self) -> anyhow::Result<Connection> {
        self.connect_with("operator.key").await
    }

    async fn connect_with(&self, key_file: &str) -> anyhow::Result<Connection> {
        let key = fs::read_to_string(self.path("data/keys").join(key_file))?;
        Connection::open(&self.address, key.trim()).await
    }

    pub fn status(&self, pointer: &str) -> anyhow::Result<u64> {
        self.command("status")?.pointer(pointer).and_then(Value::as_u64).context("the status lacks it")
    }

    /// With single commands, each of which is an event and its audit record.
    pub async fn fill_to(&self, records: u64) -> anyhow::Result<Run> {
        let each = (records.saturating_sub(self.status("/position")?) as usize).div_ceil(2 * CLIENTS).max(1);
        Ok(load::drive_while(load::connect(self, CLIENTS).await?, workload::Command::random, move |sent| {
            sent < each
        })
        .await?
        .0)
    }

    /// Keeps the clients writing for as long as a command runs. Gives how they did, and how many they sent.
    pub async fn load_beside(&self, arguments: &str) -> anyhow::Result<(Run, u64)> {
        let (writers, mut program) =
            (load::connect(self, CLIENTS).await?, self.program(arguments.split(' ')));
        let is_done = Arc::new(AtomicBool::new(false));
        let running = tokio::task::spawn_blocking({
            let is_done = is_done.clone();
            move || (output_of(&mut program), is_done.store(true, Relaxed)).0
        });
        let written =
            load::drive_while(writers, workload::Command::random, move |_| !is_done.load(Relaxed)).await;
        running.await?.and(written)
    }
}

fn serve(binary: &Path, folder: &TempDir) -> anyhow::Result<(Server, String)> {
    let mut serve = Command::new(binary);
    serve.args(["serve", "--cards", "all", "--listen", "127.0.0.1:0", "--data", "data"]);
    Server::start_listening(serve.current_dir(folder).env("RUST_LOG", "warn"))
}

impl System for Docket {
    type Client = Connection;

    async fn connect(&self) -> anyhow::Result<Connection> {
        self.connect_with("router.key").await
    }

    async fn count(&mut self) -> anyhow::Result<u64> {
        self.status("/families/activity/records")
    }

    /// Waits until the log has stopped shrinking.
    async fn rest(&self, plan: &Plan) -> anyhow::Result<()> {
        let mut before = None;
        while before.replace(self.status("/disk/log")?) != before {
            tokio::time::sleep(plan.round / 2).await;
        }
        Ok(())
    }
}

impl Bulk for Docket {
    async fn catch_up(&self, events: u64) -> anyhow::Result<()> {
        self.connect()
            .await?
            .read_events(Request::get("/hux/v1/stream", &workload::subject(0)), async { events })
            .await
    }
}
