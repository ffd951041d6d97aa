//! The real server in this process, for what the binary gives no handle on: its clock, a disk that
//! fails, and operations of a test's own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use async_trait::async_trait;
use docket::effects;
use docket::instance::Instance;
use docket::pipeline::{Catalog, Entry};
use docket::settings::Settings;
use docket::store::log::{self, Batch, Log, RedbLog};
use docket::store::{Folder, StoreError, Surroundings};
use docket::surfaces::http::{Api, Listener, serve};
use docket_contracts::Time;
use docket_contracts::cards::Cards;
use tokio::runtime::Runtime;

use super::{ALICE, Caller, Site};

#[derive(Default)]
pub struct Controls {
    /// Added to the real clock.
    pub clock_shift_millis: AtomicI64,
    /// Stands in for the real clock, unless it is 0.
    pub stopped_clock_millis: AtomicI64,
    /// Appends fail, and so does reopening.
    pub disk_is_down: AtomicBool,
    /// An append that fails has reached the disk all the same.
    pub failures_are_durable: AtomicBool,
    /// Appends wait.
    pub disk_is_stuck: AtomicBool,
    /// From the next restart on, the server does nothing by itself.
    pub timers_are_off: AtomicBool,
}

impl Controls {
    fn now(&self) -> Time {
        let stopped = Some(self.stopped_clock_millis.load(SeqCst)).filter(|millis| *millis != 0);
        Time {
            millis: stopped.unwrap_or(jiff::Timestamp::now().as_millisecond())
                + self.clock_shift_millis.load(SeqCst),
        }
    }
}

struct FaultyLog(RedbLog, Arc<Controls>);

#[async_trait]
impl Log for FaultyLog {
    async fn recover(&self) -> Result<u64, StoreError> {
        if self.1.disk_is_down.load(SeqCst) {
            Err(StoreError::Log("down".into()))
        } else {
            self.0.recover().await
        }
    }

    async fn append(&self, batch: Batch<'_>) -> Result<(), StoreError> {
        while self.1.disk_is_stuck.load(SeqCst) {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        if !self.1.disk_is_down.load(SeqCst) {
            return self.0.append(batch).await;
        }
        if self.1.failures_are_durable.load(SeqCst) {
            self.0.append(batch).await?;
        }
        Err(StoreError::Log("down".into()))
    }

    async fn read(
        &self,
        family: Option<&str>,
        positions: &[u64],
        budget: usize,
    ) -> Result<Vec<log::Entry>, StoreError> {
        self.0.read(family, positions, budget).await
    }

    async fn pack(&self) -> Result<bool, StoreError> {
        self.0.pack().await
    }

    async fn close(&self) {
        self.0.close().await;
    }
}

pub struct Embedded {
    _runtime: Runtime,
    pub instance: Instance,
    pub controls: Arc<Controls>,
    url: String,
    folder: Folder,
}

impl Embedded {
    /// Its views flush and its segments roll every few records, so that tests cross those seams.
    pub fn start(site: &Site, extra: Vec<Entry>) -> Self {
        Self::start_under(site, extra, Arc::default())
    }

    /// Its clock stands at noon UTC until it is shifted.
    pub fn at_noon(site: &Site) -> Self {
        let noon = "2030-01-01T12:00:00Z".parse::<Time>().unwrap().millis;
        Self::start_under(
            site,
            Vec::new(),
            Arc::new(Controls { stopped_clock_millis: noon.into(), ..Controls::default() }),
        )
    }

    pub fn restart(self, site: &Site) -> Self {
        let controls = self.controls.clone();
        drop(self);
        Self::start_under(site, Vec::new(), controls)
    }

    pub fn pass_seconds(&self, seconds: i64) {
        self.controls.clock_shift_millis.fetch_add(seconds * 1000, SeqCst);
    }

    pub fn worker(&self) -> Caller {
        self.holder_of("worker").speaking_for(ALICE, "worker")
    }

    fn start_under(site: &Site, extra: Vec<Entry>, controls: Arc<Controls>) -> Self {
        let folder = Folder::new(site.data(""));
        let settings = Settings { cards: Cards::all(), ..Settings::read(&folder).unwrap() };
        let (mut catalog, clock) = (Catalog::standard(), controls.clone());
        catalog.0.extend(extra);
        let surroundings = || {
            Ok(Surroundings {
                log: Arc::new(FaultyLog(RedbLog::new(&folder, 64 << 10), controls.clone())),
                clock: Box::new(move || clock.now()),
                flush_bytes: 8 << 10,
                ..Surroundings::in_folder(&folder, 0)?
            })
        };
        let instance = Instance::open_with(&folder, &settings, catalog, surroundings).unwrap();

        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, api) = (
            format!("http://{}", listener.local_addr().unwrap()),
            Arc::new(Api::new(instance.pipeline.clone())),
        );
        instance.lock.advertise(&url).unwrap();
        runtime.spawn(async move {
            serve(api, vec![Listener { tcp: listener, tls: None }], &settings.limits, std::future::pending())
                .await
        });
        if !controls.timers_are_off.load(SeqCst) {
            let pipeline = instance.pipeline.clone();
            runtime.spawn(async move { effects::run_until(&pipeline, std::future::pending()).await });
        }
        Self { _runtime: runtime, instance, controls, url, folder }
    }

    pub fn holder_of(&self, key: &str) -> Caller {
        Caller::new(&self.url).holding(std::fs::read_to_string(self.folder.bearer_key(key)).unwrap().trim())
    }

    pub fn alice(&self) -> Caller {
        self.holder_of("router").speaking_for(ALICE, "chat")
    }

    pub fn records(&self, query: &str) -> Vec<super::Value> {
        self.holder_of("operator").all(&format!("/admin/v1/log?limit=1000&{query}"), "after")
    }
}
