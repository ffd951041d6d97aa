//! Signs checkpoints, and keeps the latest on disk as a witness against the log.

use std::fs;
use std::path::PathBuf;

use docket_log_format::{Checkpoint, SigningKey, Tree};

use super::error::AtPath;
use super::folder::{if_present, write_durably};
use super::{Folder, StoreError};

pub(super) struct Notary {
    key: SigningKey,
    origin: String,
    path: PathBuf,
}

impl Notary {
    pub fn open(folder: &Folder, origin: &str) -> Result<Self, StoreError> {
        let path = folder.signing_key();
        let key = fs::read_to_string(&path)
            .at(&path)?
            .trim()
            .parse()
            .map_err(|error| StoreError::file(&path, error))?;
        Ok(Self { key, origin: origin.to_owned(), path: folder.checkpoint() })
    }

    pub fn sign(&self, tree: &Tree) -> String {
        self.key.sign(&Checkpoint::of(&self.origin, tree))
    }

    pub fn keep(&self, tree: &Tree) -> Result<(), StoreError> {
        write_durably(&self.path, self.sign(tree).as_bytes())
    }

    /// The checkpoint last kept; that of the empty log if there is none.
    pub fn kept(&self) -> Result<Checkpoint, StoreError> {
        match if_present(fs::read_to_string(&self.path)).at(&self.path)? {
            Some(note) => {
                self.key.verifier().open(&note).map_err(|error| StoreError::file(&self.path, error))
            }
            None => Ok(Checkpoint::of(&self.origin, &Tree::default())),
        }
    }
}
