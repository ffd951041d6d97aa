//! A store with a pipeline in front of it: all of Docket but its surfaces.

use std::sync::Arc;

use docket_contracts::Error;
use docket_contracts::access::NewKey;
use docket_contracts::identity::Trust;

use crate::families::access;
use crate::operation::system_author;
use crate::pipeline::{Catalog, Pipeline};
use crate::settings::{Settings, TEMPLATE};
use crate::store::{Folder, Lock, Manifest, Random, Store, StoreError, Surroundings, Workers, write_durably};

/// Dropping it closes the store and then frees the folder.
pub struct Instance {
    pub pipeline: Arc<Pipeline>,
    _workers: Workers,
    pub lock: Lock,
}

impl Instance {
    /// Opens the store in `folder`, or founds one there.
    pub fn open(folder: &Folder, settings: &Settings) -> anyhow::Result<Self> {
        let surroundings = || Surroundings::in_folder(folder, settings.segment_bytes.get());
        Self::open_with(folder, settings, Catalog::standard(), surroundings)
    }

    pub fn open_with(
        folder: &Folder,
        settings: &Settings,
        catalog: Catalog,
        surroundings: impl FnOnce() -> Result<Surroundings, StoreError>,
    ) -> anyhow::Result<Self> {
        // Read before the lock is taken too, so that a store that is too new stays untouched.
        if Manifest::read(folder)?.is_none() {
            folder.create()?;
        }
        let lock = folder.lock()?;
        let existing = Manifest::read(folder)?;
        let is_new = existing.is_none();
        let manifest = existing.map_or_else(|| Manifest::draft(folder, &Random::system()), Ok)?;
        let (store, workers) = Store::open(folder, manifest, surroundings()?)?;
        if is_new {
            found(folder, &store)?;
        }
        Ok(Self { pipeline: Arc::new(Pipeline::new(store, catalog, settings)?), _workers: workers, lock })
    }
}

/// Gives a new store its first three keys and its settings.
fn found(folder: &Folder, store: &Store) -> anyhow::Result<()> {
    let named = |name: &str| NewKey::named(name.parse().expect("the name is an id"));
    let keys = [
        access::operator(),
        NewKey { trust: Some(Trust::Router), ..named("router") },
        NewKey { trust: Some(Trust::Worker), ..named("worker") },
    ];
    let author = system_author(store.new_uuid(), None);
    let (issued, commit) = store.decide(|transaction| {
        keys.into_iter()
            .map(|key| access::issue(transaction, &author, key))
            .collect::<Result<Vec<_>, Error>>()
    })?;
    store.commit_queued();
    pollster::block_on(commit.durable())?;
    for key in issued {
        let secret = key.secret.expect("a new key has its secret");
        folder.disk.write_durably(&folder.bearer_key(&key.record.name), format!("{secret}\n").as_bytes())?;
    }
    if !folder.settings().exists() {
        write_durably(&folder.settings(), TEMPLATE.as_bytes())?;
    }
    store.manifest().publish(folder).map_err(StoreError::into)
}
