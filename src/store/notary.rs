//! Signs checkpoints, and keeps two witnesses against the log: a recent checkpoint, and the last
//! position that anyone may have been told of.

use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use docket_log_format::{Checkpoint, Hash, SigningKey, Tree, VerifierKey};

use super::error::AtPath;
use super::{DiskFile, Folder, Opening, Random, StoreError};

/// A signing key or a verifier key.
pub(super) fn read_key<K: FromStr<Err: Display>>(folder: &Folder, path: &Path) -> Result<K, StoreError> {
    folder.disk.read_text(path)?.ok_or("it is missing").at(path)?.trim().parse().at(path)
}

pub fn new_log_key(random: &Random) -> SigningKey {
    SigningKey::new(&format!("docket/{}", hex::encode(random.bytes::<8>())), &random.bytes())
}

pub(super) fn install_key(folder: &Folder, key: &SigningKey) -> Result<(), StoreError> {
    folder.disk.write_durably(&folder.signing_key(), format!("{}\n", key.to_secret_text()).as_bytes())?;
    folder.disk.write_durably(&folder.verifier_key(), format!("{}\n", key.verifier()).as_bytes())
}

pub(super) struct Notary {
    key: SigningKey,
    origin: String,
    folder: Folder,
    acknowledged: Box<dyn DiskFile>,
}

impl Notary {
    pub fn open(folder: &Folder, origin: &str) -> Result<Self, StoreError> {
        let key = read_key(folder, &folder.signing_key())?;
        let acknowledged =
            folder.disk.open(&folder.acknowledged(), Opening::Any).at(&folder.acknowledged())?;
        Ok(Self { key, origin: origin.to_owned(), folder: folder.clone(), acknowledged })
    }

    pub fn sign(&self, (size, root): (u64, Hash)) -> String {
        self.key.sign(&Checkpoint { origin: self.origin.clone(), size, root })
    }

    pub fn verifier_key(&self) -> &VerifierKey {
        self.key.verifier()
    }

    pub fn keep(&self, tree: &Tree) -> Result<(), StoreError> {
        self.folder
            .disk
            .write_durably(&self.folder.checkpoint(), self.sign((tree.size(), tree.root())).as_bytes())
    }

    /// After a crash redb takes a damaged last commit for one that never finished, and drops it. This
    /// tells the two apart. It needs no fsync: a power cut only makes it say less.
    pub fn acknowledge(&self, position: u64) -> Result<(), StoreError> {
        let written = self.acknowledged.write(0, format!("{position:020}\n").as_bytes());
        written.map_err(|error| StoreError::file(&self.folder.acknowledged(), error))
    }

    pub fn acknowledged(&self) -> Result<u64, StoreError> {
        Ok(self
            .folder
            .disk
            .read_text(&self.folder.acknowledged())?
            .and_then(|it| it.trim().parse().ok())
            .unwrap_or(0))
    }

    /// The checkpoint last kept; that of the empty log if there is none.
    pub fn kept(&self) -> Result<Checkpoint, StoreError> {
        let path = self.folder.checkpoint();
        match self.folder.disk.read_text(&path)? {
            Some(note) => self.key.verifier().open(&note).at(&path),
            None => Ok(Checkpoint::of(&self.origin, &Tree::default())),
        }
    }
}
