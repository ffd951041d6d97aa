//! What the store takes from outside, so that tests can stand in for it.

use std::sync::Arc;

use docket_contracts::Time;

use super::log::{Log, RedbLog};
use super::{Folder, FolderVault, Lease, Opening, StoreError, Vault};

pub struct Surroundings {
    pub log: Arc<dyn Log>,
    pub vault: Box<dyn Vault>,
    /// None for a log that no other process shares.
    pub lease: Option<Arc<dyn Lease>>,
    pub clock: Box<dyn Fn() -> Time + Send + Sync>,
    pub random: Random,
    /// The views are flushed once their changes take about this much memory.
    pub flush_bytes: usize,
    /// The store starts no threads, and its owner calls `commit_queued`, `keep` and `pack`. A run then repeats exactly.
    pub is_stepped: bool,
}

impl Surroundings {
    /// With the real clock and the system's randomness.
    pub fn real(log: Arc<dyn Log>, vault: Box<dyn Vault>) -> Self {
        let clock = Box::new(|| jiff::Timestamp::now().into());
        Self {
            log,
            vault,
            lease: None,
            clock,
            random: Random::system(),
            flush_bytes: 16 << 20,
            is_stepped: false,
        }
    }

    /// For a store that is all in its folder.
    pub fn in_folder(folder: &Folder, segment_bytes: u64) -> Result<Self, StoreError> {
        let vault = FolderVault::open(folder, Opening::Existing)?;
        Ok(Self::real(Arc::new(RedbLog::new(folder, segment_bytes)), Box::new(vault)))
    }
}

type Fill = dyn Fn(&mut [u8]) + Send + Sync;

#[derive(Clone)]
pub struct Random(pub Arc<Fill>);

impl Random {
    pub fn system() -> Self {
        Self(Arc::new(|bytes| rand::fill(bytes)))
    }

    pub fn bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.0(&mut bytes);
        bytes
    }
}
