//! Connections: accepting them, bounding them, and draining them at the end.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use docket_contracts::Code;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;

use super::Api;
use crate::settings::Limits;

/// How many connections past the limit may be told so at once, and for how long each.
const MOST_BEING_REFUSED: usize = 256;
const REFUSING: Duration = Duration::from_secs(2);

/// At shutdown, requests get `DRAIN` to finish, and readers that have stalled get `GRACE`.
const DRAIN: Duration = Duration::from_secs(10);
const GRACE: Duration = Duration::from_millis(500);

/// Serves until `stop` ends, and then until the requests under way are answered.
pub async fn serve(api: Arc<Api>, listener: TcpListener, limits: &Limits, stop: impl Future<Output = ()>) {
    let graceful = GracefulShutdown::new();
    tokio::select! {
        () = accept(&api, listener, limits, &graceful) => {}
        () = stop => {}
    }
    api.pipeline.services.stopping.cancel();
    let requests_answered = async {
        sleep(GRACE).await;
        while api.pipeline.waiting.inside() > 0 {
            sleep(GRACE).await;
        }
    };
    tokio::select! {
        () = graceful.shutdown() => {}
        _ = timeout(DRAIN, requests_answered) => {}
    }
}

async fn accept(api: &Arc<Api>, listener: TcpListener, limits: &Limits, graceful: &GracefulShutdown) {
    let most = limits.connections.get().min(Semaphore::MAX_PERMITS);
    let (places, refusals) = (Arc::new(Semaphore::new(most)), Arc::new(Semaphore::new(MOST_BEING_REFUSED)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits.stall());
    loop {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) => {
                // Mostly the process is out of file descriptors, which only time mends.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let api = api.clone();
        if let Ok(place) = places.clone().try_acquire_owned() {
            let (http, watcher, socket) =
                (http.clone(), graceful.watcher(), with_stall_limit(socket, limits));
            tokio::spawn(async move {
                let service = service_fn(|request| async { Ok::<_, Infallible>(api.handle(request).await) });
                // How a connection ends is the client's business.
                let _ = watcher.watch(http.serve_connection(socket, service)).await;
                drop(place);
            });
        } else {
            api.pipeline.count_shed();
            if let Ok(place) = refusals.clone().try_acquire_owned() {
                tokio::spawn(async move { (timeout(REFUSING, refuse(&api, socket, most)).await, place) });
            }
        }
    }
}

fn with_stall_limit(
    socket: TcpStream,
    limits: &Limits,
) -> TokioIo<std::pin::Pin<Box<TimeoutWriter<TcpStream>>>> {
    // This fails only on a socket that is closed already.
    let _ = socket.set_nodelay(true);
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(limits.stall()));
    TokioIo::new(Box::pin(socket))
}

async fn refuse(api: &Api, socket: TcpStream, limit: usize) {
    let full = Code::RateLimited
        .because(format!("the server is at its limit of {limit} connections"))
        .with("limit", limit);
    let service = service_fn(|_| async { Ok::<_, Infallible>(api.refuse(full.clone())) });
    let _ = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service).await;
}
