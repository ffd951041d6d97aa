//! Connections: accepting them, bounding them, and draining them at the end.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use docket_contracts::Code;
use futures_util::future::join_all;
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use super::response::paced;
use super::{Api, Response, Tls};
use crate::pipeline::Rank;
use crate::settings::Limits;

/// How many connections past the limit may be heard at once, and for how long each may be silent.
const MOST_OVER_THE_LIMIT: usize = 256;
const BRIEFLY: Duration = Duration::from_secs(1);

/// File descriptors that connections leave to the store and to Git.
const KEPT_DESCRIPTORS: u64 = 256;

/// At shutdown, requests get `DRAIN` to finish, and readers that have stalled get `GRACE`.
const DRAIN: Duration = Duration::from_secs(10);
const GRACE: Duration = Duration::from_millis(500);

pub struct Listener {
    pub tcp: TcpListener,
    pub tls: Option<Arc<Tls>>,
}

/// Serves until `stop` ends, and then until the requests under way are answered.
pub async fn serve(api: Arc<Api>, listeners: Vec<Listener>, limits: &Limits, stop: impl Future<Output = ()>) {
    let graceful = GracefulShutdown::new();
    tokio::select! {
        _ = join_all(listeners.into_iter().map(|listener| accept(&api, listener, limits, &graceful))) => {}
        () = stop => {}
    }
    api.pipeline.services.stopping.cancel();
    let requests_answered = async {
        sleep(GRACE).await;
        // Other nodes cannot reach this one any more, so they must not be kept waiting for its stragglers.
        api.pipeline.store().retire();
        while api.pipeline.waiting.inside() + api.passed_on.len() > 0 {
            sleep(GRACE).await;
        }
    };
    tokio::select! {
        () = graceful.shutdown() => {}
        _ = timeout(DRAIN, requests_answered) => {}
    }
}

async fn accept(api: &Arc<Api>, listener: Listener, limits: &Limits, graceful: &GracefulShutdown) {
    let (most, most_over) = most_connections(limits);
    let (places, over) = (Arc::new(Semaphore::new(most)), Arc::new(Semaphore::new(most_over)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits.stall());
    loop {
        // With none of these, connections wait in the kernel's queue, and none is dropped unheard.
        let place_over = over.clone().acquire_owned().await;
        let socket = match listener.tcp.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                // Mostly the process is out of file descriptors, which only time mends.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let (api, opening) = (api.clone(), open(socket, listener.tls.clone(), limits.stall()));
        if let Ok(place) = places.clone().try_acquire_owned() {
            let (http, watcher) = (http.clone(), graceful.watcher());
            let is_kept_from_agents = places.available_permits() < most / 4;
            tokio::spawn(async move {
                let Some(socket) = opening.await else { return };
                let service = service_fn(|request: Request<Incoming>| async {
                    let (head, body) = request.into_parts();
                    if is_kept_from_agents && api.rank(&head).await == Some(Rank::Agent) {
                        return Ok(shed(&api, "the server, for agents,", most - most / 4));
                    }
                    Ok::<_, Infallible>(paced(api.handle(Request::from_parts(head, body)).await))
                });
                // How a connection ends is the client's business.
                let _ = watcher.watch(http.serve_connection(socket, service)).await;
                drop(place);
            });
        } else {
            tokio::spawn(async move { (hear_briefly(&api, opening, most).await, place_over) });
        }
    }
}

/// Within the limit, and past it.
fn most_connections(limits: &Limits) -> (usize, usize) {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let left = usize::try_from(descriptors - KEPT_DESCRIPTORS.min(descriptors / 2)).unwrap_or(usize::MAX);
    let over = MOST_OVER_THE_LIMIT.min(left.div_ceil(4));
    (limits.connections.get().min(left - over).min(Semaphore::MAX_PERMITS), over)
}

type Plain = Pin<Box<TimeoutWriter<TcpStream>>>;
type Socket = TokioIo<Either<Plain, Box<TlsStream<Plain>>>>;

/// None if the client does not get through the handshake.
async fn open(socket: TcpStream, tls: Option<Arc<Tls>>, stall: Duration) -> Option<Socket> {
    // This fails only on a socket that is closed already.
    let _ = socket.set_nodelay(true);
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(stall));
    let socket = Box::pin(socket);
    Some(TokioIo::new(match tls {
        None => Either::Left(socket),
        Some(tls) => {
            Either::Right(Box::new(Box::pin(timeout(stall, tls.acceptor().accept(socket))).await.ok()?.ok()?))
        }
    }))
}

/// Takes one request, and refuses it unless it is urgent.
async fn hear_briefly(api: &Arc<Api>, opening: impl Future<Output = Option<Socket>>, limit: usize) {
    let Ok(Some(socket)) = timeout(BRIEFLY, opening).await else { return };
    let service = service_fn(|request: Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        if api.rank(&head).await == Some(Rank::Urgent) {
            return Ok::<_, Infallible>(api.handle(Request::from_parts(head, body)).await);
        }
        Ok(shed(api, "the server", limit))
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(BRIEFLY).keep_alive(false);
    let _ = timeout(DRAIN, http.serve_connection(socket, service)).await;
}

fn shed(api: &Api, who: &str, limit: usize) -> Response {
    api.pipeline.count_shed();
    let full = Code::RateLimited.because(format!("{who} is at its limit of {limit} connections"));
    let mut refusal = api.refuse(full.with("limit", limit));
    refusal.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    refusal
}
