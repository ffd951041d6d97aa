use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use clap::Args;
use docket_contracts::cards::{Card, Cards};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{Global, Usage, output, variable};
use crate::effects;
use crate::instance::Instance;
use crate::operation::scrub;
use crate::settings::Settings;
use crate::store::postgres::DatabaseUrl;
use crate::surfaces::http::{self, Api, Listener, Tls};

/// Run the server. The first start makes the data folder and its keys
#[derive(Args, Default)]
pub struct Serve {
    /// The address to listen on; port 0 picks one [default: 127.0.0.1:7411]
    #[arg(long, value_name = "ADDR", env = "DOCKET_LISTEN")]
    pub listen: Option<String>,
    /// The features to serve: all, or a list such as HUX-11,HUX-01 [default: none]
    #[arg(long, value_name = "all|LIST", env = "DOCKET_CARDS")]
    pub cards: Option<Cards>,
    /// Speak TLS, with this chain of certificates in PEM. SIGHUP has it read again
    #[arg(long, value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key in PEM
    #[arg(long, value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// Allow an address other than loopback, since a proxy in front ends TLS
    #[arg(long)]
    pub behind_proxy: bool,
    /// Be one of several nodes, whose log is in this PostgreSQL database: postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, value_name = "URL", env = "DOCKET_LOG", hide_env_values = true)]
    pub log: Option<DatabaseUrl>,
    /// The URL at which the other nodes reach this one
    #[arg(long, value_name = "URL", env = "DOCKET_ADVERTISE")]
    pub advertise: Option<String>,
}

impl Serve {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        self.run_beside(global, "info", async { Ok(()) })
    }

    /// `beside` starts once the server listens, and ends it if it fails.
    pub fn run_beside(
        self,
        global: &Global,
        log_level: &str,
        beside: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<()> {
        let folder = global.folder();
        let mut settings = Settings::read(&folder)?;
        settings.cards = self.cards.unwrap_or(settings.cards);
        let file = |flag: Option<PathBuf>, setting: &Option<PathBuf>| {
            flag.or(setting.as_ref().map(|it| folder.path().join(it)))
        };
        let tls = match (file(self.tls_cert, &settings.tls_cert), file(self.tls_key, &settings.tls_key)) {
            (Some(certificate), Some(key)) => Some(Arc::new(Tls::new(certificate, key)?)),
            (None, None) => None,
            _ => return Err(Usage("--tls-cert and --tls-key go together".into()).into()),
        };
        let address = resolve(
            &self.listen.unwrap_or(settings.listen.clone()),
            tls.is_some() || self.behind_proxy || settings.behind_proxy,
        )?;
        settings.log = self.log.filter(DatabaseUrl::is_given).or(settings.log);
        settings.advertise = match (self.advertise.or(settings.advertise), &settings.log) {
            (Some(url), Some(_)) => Some(advertised(&url, self.behind_proxy || settings.behind_proxy)?),
            (None, None) => None,
            _ => return Err(Usage("--log and --advertise go together".into()).into()),
        };
        let _flushes_the_log_lines = start_logging(global.json, log_level)?;
        // Every stream is a descriptor. Where the limit cannot be raised, fewer connections are let in.
        let descriptors = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: descriptors.maximum, ..descriptors });

        let instance = Instance::open(&folder, &settings)?;
        scrub::warm_up();
        if !settings.cards.is_on(Card::Foundation) {
            tracing::warn!(
                "no card is on, so the HUX routes answer flag_off; pass --cards all, or a list with HUX-11"
            );
        }
        // One core is left to the store's threads, which every request waits for.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(cores.max(2) - 1)
            .enable_all()
            .build()?;
        let served = runtime.block_on(async {
            tokio::select! {
                biased;
                served = serve(&instance, (address, tls), &settings) => served,
                Err(error) = beside => Err(error),
                cause = instance.pipeline.store().halted() => Err(cause).context("this node has stopped"),
            }
        });
        runtime.shutdown_background();
        served
    }
}

async fn serve(
    instance: &Instance,
    (address, tls): (SocketAddr, Option<Arc<Tls>>),
    settings: &Settings,
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Caught, it leaves a write past the limit on a file's size to fail as on a full disk.
    let _too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let tcp = listen(address).with_context(|| format!("cannot listen on {address}"))?;
    let (address, scheme) = (tcp.local_addr()?, if tls.is_some() { "https" } else { "http" });
    let mut listeners = vec![Listener { tcp, tls: tls.clone() }];
    if let Some(tls) = tls {
        // The certificate does not name loopback, so commands on this machine get a port of their own.
        listeners.insert(0, Listener { tcp: listen((Ipv4Addr::LOCALHOST, 0).into())?, tls: None });
        tokio::spawn(reload_at_each(signal(SignalKind::hangup())?, tls));
    }
    instance.lock.advertise(&format!("http://{}", reachable(listeners[0].tcp.local_addr()?)))?;
    tracing::info!(position = instance.pipeline.store().durable_position(), "the store is open");
    // A supervisor that does not read the line is no reason to stop.
    let _ = output::line(format_args!("listening on {scheme}://{address}"));

    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("draining");
        if let Err(error) = instance.lock.withdraw() {
            tracing::warn!(%error, "other commands may still look for this server");
        }
    };
    let serving =
        http::serve(Arc::new(Api::new(instance.pipeline.clone())), listeners, &settings.limits, stop);
    effects::run_until(&instance.pipeline, serving).await;
    Ok(())
}

async fn reload_at_each(mut hangups: Signal, tls: Arc<Tls>) {
    while hangups.recv().await.is_some() {
        match tls.reload() {
            Ok(()) => tracing::info!("the certificate was read again"),
            Err(error) => tracing::error!("the certificate before stays in use: {error:#}"),
        }
    }
}

fn resolve(listen: &str, has_tls: bool) -> Result<SocketAddr, Usage> {
    let address = listen.to_socket_addrs().ok().and_then(|mut found| found.next());
    let address =
        address.ok_or_else(|| Usage(format!("cannot listen on {listen:?}: it must be HOST:PORT")))?;
    if !address.ip().is_loopback() && !has_tls {
        return Err(Usage(format!(
            "{address} is not loopback, so keys would cross the network in the clear; \
             pass --tls-cert and --tls-key, or --behind-proxy if a proxy in front ends TLS"
        )));
    }
    Ok(address)
}

fn advertised(url: &str, is_behind_a_proxy: bool) -> Result<String, Usage> {
    let (url, malformed) =
        (url.trim_end_matches('/'), || Usage("--advertise must be like https://HOST:PORT".into()));
    let uri: hyper::Uri = url.parse().map_err(|_| malformed())?;
    let host = uri
        .host()
        .filter(|_| uri.path_and_query().is_none_or(|it| it == "/") && !url.contains('@'))
        .ok_or_else(malformed)?;
    let is_loopback =
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    match uri.scheme_str() {
        Some("http") if !is_loopback && !is_behind_a_proxy => Err(Usage(format!(
            "keys would cross the network to {url} in the clear; advertise https, or pass --behind-proxy"
        ))),
        Some("http" | "https") => Ok(url.into()),
        _ => Err(malformed()),
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    // After a restart, every stream reconnects at once.
    socket.listen(4096)
}

/// The address by which a command on this machine reaches a listener.
fn reachable(address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => address,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, address.port()).into(),
    }
}

/// Lines are dropped rather than let a blocked standard error hold up requests.
fn start_logging(json: bool, level: &str) -> Result<WorkerGuard, Usage> {
    let filter = variable("RUST_LOG").unwrap_or(level.into()).parse::<Targets>();
    let filter = filter.map_err(|error| Usage(format!("RUST_LOG: {error}")))?;
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(8192).finish(std::io::stderr());
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let lines = if json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    tracing_subscriber::registry().with(lines).with(filter).init();
    // A panic's message can quote content, so only its place is logged.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(tracing::field::display), "panic")
    }));
    Ok(guard)
}
