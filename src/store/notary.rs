//! Signs checkpoints, and keeps two witnesses against the log: a recent checkpoint, and the last
//! position that anyone may have been told of.

use std::fmt::Display;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use docket_log_format::{Checkpoint, Hash, SigningKey, Tree, VerifierKey};

use super::error::AtPath;
use super::folder::{if_present, private_file, write_durably};
use super::{Folder, StoreError};

/// A signing key or a verifier key.
pub(super) fn read_key<K: FromStr<Err: Display>>(path: &Path) -> Result<K, StoreError> {
    fs::read_to_string(path).at(path)?.trim().parse().map_err(|error| StoreError::file(path, error))
}

/// Gives a folder a log key of its own.
pub(super) fn make_key(folder: &Folder) -> Result<VerifierKey, StoreError> {
    let key = SigningKey::new(&format!("docket/{}", hex::encode(rand::random::<[u8; 8]>())), &rand::random());
    write_durably(&folder.signing_key(), format!("{}\n", key.to_secret_text()).as_bytes())?;
    write_durably(&folder.verifier_key(), format!("{}\n", key.verifier()).as_bytes())?;
    Ok(key.verifier().clone())
}

pub(super) struct Notary {
    key: SigningKey,
    origin: String,
    path: PathBuf,
    acknowledged: (File, PathBuf),
}

impl Notary {
    pub fn open(folder: &Folder, origin: &str) -> Result<Self, StoreError> {
        let key = read_key(&folder.signing_key())?;
        let path = folder.acknowledged();
        let acknowledged = (private_file().open(&path).at(&path)?, path);
        Ok(Self { key, origin: origin.to_owned(), path: folder.checkpoint(), acknowledged })
    }

    pub fn sign(&self, (size, root): (u64, Hash)) -> String {
        self.key.sign(&Checkpoint { origin: self.origin.clone(), size, root })
    }

    pub fn verifier_key(&self) -> &VerifierKey {
        self.key.verifier()
    }

    pub fn keep(&self, tree: &Tree) -> Result<(), StoreError> {
        write_durably(&self.path, self.sign((tree.size(), tree.root())).as_bytes())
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
