//! One life of the engine. It has no thread of its own, so everything happens in the order that the simulation chooses.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use async_trait::async_trait;
use docket::instance::Instance;
use docket::pipeline::Catalog;
use docket::settings::Settings;
use docket::store::log::{Batch, Entry, Log};
use docket::store::{Folder, Random, Store, StoreError, Surroundings};
use docket::surfaces::http::Api;
use docket_contracts::Time;
use docket_contracts::cards::Cards;
use parking_lot::Mutex;
use tokio::runtime::Runtime;

/// What outlives a crash, besides the disk.
pub struct Machine {
    pub folder: Folder,
    pub clock_millis: Arc<AtomicI64>,
    pub random: Random,
    pub segment_bytes: u64,
    pub flush_bytes: usize,
    pub replies_early: bool,
    pub runtime: Runtime,
}

pub struct Engine {
    pub api: Arc<Api>,
    pub instance: Instance,
}

impl Engine {
    pub fn store(&self) -> &Store {
        self.instance.pipeline.store()
    }
}

impl Machine {
    pub fn start(&self) -> anyhow::Result<Engine> {
        let (clock, settings) =
            (self.clock_millis.clone(), Settings { cards: Cards::all(), ..Settings::default() });
        let surroundings = || {
            let real = Surroundings::in_folder(&self.folder, self.segment_bytes)?;
            Ok(Surroundings {
                log: if self.replies_early { Arc::new(Hasty(real.log, Mutex::default())) } else { real.log },
                clock: Box::new(move || Time { millis: clock.load(SeqCst) }),
                random: self.random.clone(),
                flush_bytes: self.flush_bytes,
                is_stepped: true,
                ..real
            })
        };
        let instance = Instance::open_with(&self.folder, &settings, Catalog::standard(), surroundings)?;
        Ok(Engine { api: Arc::new(Api::new(instance.pipeline.clone())), instance })
    }

    /// Takes a request as far as it can go without a commit. The runtime's one blocking thread runs only between polls.
    pub fn advance<T>(&self, work: &mut Pin<Box<dyn Future<Output = T>>>) -> Option<T> {
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        while woken.0.swap(false, SeqCst) {
            let poll = || work.as_mut().poll(&mut Context::from_waker(&Waker::from(woken.clone())));
            if let Poll::Ready(done) = self.alone(poll) {
                return Some(done);
            }
        }
        None
    }

    /// Does `work`, and then whatever that has left to the blocking thread.
    pub fn alone<T>(&self, work: impl FnOnce() -> T) -> T {
        let (_inside, (go_on, held)) = (self.runtime.enter(), mpsc::channel::<()>());
        self.runtime.spawn_blocking(move || held.recv());
        let done = work();
        drop(go_on);
        pollster::block_on(self.runtime.spawn_blocking(|| ())).unwrap();
        done
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// A log that says that a batch is durable, and writes it only when it must.
struct Hasty(Arc<dyn Log>, Mutex<Vec<(String, Entry)>>);

impl Hasty {
    async fn write_held(&self) -> Result<(), StoreError> {
        let held = std::mem::take(&mut *self.1.lock());
        let records = &held.iter().map(|(family, entry)| (&**family, entry.clone())).collect::<Vec<_>>();
        self.0.append(Batch { records, roots: [docket_log_format::Hash([0; 32]); 2], erases: &[] }).await
    }
}

#[async_trait]
impl Log for Hasty {
    async fn recover(&self) -> Result<u64, StoreError> {
        self.0.recover().await
    }

    async fn append(&self, Batch { records, .. }: Batch<'_>) -> Result<(), StoreError> {
        self.write_held().await?;
        *self.1.lock() = records.iter().map(|(family, entry)| (family.to_string(), entry.clone())).collect();
        Ok(())
    }

    async fn read(
        &self,
        family: Option<&str>,
        positions: &[u64],
        budget: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        self.write_held().await?;
        self.0.read(family, positions, budget).await
    }

    async fn pack(&self) -> Result<bool, StoreError> {
        self.0.pack().await
    }

    async fn close(&self) {
        self.0.close().await;
    }
}
