//! PostgreSQL, called directly: one prepared PL/pgSQL call for each command, with no HTTP in front.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::ensure;
use tempfile::TempDir;
use tokio_postgres::{NoTls, Statement};

use crate::bulk::{Batcher, Bulk};
use crate::load::{Client, System};
use crate::process::{Server, free_port, once_up, output_of};
use crate::{Plan, workload};

const SETTINGS: &[&str] = &[
    "fsync=on",
    "synchronous_commit=on",
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "max_connections=300",
    "shared_buffers=1GB",
    "max_wal_size=8GB",
    "checkpoint_timeout=30min",
];

pub struct Postgres {
    pub version: String,
    programs: String,
    port: u16,
    _server: Server,
    _folder: TempDir,
}

pub struct Session {
    client: tokio_postgres::Client,
    append: Statement,
    append_all: Statement,
}

impl Postgres {
    pub async fn start() -> anyhow::Result<Self> {
        let (folder, port) = (TempDir::new()?, free_port()?);
        let programs = output_of(Command::new("pg_config").arg("--bindir"))?;
        // PostgreSQL refuses to run as root.
        let user = rustix::process::geteuid()
            .is_root()
            .then(|| output_of(Command::new("id").args(["-u", "nobody"])));
        let user: Option<u32> = user.transpose()?.map(|id| id.parse()).transpose()?;
        std::os::unix::fs::chown(&folder, user, None)?;
        let program = |name: &str| {
            let mut command = Command::new(Path::new(&programs).join(name));
            command.current_dir(&folder).args(["-D", "data"]);
            user.map(|user| command.uid(user));
            command
        };
        output_of(program("initdb").args(["-A", "trust", "-U", "bench", "-E", "UTF8", "--locale", "C"]))?;
        let settings = SETTINGS.iter().flat_map(|setting| ["-c", setting]);
        let server = Server::start(
            program("postgres").args(["-p", &port.to_string()]).args(settings).stderr(Stdio::null()),
        )?;

        let client = once_up(async || connect(port).await).await?;
        client.batch_execute(include_str!("append.sql")).await?;
        let version: String = client.query_one("show server_version", &[]).await?.get(0);
        Ok(Self {
            version: format!("PostgreSQL {version}"),
            programs,
            port,
            _server: server,
            _folder: folder,
        })
    }

    pub fn url(&self) -> String {
        format!("postgres://bench@127.0.0.1:{}/postgres", self.port)
    }

    /// Its own client, which runs a statement in a file's folder.
    pub fn psql(&self, statement: &str, folder: &Path) -> anyhow::Result<String> {
        let mut psql = Command::new(Path::new(&self.programs).join("psql"));
        output_of(psql.args(["-X", "-d", &address(self.port), "-c", statement]).current_dir(folder))
    }
}

fn address(port: u16) -> String {
    format!("host=127.0.0.1 port={port} user=bench dbname=postgres")
}

async fn connect(port: u16) -> anyhow::Result<tokio_postgres::Client> {
    let (client, connection) = tokio_postgres::connect(&address(port), NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

impl System for Postgres {
    type Client = Session;

    async fn connect(&self) -> anyhow::Result<Session> {
        let client = connect(self.port).await?;
        let append = client.prepare("select append($1, $2, $3, $4)").await?;
        Ok(Session { append, append_all: client.prepare("select append_all($1, $2, $3, $4)").await?, client })
    }

    async fn rest(&self, _: &Plan) -> anyhow::Result<()> {
        let client = connect(self.port).await?;
        client.batch_execute("vacuum freeze").await?;
        Ok(client.batch_execute("checkpoint").await?)
    }

    async fn count(&mut self) -> anyhow::Result<u64> {
        Ok(connect(self.port).await?.query_one("select count(*) from events", &[]).await?.get::<_, i64>(0)
            as u64)
    }
}

impl Client for Session {
    async fn send(&mut self, command: workload::Command) -> anyhow::Result<()> {
        let workload::Command { subject, conversation, idempotency_key, event } = command;
        let row =
            self.client.query_one(&self.append, &[&subject, &conversation, &idempotency_key, &event]).await?;
        ensure!(row.get::<_, i64>(0) > 0, "the reply has no seq");
        Ok(())
    }
}

impl Batcher for Session {
    async fn send_all(
        &mut self,
        command: workload::Command,
        events: Vec<&'static str>,
    ) -> anyhow::Result<()> {
        let workload::Command { subject, conversation, idempotency_key, .. } = command;
        let row = self
            .client
            .query_one(&self.append_all, &[&subject, &conversation, &idempotency_key, &events])
            .await?;
        ensure!(row.get::<_, i64>(0) > 0, "the reply has no seq");
        Ok(())
    }
}

impl Bulk for Postgres {
    /// In the order of its pages, by its own client, which throws the rows away.
    async fn catch_up(&self, events: u64) -> anyhow::Result<()> {
        let said = self.psql(r"\copy events to '/dev/null'", Path::new("/"))?;
        ensure!(said == format!("COPY {events}"), "{said}");
        Ok(())
    }
}
