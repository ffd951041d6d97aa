//! The log, the content keys, the blobs and the lease, in PostgreSQL.
//!
//! Each write is one statement that first locks the row of `docket.head`, and does nothing unless this node's term
//! stands there. So a node that is paused holds no lock, and one that was replaced meanwhile changes nothing.

mod connection;
mod founding;
mod lease;
mod log;
mod url;
mod vault;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio_postgres::Row;

use super::{StoreError, Surroundings};
use connection::{Connection, Parameters, parameters};
pub use url::DatabaseUrl;

#[derive(Clone)]
pub struct Postgres(Arc<Node>);

struct Node {
    /// Stands for this process in the lease.
    holder: String,
    /// Where other nodes reach it. A command that runs with no server has no such place.
    advertised: String,
    /// That of its lease; 0 if it has none.
    term: AtomicI64,
    news: Arc<Notify>,
    // Each kind of work has a connection, so that none waits behind a slower kind.
    for_the_lease: Connection,
    for_news: Connection,
    for_appends: Connection,
    for_keys: Connection,
    for_reads: Connection,
    for_blobs: Connection,
    runtime: Option<Runtime>,
}

impl Postgres {
    /// It connects only when it is first used.
    pub fn at(url: &DatabaseUrl, advertised: Option<String>) -> Result<Self, StoreError> {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("postgres").enable_all().build();
        let (runtime, to, news) =
            (runtime.expect("a thread can be started"), Arc::new(url.parse()?), Arc::new(Notify::new()));
        let connection =
            |seconds, bell| Connection::new(runtime.handle(), &to, Duration::from_secs(seconds), bell);
        Ok(Self(Arc::new(Node {
            holder: hex::encode(rand::random::<[u8; 8]>()),
            advertised: advertised.unwrap_or_default(),
            term: AtomicI64::new(0),
            for_the_lease: connection(3, None),
            for_news: connection(3, Some(news.clone())),
            for_appends: connection(5, None),
            for_keys: connection(5, None),
            for_reads: connection(10, None),
            for_blobs: connection(60, None),
            news,
            runtime: Some(runtime),
        })))
    }

    pub fn surroundings(&self) -> Surroundings {
        Surroundings {
            lease: Some(Arc::new(self.clone())),
            ..Surroundings::real(Arc::new(self.clone()), Box::new(self.clone()))
        }
    }
}

impl Node {
    /// Runs a statement whose first two parameters are the term and its holder. Gives its row, if it was let through.
    async fn fenced(
        &self,
        connection: &Connection,
        sql: &'static str,
        rest: Parameters,
    ) -> Result<Option<Row>, StoreError> {
        let mut all = parameters![self.term.load(SeqCst), self.holder.clone()];
        all.extend(rest);
        Ok(connection.query(sql, all).await?.pop())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn signed(numbers: &[u64]) -> Vec<i64> {
    numbers.iter().map(|number| number.cast_signed()).collect()
}
