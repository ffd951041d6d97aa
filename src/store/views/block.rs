//! A page's worth of rows in the order of their keys' hashes.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

/// With its checksum and redb's own bytes, a block fills one page.
pub const BLOCK_BYTES: usize = 4000;

/// The hash, and the lengths of the key and the value.
const HEADER_LEN: usize = 16;
const REMOVED: u32 = u32::MAX;

/// It is stored, so it is the same everywhere, and yet nobody can make many keys share one.
pub fn hash(key: &[u8]) -> u64 {
    let mut hasher = SipHasher13::new();
    hasher.write(key);
    hasher.finish()
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub hash: u64,
    pub key: &'a [u8],
    /// None if it is removed.
    pub value: Option<&'a [u8]>,
}

impl<'a> Row<'a> {
    pub fn order(&self) -> (u64, &'a [u8]) {
        (self.hash, self.key)
    }

    pub fn size(&self) -> usize {
        HEADER_LEN + self.key.len() + self.value.map_or(0, <[u8]>::len)
    }

    pub fn write(&self, block: &mut Vec<u8>) {
        block.extend_from_slice(&self.hash.to_le_bytes());
        block.extend_from_slice(&(self.key.len() as u32).to_le_bytes());
        block.extend_from_slice(&self.value.map_or(REMOVED, |value| value.len() as u32).to_le_bytes());
        block.extend_from_slice(self.key);
        block.extend_from_slice(self.value.unwrap_or_default());
    }
}

/// The rows of blocks that stand end to end.
pub fn rows(mut rest: &[u8]) -> impl Iterator<Item = Row<'_>> {
    std::iter::from_fn(move || {
        let header = rest.split_off(..HEADER_LEN)?;
        let length_at = |at: usize| Some(u32::from_le_bytes(*header[at..].first_chunk()?));
        let key = rest.split_off(..length_at(8)? as usize)?;
        let value = match length_at(12)? {
            REMOVED => None,
            len => Some(rest.split_off(..len as usize)?),
        };
        Some(Row { hash: u64::from_le_bytes(*header.first_chunk()?), key, value })
    })
}

/// A Bloom filter that costs one word's read. It wrongly passes about one hash in 200.
pub struct Filter(pub Vec<[u8; 8]>);

impl Filter {
    pub fn of(rows: &[Row]) -> Self {
        let mut filter = Self(vec![[0; 8]; rows.len().div_ceil(4)]);
        for row in rows {
            let (word, bits) = filter.place(row.hash);
            filter.0[word] = (u64::from_le_bytes(filter.0[word]) | bits).to_le_bytes();
        }
        filter
    }

    pub fn may_have(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        u64::from_le_bytes(self.0[word]) & bits == bits
    }

    /// The top byte is left out, since a run's hashes share it.
    fn place(&self, hash: u64) -> (usize, u64) {
        let word = (u64::from((hash >> 24) as u32) * self.0.len() as u64) >> 32;
        (word as usize, [0, 6, 12, 18].iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63)))
    }
}
