//! Redis with an fsync before each reply, behind a minimal axum front: one Lua call for each command.

use std::process::{Command, Stdio};
use std::sync::LazyLock;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::serve::ListenerExt;
use redis::Script;
use redis::aio::MultiplexedConnection;
use serde::Deserialize;
use serde_json::value::RawValue;
use tempfile::TempDir;

use crate::bulk::Bulk;
use crate::http::Connection;
use crate::load::System;
use crate::process::{Server, free_port, once_up, output_of};

static APPEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("append.lua")));

pub struct Redis {
    pub version: String,
    connection: MultiplexedConnection,
    address: String,
    port: u16,
    _servers: [Server; 2],
    _folder: TempDir,
}

impl Redis {
    pub async fn start() -> anyhow::Result<Self> {
        let (folder, port) = (TempDir::new()?, free_port()?);
        let banner = output_of(Command::new("redis-server").arg("--version"))?;
        let version = format!(
            "Redis {}",
            banner.split(' ').find_map(|word| word.strip_prefix("v=")).unwrap_or(&banner)
        );
        let mut redis = Command::new("redis-server");
        redis.args([
            "--bind",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "--appendonly",
            "yes",
            "--appendfsync",
            "always",
        ]);
        // No snapshots and no rewrites of its log, which would only slow it here.
        redis.args(["--save", "", "--auto-aof-rewrite-percentage", "0"]);
        let redis = Server::start(redis.current_dir(&folder).stdout(Stdio::null()))?;
        let connection = once_up(async || connect(port).await).await?;
        let (front, address) = Server::start_listening(
            Command::new(std::env::current_exe()?).args(["--redis-front", &port.to_string()]),
        )?;
        Ok(Self { version, connection, address, port, _servers: [front, redis], _folder: folder })
    }
}

async fn connect(port: u16) -> anyhow::Result<MultiplexedConnection> {
    let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    Ok(redis::Client::open(("127.0.0.1", port))?
        .get_multiplexed_async_connection_with_config(&config)
        .await?)
}

impl System for Redis {
    type Client = Connection;

    async fn connect(&self) -> anyhow::Result<Connection> {
        Connection::open(&self.address, "unchecked").await
    }

    async fn count(&mut self) -> anyhow::Result<u64> {
        let mut lengths = redis::pipe();
        self.streams().await?.iter().for_each(|stream| _ = lengths.cmd("XLEN").arg(stream));
        Ok(if lengths.is_empty() {
            0
        } else {
            lengths.query_async::<Vec<u64>>(&mut self.connection).await?.iter().sum()
        })
    }
}

impl Redis {
    async fn streams(&self) -> anyhow::Result<Vec<String>> {
        Ok(redis::cmd("KEYS").arg("events:*").query_async(&mut self.connection.clone()).await?)
    }
}

impl Bulk for Redis {
    /// The replies are counted, and not parsed.
    async fn catch_up(&self, events: u64) -> anyhow::Result<()> {
        let mut ranges = redis::pipe();
        self.streams().await?.iter().for_each(|stream| _ = ranges.cmd("XRANGE").arg(&[stream, "-", "+"]));
        let mut socket = Connection::open(&format!("127.0.0.1:{}", self.port), "").await?;
        socket.read_marks(&ranges.get_packed_pipeline(), b"\r\nbody\r\n", events).await
    }
}

pub fn serve_front(redis_port: u16) -> anyhow::Result<()> {
    tokio::runtime::Runtime::new()?.block_on(async {
        let routes = Router::new().route("/hux/v1/conversations/{id}/events", post(append_one));
        let routes = routes.route("/hux/v1/conversations/{id}/events/batch", post(append_all));
        let routes = routes.with_state(connect(redis_port).await?);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        println!("listening on http://{}", listener.local_addr()?);
        let serving = axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), routes);
        // A job in the background would ignore the signal otherwise.
        tokio::select! {
            served = serving => Ok(served?),
            interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
        }
    })
}

type Reply = (StatusCode, String);

async fn append_one(
    redis: State<MultiplexedConnection>,
    conversation: Path<String>,
    headers: HeaderMap,
    event: String,
) -> Reply {
    append(redis, conversation, headers, &[&event], &event).await
}

async fn append_all(
    redis: State<MultiplexedConnection>,
    conversation: Path<String>,
    headers: HeaderMap,
    body: String,
) -> Reply {
    #[derive(Deserialize)]
    struct Batch<'a> {
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    match serde_json::from_str(&body) {
        Ok(Batch { items }) => {
            append(redis, conversation, headers, &items.iter().map(|it| it.get()).collect::<Vec<_>>(), &body)
                .await
        }
        Err(error) => (StatusCode::BAD_REQUEST, error.to_string()),
    }
}

async fn append(
    State(mut redis): State<MultiplexedConnection>,
    Path(conversation): Path<String>,
    headers: HeaderMap,
    events: &[&str],
    body: &str,
) -> Reply {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let owner = header("x-hux-subject").unwrap_or_default();
    let mut call = APPEND.prepare_invoke();
    call.key(&[
        format!("claims:{owner}"),
        format!("heads:{owner}"),
        format!("events:{owner}:{conversation}"),
        "audit".into(),
    ]);
    call.arg(&conversation)
        .arg(header("idempotency-key"))
        .arg(header("if-match").unwrap_or_default())
        .arg(events);
    match call.invoke_async::<u64>(&mut redis).await {
        Ok(seq) => (StatusCode::CREATED, format!(r#"{{"seq":{seq},"event":{body}}}"#)),
        Err(error) => (StatusCode::CONFLICT, error.to_string()),
    }
}
