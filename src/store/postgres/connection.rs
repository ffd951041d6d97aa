//! A connection that is made again whenever it has failed.
//!
//! All its work runs on a runtime of its own, so that any thread may block on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Notify};
use tokio_postgres::types::ToSql;
use tokio_postgres::{AsyncMessage, Client, Config, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use crate::store::StoreError;

/// A plan is made once, perhaps while the tables are still empty. A node that is paused holds no lock for long.
const SETTINGS: &str = "set plan_cache_mode = force_generic_plan; set enable_seqscan = off; set jit = off; \
    set default_transaction_isolation = 'read committed'; set idle_in_transaction_session_timeout = '5s';";

pub(super) type Parameters = Vec<Box<dyn ToSql + Send + Sync>>;

macro_rules! parameters {
    ($($value:expr),* $(,)?) => { vec![$(Box::new($value) as Box<dyn tokio_postgres::types::ToSql + Send + Sync>),*] };
}
pub(super) use parameters;

#[derive(Clone)]
pub(super) struct Connection {
    runtime: Handle,
    to: Arc<(Config, MakeRustlsConnect)>,
    patience: Duration,
    /// It listens for commits, if it has this to ring.
    bell: Option<Arc<Notify>>,
    session: Arc<Mutex<Option<Arc<Session>>>>,
}

pub(super) struct Session {
    pub client: Client,
    prepared: Mutex<HashMap<&'static str, Statement>>,
    _driver: AbortOnDropHandle<()>,
}

impl Connection {
    pub fn new(
        runtime: &Handle,
        to: &Arc<(Config, MakeRustlsConnect)>,
        patience: Duration,
        bell: Option<Arc<Notify>>,
    ) -> Self {
        Self { runtime: runtime.clone(), to: to.clone(), patience, bell, session: Arc::default() }
    }

    /// One statement, which is its own transaction.
    pub async fn query(&self, sql: &'static str, parameters: Parameters) -> Result<Vec<Row>, StoreError> {
        self.run(move |session| async move {
            let statement = session.prepare(sql).await?;
            session
                .client
                .query(&statement, &parameters.iter().map(|it| &**it as _).collect::<Vec<_>>())
                .await
        })
        .await
    }

    pub async fn run<T: Send + 'static, Work>(
        &self,
        work: impl FnOnce(Arc<Session>) -> Work + Send + 'static,
    ) -> Result<T, StoreError>
    where
        Work: Future<Output = Result<T, tokio_postgres::Error>> + Send,
    {
        let connection = self.clone();
        let running = self.runtime.spawn(async move {
            let done = match tokio::time::timeout(connection.patience, async {
                work(connection.session().await?).await
            })
            .await
            {
                Ok(done) => done.map_err(|error| format!("{:#}", anyhow::Error::from(error))),
                Err(_) => {
                    Err(format!("it has not answered within {} seconds", connection.patience.as_secs()))
                }
            };
            done.inspect_err(|_| connection.close()).map_err(StoreError::Database)
        });
        // The caller may be blocking a task that has used up its budget.
        tokio::task::unconstrained(running).await.unwrap_or(Err(StoreError::Unavailable))
    }

    /// Until it is next used. One that is just being made is left alone.
    pub fn close(&self) {
        self.session.try_lock().into_iter().for_each(|mut session| *session = None);
    }

    async fn session(&self) -> Result<Arc<Session>, tokio_postgres::Error> {
        let mut session = self.session.lock().await;
        if let Some(open) = session.as_ref().filter(|it| !it.client.is_closed()) {
            return Ok(open.clone());
        }
        let ((config, tls), bell) = (&*self.to, self.bell.clone());
        let (client, mut socket) = config.connect(tls.clone()).await?;
        let driver = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut messages = stream::poll_fn(|context| socket.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                bell.iter()
                    .filter(|_| matches!(message, AsyncMessage::Notification(_)))
                    .for_each(|bell| bell.notify_one());
            }
        }));
        client
            .batch_execute(&[SETTINGS, if self.bell.is_some() { "listen docket" } else { "" }].concat())
            .await?;
        Ok(session.insert(Arc::new(Session { client, prepared: Mutex::default(), _driver: driver })).clone())
    }
}

impl Session {
    async fn prepare(&self, sql: &'static str) -> Result<Statement, tokio_postgres::Error> {
        let mut prepared = self.prepared.lock().await;
        if !prepared.contains_key(sql) {
            prepared.insert(sql, self.client.prepare(sql).await?);
        }
        Ok(prepared[sql].clone())
    }
}
