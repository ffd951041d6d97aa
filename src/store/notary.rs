//! Signs checkpoints, and keeps two witnesses against the log: a recent checkpoint, and the last
//! position that anyone may have been told of.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use docket_log_format::{Checkpoint, SigningKey, Tree};

use super::error::AtPath;
use super::folder::{if_present, private_file, write_durably};
use super::{Folder, StoreError};

pub(super) struct Notary {
    key: SigningKey,
    origin: String,
    path: PathBuf,
    acknowledged: (File, PathBuf),
}

impl Notary {
    pub fn open(folder: &Folder, origin: &str) -> Result<Self, StoreError> {
        let path = folder.signing_key();
        let key = fs::read_to_string(&path)
            .at(&path)?
            .trim()
            .parse()
            .map_err(|error| StoreError::file(&path, error))?;
        let path = folder.acknowledged();
        let acknowledged = (private_file().open(&path).at(&path)?, path);
        Ok(Self { key, origin: origin.to_owned(), path: folder.checkpoint(), acknowledged })
    }

    pub fn sign(&self, tree: &Tree) -> String {
        self.key.sign(&Checkpoint::of(&self.origin, tree))
    }

    pub fn keep(&self, tree: &Tree) -> Result<(), StoreError> {
        write_durably(&self.path, self.sign(tree).as_bytes())
    }

    /// After a crash redb takes a damaged last commit for one that never finished, and drops it. This
    /// tells the two apart. It needs no fsync: a power cut only makes it say less.
    pub fn acknowledge(&self, position: u64) -> Result<(), StoreError> {
        let (file, path) = &self.acknowledged;
        file.write_all_at(format!("{position:020}\n").as_bytes(), 0).at(path)
    }

    pub fn acknowledged(&self) -> Result<u64, StoreError> {
        let (_, path) = &self.acknowledged;
        Ok(String::from_utf8_lossy(&fs::read(path).at(path)?).trim().parse().unwrap_or(0))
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
