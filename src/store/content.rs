//! Erasable content: the keys, and the encryption under them.

use std::ops::Range;
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use docket_log_format::Hash;
use docket_log_format::export::Line;
use docket_log_format::record::SALT_LEN;
use parking_lot::Mutex;
use quick_cache::unsync::Cache;

use super::vault::{BLANK, Slot, Vault};
use super::{Random, StoreError};

const CIPHER_KEY_LEN: usize = 32;
const SECRET_LEN: usize = 60;

/// Keys are made durable this many at a time, so that a new conversation costs no fsync.
const POOL: u64 = 256;
const CACHED_KEYS: usize = 4096;
/// A slot is far smaller than a key that is ready for use, and spares a turn the way to the vault, which may be a database.
const CACHED_SLOTS: usize = 1 << 17;

const TAG_LEN: usize = 16;
/// What sealing adds to content.
const SEAL_OVERHEAD: usize = NONCE_LEN + SALT_LEN + TAG_LEN;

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
    fn from_slot(slot: &Slot) -> Option<Self> {
        let (secret, checksum) = slot.split_at(SECRET_LEN);
        let (cipher, mac) = secret.split_at(CIPHER_KEY_LEN);
        (crc32fast::hash(secret).to_le_bytes() == checksum).then(|| Self {
            cipher: LessSafeKey::new(UnboundKey::new(&AES_256_GCM, cipher).expect("the key has 32 bytes")),
            mac: hmac::Key::new(hmac::HMAC_SHA256, mac),
            fingerprint_key: mac.try_into().expect("it is the rest of the secret"),
        })
    }

    /// Appends the content of the record at `position`, encrypted.
    pub fn seal(
        &self,
        position: u64,
        (salt, content): (&[u8; SALT_LEN], &[u8]),
        random: &Random,
        out: &mut Vec<u8>,
    ) {
        // A position would not do as the nonce: a failed commit's positions are used again.
        let (nonce, start): ([u8; NONCE_LEN], _) = (random.bytes(), out.len() + NONCE_LEN);
        out.reserve(content.len() + SEAL_OVERHEAD);
        [&nonce[..], salt, content].iter().for_each(|part| out.extend_from_slice(part));
        let (nonce, bound_to) = (Nonce::assume_unique_for_key(nonce), Aad::from(position.to_be_bytes()));
        let tag = self.cipher.seal_in_place_separate_tag(nonce, bound_to, &mut out[start..]);
        out.extend_from_slice(tag.expect("content is far below AES-GCM's limit").as_ref());
    }

    pub fn open(&self, position: u64, mut sealed: Vec<u8>) -> Option<Content> {
        let (nonce, bound_to) =
            (Nonce::assume_unique_for_key(*sealed.first_chunk()?), Aad::from(position.to_be_bytes()));
        let len = self.cipher.open_within(nonce, bound_to, &mut sealed, NONCE_LEN..).ok()?.len();
        sealed.truncate(len);
        (len >= SALT_LEN).then_some(Content(sealed, self.fingerprint_key))
    }

    /// Appends the content alone.
    pub fn open_into(&self, position: u64, sealed: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let (nonce, rest) = sealed.split_first_chunk()?;
        let (salted, tag) =
            rest.split_last_chunk::<TAG_LEN>().filter(|(salted, _)| salted.len() >= SALT_LEN)?;
        let (nonce, bound_to, start) =
            (Nonce::assume_unique_for_key(*nonce), Aad::from(position.to_be_bytes()), out.len());
        out.resize(start + salted.len(), 0);
        let opened = self.cipher.open_separate_gather(nonce, bound_to, salted, tag, &mut out[start..]).ok();
        out.drain(start..opened.map_or(out.len(), |()| start + SALT_LEN));
        opened
    }

    pub fn fingerprint(&self, digest: &Hash) -> Hash {
        Hash(hmac::sign(&self.mac, &digest.0).as_ref().try_into().expect("HMAC-SHA-256 gives 32 bytes"))
    }
}

pub(super) struct ContentKeys {
    pub vault: Box<dyn Vault>,
    ids: Mutex<Ids>,
    cache: Mutex<Cached>,
}

struct Cached {
    keys: Cache<u64, Arc<ContentKey>>,
    slots: Cache<u64, Slot>,
}

impl Default for Cached {
    fn default() -> Self {
        Self { keys: Cache::new(CACHED_KEYS), slots: Cache::new(CACHED_SLOTS) }
    }
}

#[derive(Default)]
struct Ids {
    /// Durable and never used. It ends at 0 until it is known where the log does.
    fresh: Range<u64>,
    /// A pool whose write failed may yet arrive, so it is only ever tried again as it was.
    unconfirmed: Option<Vec<Slot>>,
    /// Left over from before this start. A commit that was lost may have left content on the disk
    /// under one, where no erasure would reach it, so they are never used, and go with the next
    /// erasure or new key. Until then a start changes nothing here.
    orphaned: Range<u64>,
}

impl ContentKeys {
    pub fn new(vault: Box<dyn Vault>) -> Self {
        Self { vault, ids: Mutex::default(), cache: Mutex::default() }
    }

    /// For a copy of a log: its key with that id, which is made if need be. It is durable after [`Self::sync`].
    pub fn adopt(&self, id: u64, fingerprint_key: Option<&[u8]>) -> Result<Arc<ContentKey>, StoreError> {
        if let Some(key) = self.get(id)? {
            return Ok(key);
        }
        let slot = new_slot(&Random::system(), fingerprint_key.and_then(|key| key.try_into().ok()));
        self.vault.put_slots(id, &[slot])?;
        self.get(id)?.ok_or(StoreError::KeyLost(id))
    }

    /// Makes the keys durable, and keeps the ids up to `last_used` from being used again.
    pub fn sync(&self, last_used: u64) -> Result<(), StoreError> {
        if self.vault.recover()? < last_used {
            self.vault.put_slots(last_used, &[BLANK])?;
        }
        self.vault.sync()
    }

    /// Starts handing out ids that are beyond both the log and the vault's last slot.
    pub fn resume_after(&self, last_used: u64, last_slot: u64) {
        let next = last_slot.max(last_used) + 1;
        *self.cache.lock() = Cached::default();
        *self.ids.lock() = Ids { fresh: next..next, orphaned: last_used + 1..next, unconfirmed: None };
    }

    /// Until it resumes it hands out no id, and takes none for an orphan.
    pub fn suspend(&self) {
        *self.ids.lock() = Ids::default();
    }

    /// The id of a key that is durable and has never been used.
    pub fn allocate(&self, random: &Random) -> Result<u64, StoreError> {
        let mut ids = self.ids.lock();
        if ids.fresh.end == 0 {
            return Err(StoreError::Unavailable);
        }
        if ids.fresh.is_empty() {
            self.wipe_orphans(&mut ids)?;
            let first = ids.fresh.end;
            let slots =
                ids.unconfirmed.take().unwrap_or_else(|| (0..POOL).map(|_| new_slot(random, None)).collect());
            if let Err(error) = self.vault.put_slots(first, &slots).and_then(|()| self.vault.sync()) {
                ids.unconfirmed = Some(slots);
                return Err(error);
            }
            ids.fresh = first..first + POOL;
            let mut cache = self.cache.lock();
            ids.fresh.clone().zip(slots).for_each(|(id, slot)| cache.slots.insert(id, slot));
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
        let Cached { keys, slots } = &mut *self.cache.lock();
        if let Some(key) = keys.get(&id) {
            return Ok(Some(key.clone()));
        }
        let slot = slots.get(&id).copied().map_or_else(|| self.vault.slot(id), Ok)?;
        Ok(ContentKey::from_slot(&slot).map(Arc::new).inspect(|key| {
            slots.insert(id, slot);
            keys.insert(id, key.clone());
        }))
    }

    /// Destroys the keys durably, with their blobs, and says whether any was still there.
    pub fn destroy(&self, ids: &[u64]) -> Result<bool, StoreError> {
        if ids.is_empty() { Ok(false) } else { self.destroy_orphans().and_then(|()| self.wipe(ids)) }
    }

    pub fn destroy_orphans(&self) -> Result<(), StoreError> {
        self.wipe_orphans(&mut self.ids.lock())
    }

    fn wipe_orphans(&self, ids: &mut Ids) -> Result<(), StoreError> {
        if !ids.orphaned.is_empty() {
            self.wipe(&ids.orphaned.clone().collect::<Vec<_>>())?;
            ids.orphaned = 0..0;
        }
        Ok(())
    }

    fn wipe(&self, ids: &[u64]) -> Result<bool, StoreError> {
        let wiped = self.vault.destroy(ids);
        self.forget(ids);
        wiped
    }

    /// For keys that the vault no longer has.
    pub fn forget(&self, ids: &[u64]) {
        let Cached { keys, slots } = &mut *self.cache.lock();
        for id in ids {
            keys.remove(id);
            slots.remove(id);
        }
    }
}

fn new_slot(random: &Random, fingerprint_key: Option<&FingerprintKey>) -> Slot {
    let mut slot: Slot = random.bytes();
    let (secret, checksum) = slot.split_at_mut(SECRET_LEN);
    fingerprint_key.into_iter().for_each(|key| secret[CIPHER_KEY_LEN..].copy_from_slice(key));
    checksum.copy_from_slice(&crc32fast::hash(secret).to_le_bytes());
    slot
}
