//! Git, through its own command line, and without ever running a program that a repository names.

mod checkout;
mod commit;
mod landing;
mod process;
mod read;
mod worktree;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use docket_contracts::{Code, Error};
use docket_projections::repo::Repo;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use uuid::Uuid;

pub use checkout::{Checkout, Head};
pub use commit::{NewCommit, NewFile};
pub use landing::IndexLock;
pub use read::TreeEntry;

const PROBES_AT_ONCE: usize = 4;

/// This host's checkouts, each looked into once and then remembered.
pub struct Checkouts {
    pub host_id: String,
    /// Where keys without `repo:admin` may set a path.
    pub roots: Vec<PathBuf>,
    pub timeout: Duration,
    known: Mutex<HashMap<Uuid, Arc<Checkout>>>,
    probes: Mutex<HashMap<Uuid, Arc<Semaphore>>>,
}

impl Checkouts {
    pub fn new(host_id: String, roots: Vec<PathBuf>, timeout: Duration) -> Arc<Self> {
        Arc::new(Self { host_id, roots, timeout, known: Mutex::default(), probes: Mutex::default() })
    }

    /// Asks a checkout something for a read. Few may at once, so that one that hangs ties up few threads.
    pub async fn probe<T: Send + 'static>(
        self: &Arc<Self>,
        repo: &Repo,
        ask: fn(&Checkout) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let probes = self
            .probes
            .lock()
            .entry(repo.registered.uuid)
            .or_insert_with(|| Semaphore::new(PROBES_AT_ONCE).into())
            .clone();
        let turn = tokio::time::timeout(self.timeout, probes.acquire_owned()).await;
        let turn = turn.map_err(|_| Code::Unavailable.because("git is not answering"))?;
        let (checkouts, repo) = (self.clone(), repo.clone());
        let asked = tokio::task::spawn_blocking(move || {
            (checkouts.open(&repo).and_then(|checkout| ask(&checkout)), turn)
        });
        asked.await.expect("a probe does not panic").0
    }

    /// Blocks while it runs Git.
    pub fn open(&self, repo: &Repo) -> Result<Arc<Checkout>, Error> {
        let no_path = || {
            // Its checkout is on another host, whose server may come to run the command.
            (if repo.hosts.is_empty() { Code::Conflict } else { Code::Unavailable })
                .because(format!("the repository has no path on the host {}; set one first", self.host_id))
                .retryable(true)
        };
        let (at, repo) = (repo.hosts.get(&self.host_id).ok_or_else(no_path)?, repo.registered.uuid);
        let known = self.known.lock().get(&repo).cloned();
        if let Some(checkout) = known.filter(|checkout| checkout.is_still_at(&at.path)) {
            return Ok(checkout);
        }
        // A checkout may be away for a while, so that is no reason to use up an idempotency key.
        let checkout = Checkout::discover(&at.path, self.timeout)
            .map_err(|error| Code::Unavailable.because(error.message))?;
        if checkout.root() != at.path || Some(checkout.common_dir()) != at.git_dir.as_deref() {
            return Err(Code::Conflict
                .because(format!("{} now leads to another repository; set the host path again", at.path)));
        }
        Ok(self.remember(repo, checkout))
    }

    pub fn remember(&self, repo: Uuid, checkout: Checkout) -> Arc<Checkout> {
        let checkout = Arc::new(checkout);
        self.known.lock().insert(repo, checkout.clone());
        checkout
    }
}

/// Does two pieces of work at once, each of which may run Git.
pub fn side_by_side<A: Send, B>(aside: impl FnOnce() -> A + Send, here: impl FnOnce() -> B) -> (A, B) {
    let runtime = Handle::current();
    std::thread::scope(|scope| {
        let aside = scope.spawn(|| {
            let _entered = runtime.enter();
            aside()
        });
        let here = here();
        (aside.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), here)
    })
}

fn unavailable(what: &str) -> impl Fn(std::io::Error) -> Error {
    move |error| Code::Unavailable.because(format!("cannot {what}: {error}"))
}
