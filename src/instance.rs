//! A store with a pipeline in front of it: all of Docket but its surfaces.

use std::sync::Arc;

use anyhow::{Context, ensure};

use crate::families::access::founding;
use crate::pipeline::{Catalog, Pipeline};
use crate::settings::{Settings, TEMPLATE};
use crate::store::postgres::{DatabaseUrl, Postgres};
use crate::store::{
    Folder, Lock, Manifest, Random, Store, StoreError, Surroundings, Workers, new_log_key, write_durably,
};

/// Dropping it closes the store and then frees the folder.
pub struct Instance {
    pub pipeline: Arc<Pipeline>,
    _workers: Workers,
    pub lock: Lock,
}

impl Instance {
    /// Opens the store in `folder`, or founds one there. With a database in the settings, the folder is a node.
    pub fn open(folder: &Folder, settings: &Settings) -> anyhow::Result<Self> {
        let surroundings = || Surroundings::in_folder(folder, settings.segment_bytes.get());
        match &settings.log {
            Some(url) => Self::join(folder, settings, url),
            None => Self::open_with(folder, settings, Catalog::standard(), surroundings),
        }
    }

    pub fn open_with(
        folder: &Folder,
        settings: &Settings,
        catalog: Catalog,
        surroundings: impl FnOnce() -> Result<Surroundings, StoreError>,
    ) -> anyhow::Result<Self> {
        let (lock, existing) = take(folder)?;
        ensure!(
            existing.as_ref().is_none_or(|it| it.node.is_none()),
            "{} is a node of a store in PostgreSQL; name that with --log or DOCKET_LOG",
            folder.path().display()
        );
        let is_new = existing.is_none();
        let manifest =
            existing.map_or_else(|| Manifest::draft(folder, &new_log_key(&Random::system())), Ok)?;
        let (store, workers) = Store::open(folder, manifest, surroundings()?)?;
        if is_new {
            founding::issue_first_keys(&store)?;
            publish(folder, store.manifest())?;
        }
        Ok(Self { pipeline: Arc::new(Pipeline::new(store, catalog, settings)?), _workers: workers, lock })
    }

    fn join(folder: &Folder, settings: &Settings, url: &DatabaseUrl) -> anyhow::Result<Self> {
        let (database, path) = (Postgres::at(url, settings.advertise.clone())?, folder.path().display());
        let (lock, existing) = take(folder)?;
        ensure!(
            existing.as_ref().is_none_or(|it| it.node.is_some()),
            "{path} holds a store of its own; `docket restore --log` moves one into PostgreSQL"
        );
        let (shared, key) = database.store(existing.is_none())?;
        let manifest = match existing {
            Some(own) => own,
            None => {
                let own = shared.clone().for_a_node();
                Manifest::draft(folder, &key).and_then(|_| publish(folder, &own)).map(|()| own)?
            }
        };
        ensure!(
            manifest.origin == shared.origin,
            "{path} is a node of {}, and the database holds {}; a new node needs an empty folder",
            manifest.origin,
            shared.origin
        );
        let (store, workers) =
            Store::open(folder, manifest, database.surroundings()).context("this node cannot join")?;
        founding::issue_first_keys(&store)?;
        Ok(Self {
            pipeline: Arc::new(Pipeline::new(store, Catalog::standard(), settings)?),
            _workers: workers,
            lock,
        })
    }
}

fn take(folder: &Folder) -> Result<(Lock, Option<Manifest>), StoreError> {
    // Read before the lock is taken too, so that a store that is too new stays untouched.
    if Manifest::read(folder)?.is_none() {
        folder.create()?;
    }
    Ok((folder.lock()?, Manifest::read(folder)?))
}

fn publish(folder: &Folder, manifest: &Manifest) -> Result<(), StoreError> {
    if !folder.settings().exists() {
        write_durably(&folder.settings(), TEMPLATE.as_bytes())?;
    }
    manifest.publish(folder)
}
