//! Erasable content: the file of keys, and the encryption under them.
//!
//! Keys live outside redb because redb does not wipe the pages that it frees.

use std::fs::{File, OpenOptions};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use docket_log_format::Hash;
use docket_log_format::export::Line;
use docket_log_format::record::{SALT_LEN, commitment};
use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use rand::{Rng, RngExt};

use super::error::AtPath;
use super::folder::private_file;
use super::{Folder, StoreError};

/// A slot divides a disk sector, so overwriting one cannot tear another.
const SLOT_LEN: usize = 64;
const CIPHER_KEY_LEN: usize = 32;
const SECRET_LEN: usize = 60;

/// Keys are made durable this many at a time, so that a new conversation costs no fsync.
const POOL: u64 = 256;
const CACHED_KEYS: usize = 4096;

/// What sealing adds to content.
const SEAL_OVERHEAD: usize = NONCE_LEN + SALT_LEN + 16;

type FingerprintKey = [u8; SECRET_LEN - CIPHER_KEY_LEN];

/// Content as it was written, with the salt of its commitment.
pub struct Content(Vec<u8>, FingerprintKey);

impl Content {
    pub fn salt(&self) -> &[u8; SALT_LEN] {
        self.0.first_chunk().expect("opened content starts with its salt")
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0[SALT_LEN..]
    }

    /// For an export. Only with the fingerprint key can a store that is restored from it tell a repeated request.
    pub fn to_line(&self, position: u64, with_fingerprint_key: bool) -> Line {
        Line::content(position, self.salt(), self.bytes(), with_fingerprint_key.then_some(&self.1))
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.0.drain(..SALT_LEN);
        self.0
    }
}

pub(super) struct ContentKey {
    cipher: LessSafeKey,
    mac: hmac::Key,
    fingerprint_key: FingerprintKey,
}

impl ContentKey {
    fn from_slot(slot: &[u8; SLOT_LEN]) -> Option<Self> {
        let (secret, checksum) = slot.split_at(SECRET_LEN);
        let (cipher, mac) = secret.split_at(CIPHER_KEY_LEN);
        (crc32fast::hash(secret).to_le_bytes() == checksum).then(|| Self {
            cipher: LessSafeKey::new(UnboundKey::new(&AES_256_GCM, cipher).expect("the key has 32 bytes")),
            mac: hmac::Key::new(hmac::HMAC_SHA256, mac),
            fingerprint_key: mac.try_into().expect("it is the rest of the secret"),
        })
    }

    /// Encrypts the content of the record at `position`, and gives the commitment to it.
    pub fn seal(&self, position: u64, content: &[u8], random: &mut impl Rng) -> (Vec<u8>, Hash) {
        let salt = random.random();
        (self.seal_salted(position, &salt, content, random), commitment(&salt, content))
    }

    pub fn seal_salted(
        &self,
        position: u64,
        salt: &[u8; SALT_LEN],
        content: &[u8],
        random: &mut impl Rng,
    ) -> Vec<u8> {
        // A position would not do as the nonce: a failed commit's positions are used again.
        let nonce: [u8; NONCE_LEN] = random.random();
        let mut sealed = Vec::with_capacity(content.len() + SEAL_OVERHEAD);
        [&nonce[..], salt, content].iter().for_each(|part| sealed.extend_from_slice(part));
        let (nonce, bound_to) = (Nonce::assume_unique_for_key(nonce), Aad::from(position.to_be_bytes()));
        let tag = self.cipher.seal_in_place_separate_tag(nonce, bound_to, &mut sealed[NONCE_LEN..]);
        sealed.extend_from_slice(tag.expect("content is far below AES-GCM's limit").as_ref());
        sealed
    }

    pub fn open(&self, position: u64, mut sealed: Vec<u8>) -> Option<Content> {
        let (nonce, bound_to) =
            (Nonce::assume_unique_for_key(*sealed.first_chunk()?), Aad::from(position.to_be_bytes()));
        let len = self.cipher.open_within(nonce, bound_to, &mut sealed, NONCE_LEN..).ok()?.len();
        sealed.truncate(len);
        (len >= SALT_LEN).then_some(Content(sealed, self.fingerprint_key))
    }

    pub fn fingerprint(&self, digest: &Hash) -> Hash {
        Hash(hmac::sign(&self.mac, &digest.0).as_ref().try_into().expect("HMAC-SHA-256 gives 32 bytes"))
    }
}

/// Key N is slot N - 1 of the file. A destroyed key is a slot of zeros.
pub(super) struct ContentKeys {
    file: File,
    path: PathBuf,
    ids: Mutex<Ids>,
    cache: Mutex<Cache<u64, Arc<ContentKey>>>,
}

#[derive(Default)]
struct Ids {
    /// Durable and never used.
    fresh: Range<u64>,
    /// Left over from before this start. A commit that was lost may have left content on the disk
    /// under one, where no erasure would reach it, so they are never used, and go with the next
    /// erasure or new key. Until then a start changes nothing here.
    orphaned: Range<u64>,
}

impl ContentKeys {
    pub fn open(folder: &Folder) -> Result<Self, StoreError> {
        Self::open_as(folder, private_file().create(false))
    }

    pub fn open_as(folder: &Folder, options: &OpenOptions) -> Result<Self, StoreError> {
        let path = folder.content_keys();
        let file = options.open(&path).at(&path)?;
        Ok(Self { file, path, ids: Mutex::default(), cache: Mutex::new(Cache::new(CACHED_KEYS)) })
    }

    /// For a copy of a log: its key with that id, which is made if need be. It is durable after [`Self::sync`].
    pub fn adopt(&self, id: u64, fingerprint_key: Option<&[u8]>) -> Result<Arc<ContentKey>, StoreError> {
        if let Some(key) = self.get(id)? {
            return Ok(key);
        }
        let slot = new_slot(&mut rand::rng(), fingerprint_key.and_then(|key| key.try_into().ok()));
        self.file.write_all_at(&slot, offset(id)).at(&self.path)?;
        self.get(id)?.ok_or(StoreError::KeyLost(id))
    }

    /// Makes the keys durable, and keeps the ids up to `last_used` from being used again.
    pub fn sync(&self, last_used: u64) -> Result<(), StoreError> {
        let len = self.file.metadata().at(&self.path)?.len().max(offset(last_used.saturating_add(1)));
        self.file.set_len(len).and_then(|()| self.file.sync_all()).at(&self.path)
    }

    /// Starts handing out ids that are beyond both the log and the file.
    pub fn resume_after(&self, last_used: u64) -> Result<(), StoreError> {
        let slots = self.file.metadata().at(&self.path)?.len().div_ceil(SLOT_LEN as u64);
        let next = slots.max(last_used) + 1;
        *self.ids.lock() = Ids { fresh: next..next, orphaned: last_used + 1..next };
        Ok(())
    }

    /// The id of a key that is durable and has never been used.
    pub fn allocate(&self, random: &mut impl Rng) -> Result<u64, StoreError> {
        let mut ids = self.ids.lock();
        if ids.fresh.is_empty() {
            self.wipe(ids.orphaned.clone())?;
            let slots: [_; POOL as usize] = std::array::from_fn(|_| new_slot(random, None));
            let first = ids.fresh.end;
            self.file.write_all_at(slots.as_flattened(), offset(first)).at(&self.path)?;
            self.file.sync_data().at(&self.path)?;
            *ids = Ids { fresh: first..first + POOL, orphaned: 0..0 };
        }
        Ok(ids.fresh.next().expect("the pool was just filled"))
    }

    /// Whether a key that was allocated outside a turn may still be used. A reload in between orphans it.
    pub fn is_usable(&self, id: u64) -> Result<bool, StoreError> {
        let is_orphaned = self.ids.lock().orphaned.contains(&id);
        Ok(!is_orphaned && self.get(id)?.is_some())
    }

    /// The key, unless it is destroyed, missing or damaged.
    pub fn get(&self, id: u64) -> Result<Option<Arc<ContentKey>>, StoreError> {
        // The lock spans the read, so that a key that is being destroyed cannot re-enter the cache.
        let mut cache = self.cache.lock();
        if let Some(key) = cache.get(&id) {
            return Ok(Some(key.clone()));
        }
        let key = ContentKey::from_slot(&self.slot(id)?).map(Arc::new);
        Ok(key.inspect(|key| cache.insert(id, key.clone())))
    }

    /// Destroys the keys durably, and says whether any was still there.
    pub fn destroy(&self, ids: &[u64]) -> Result<bool, StoreError> {
        if ids.is_empty() {
            return Ok(false);
        }
        self.destroy_orphans()?;
        let wiped = self.wipe(ids.iter().copied())?;
        self.file.sync_data().at(&self.path).map(|()| wiped)
    }

    pub fn destroy_orphans(&self) -> Result<(), StoreError> {
        let orphaned = self.ids.lock().orphaned.clone();
        if self.wipe(orphaned)? {
            self.file.sync_data().at(&self.path)?;
        }
        self.ids.lock().orphaned = 0..0;
        Ok(())
    }

    fn wipe(&self, ids: impl Iterator<Item = u64>) -> Result<bool, StoreError> {
        let mut wiped = false;
        for id in ids {
            let mut cache = self.cache.lock();
            cache.remove(&id);
            if self.slot(id)? != [0; SLOT_LEN] {
                self.file.write_all_at(&[0; SLOT_LEN], offset(id)).at(&self.path)?;
                wiped = true;
            }
        }
        Ok(wiped)
    }

    fn slot(&self, id: u64) -> Result<[u8; SLOT_LEN], StoreError> {
        let mut slot = [0; SLOT_LEN];
        match self.file.read_exact_at(&mut slot, offset(id)) {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Ok([0; SLOT_LEN]),
            read => read.map(|()| slot).at(&self.path),
        }
    }
}

fn new_slot(random: &mut impl Rng, fingerprint_key: Option<&FingerprintKey>) -> [u8; SLOT_LEN] {
    let mut slot = [0; SLOT_LEN];
    let (secret, checksum) = slot.split_at_mut(SECRET_LEN);
    random.fill_bytes(secret);
    fingerprint_key.into_iter().for_each(|key| secret[CIPHER_KEY_LEN..].copy_from_slice(key));
    checksum.copy_from_slice(&crc32fast::hash(secret).to_le_bytes());
    slot
}

fn offset(id: u64) -> u64 {
    id.saturating_sub(1).saturating_mul(SLOT_LEN as u64)
}
