//! The manifest, which says what a data folder is and who may open it, and how a folder is founded.

use std::path::{Path, PathBuf};

use docket_contracts::{Id, VERSION};
use docket_log_format::SigningKey;
use serde::{Deserialize, Serialize};

use super::notary::install_key;
use super::{Folder, StoreError};

const DATA_LAYOUT_VERSION: u32 = 1;
const MIN_READER_CONTRACT_VERSION: &str = "1.1.0";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub data_layout_version: u32,
    pub min_reader_contract_version: String,
    /// The first line of every checkpoint.
    pub origin: String,
    pub epoch: u64,
    /// In a folder whose log is in PostgreSQL: its own name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Id>,
}

/// The one field that every later manifest is sure to have.
#[derive(Deserialize)]
struct Floor {
    min_reader_contract_version: String,
}

impl Manifest {
    /// The folder's manifest, if it holds a store. Changes nothing.
    pub fn read(folder: &Folder) -> Result<Option<Self>, StoreError> {
        let path = folder.manifest();
        let Some(text) = folder.disk.read_text(&path)? else {
            return match [folder.backup_mark(), folder.restoring_mark()].map(|mark| mark.exists()) {
                [true, _] => Err(StoreError::file(
                    folder.path(),
                    "it is a backup, and `docket restore` makes a store from it",
                )),
                [_, true] => Err(StoreError::file(
                    folder.path(),
                    "a restore into it has not finished; if none is running, run `docket restore` again",
                )),
                _ => Ok(None),
            };
        };
        Self::parse(&text, &path).map(Some)
    }

    pub(super) fn parse(text: &str, path: &Path) -> Result<Self, StoreError> {
        let unreadable = |error| StoreError::file(path, error);
        check_readable(
            &serde_json::from_str::<Floor>(text).map_err(unreadable)?.min_reader_contract_version,
            path,
        )?;
        serde_json::from_str(text).map_err(unreadable)
    }

    /// The same store's, for a new node of it.
    pub fn for_a_node(self) -> Self {
        Self { node: format!("node-{}", hex::encode(rand::random::<[u8; 4]>())).parse().ok(), ..self }
    }

    /// Lays out a new store. It counts as one only after [`Manifest::publish`]; if that never
    /// comes, the next start begins again.
    pub fn draft(folder: &Folder, key: &SigningKey) -> Result<Self, StoreError> {
        let (disk, parts) = (&folder.disk, [folder.log(), folder.keys(), folder.blobs(), folder.views()]);
        if let Some(found) =
            parts.iter().find(|part| disk.exists(part)).filter(|_| !disk.exists(&draft_path(folder)))
        {
            let problem = format!("it is missing, yet {} exists; this is not a whole store", found.display());
            return Err(StoreError::file(&folder.manifest(), problem));
        }
        disk.write_durably(&draft_path(folder), &[])?;
        folder.clear()?;
        disk.write_durably(&folder.content_keys(), &[])?;
        install_key(folder, key).map(|()| Self::new(key.verifier().name().into(), 1))
    }

    pub(super) fn new(origin: String, epoch: u64) -> Self {
        let min_reader_contract_version = MIN_READER_CONTRACT_VERSION.into();
        Self {
            data_layout_version: DATA_LAYOUT_VERSION,
            min_reader_contract_version,
            origin,
            epoch,
            node: None,
        }
    }

    pub fn publish(&self, folder: &Folder) -> Result<(), StoreError> {
        let json = serde_json::to_string_pretty(self).expect("a manifest has only string keys");
        let disk = &folder.disk;
        disk.write_durably(&draft_path(folder), format!("{json}\n").as_bytes())?;
        disk.rename_durably(&draft_path(folder), &folder.manifest())?;
        disk.sync_parent(folder.path())
    }
}

pub(super) fn check_readable(needed: &str, path: &Path) -> Result<(), StoreError> {
    if version_numbers(needed, path)? > version_numbers(VERSION, path)? {
        return Err(StoreError::TooNew { needed: needed.into(), have: VERSION });
    }
    Ok(())
}

fn draft_path(folder: &Folder) -> PathBuf {
    folder.manifest().with_added_extension("draft")
}

fn version_numbers(version: &str, path: &Path) -> Result<Vec<u64>, StoreError> {
    let numbers = version.split('.').map(str::parse).collect::<Result<_, _>>();
    numbers.map_err(|_| StoreError::file(path, format!("{version:?} is not a version")))
}
