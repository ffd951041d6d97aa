//! Docket as it ships: auth, scrubbing, encryption, audit and fsync all on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::Value;
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::http::{Connection, Request};
use crate::load::System;
use crate::process::{Server, output_of};
use crate::workload;

const BATCH_EVENTS: u64 = 100;
const BATCH_CLIENTS: u64 = 8;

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
    pub fn start(binary: &Path) -> anyhow::Result<Self> {
        let folder = TempDir::new()?;
        let mut serve = Command::new(binary);
        serve.args(["serve", "--cards", "all", "--listen", "127.0.0.1:0", "--data", "data"]);
        let (server, address) = Server::start_listening(serve.current_dir(&folder).env("RUST_LOG", "warn"))?;
        Ok(Self { server, binary: binary.to_owned(), address, folder })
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

    /// Fills the store with batches, then reads it back through each interface.
    pub async fn bulk(self, events: u64) -> anyhow::Result<()> {
        let batches_each = events.div_ceil(BATCH_EVENTS * BATCH_CLIENTS);
        let (events, subject) = (batches_each * BATCH_EVENTS * BATCH_CLIENTS, workload::subject(0));
        println!("| {events} events | a second | seconds |\n|---|---|---|");

        timed("append in batches of 100, 8 clients", async {
            let mut clients = JoinSet::new();
            for _ in 0..BATCH_CLIENTS {
                clients.spawn(append_batches(self.connect().await?, batches_each));
            }
            clients.join_all().await.into_iter().collect::<anyhow::Result<()>>().map(|()| events)
        })
        .await?;
        timed("stream catch-up", async {
            self.connect()
                .await?
                .read_events(Request::get("/hux/v1/stream", &subject), async { events })
                .await
                .map(|()| events)
        })
        .await?;
        timed("read in pages of 1,000, 1 client", self.read_pages(events)).await?;
        println!();
        Ok(())
    }

    async fn read_pages(&self, events: u64) -> anyhow::Result<u64> {
        let (mut connection, subject, mut read) = (self.connect().await?, workload::subject(0), 0);
        for (_, conversation) in workload::conversations() {
            for after in (0..).step_by(1000) {
                let path =
                    format!("/hux/v1/conversations/{conversation}/events?limit=1000&after_seq={after}");
                let page = connection.call(Request::get(&path, &subject), 200).await?;
                read += memchr::memmem::find_iter(page, br#"{"schema":"hux.event.v1""#).count() as u64;
                if memchr::memmem::rfind(page, br#""next":null"#).is_some() {
                    break;
                }
            }
        }
        ensure!(read == events, "the pages held {read} events of {events}");
        Ok(read)
    }
}

async fn append_batches(mut connection: Connection, batches: u64) -> anyhow::Result<()> {
    let subject = workload::subject(0);
    for _ in 0..batches {
        let workload::Command { conversation, idempotency_key, .. } = workload::Command::random();
        let items: Vec<_> = (0..BATCH_EVENTS).map(|_| workload::event()).collect();
        let path = format!("/hux/v1/conversations/{conversation}/events/batch");
        let body = format!(r#"{{"items":[{}]}}"#, items.join(","));
        let request = Request {
            method: "POST",
            path: &path,
            subject: &subject,
            idempotency_key: &idempotency_key,
            body: &body,
        };
        connection.call(request, 201).await?;
    }
    Ok(())
}

/// Prints the rate of work that gives how many items it did.
async fn timed(name: &str, work: impl Future<Output = anyhow::Result<u64>>) -> anyhow::Result<()> {
    let started = Instant::now();
    let (count, seconds) = (work.await?, started.elapsed().as_secs_f64());
    println!("| {name} | {:.0} | {seconds:.2} |", count as f64 / seconds);
    Ok(())
}

impl System for Docket {
    type Client = Connection;

    async fn connect(&self) -> anyhow::Result<Connection> {
        self.connect_with("router.key").await
    }

    async fn count(&mut self) -> anyhow::Result<u64> {
        let (mut connection, mut count) = (self.connect().await?, 0);
        for (subject, conversation) in workload::conversations() {
            let path = format!("/hux/v1/conversations/{conversation}/events?limit=1");
            let page: Value =
                serde_json::from_slice(connection.call(Request::get(&path, &subject), 200).await?)?;
            count += page["head_seq"].as_u64().context("the page has no head_seq")?;
        }
        Ok(count)
    }
}
