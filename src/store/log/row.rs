//! A row of a family's table: some records of one commit, each with a checksum of its own.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;

use bytes::Bytes;
use zstd::bulk::{Compressor, Decompressor};

use super::Entry;

/// The first byte of a row, which says how the rest is encoded.
const PLAIN: u8 = 0;
const ZSTD: u8 = 1;

const LEVEL: i32 = 1;
/// More than a row can hold. It bounds what a damaged length can make us allocate.
const MOST_UNPACKED: usize = 64 << 20;

/// A checksum, the position, and the lengths of the line and the sealed content.
const HEADER_LEN: usize = 20;

/// redb rounds a large value up to a power of two pages, so rows stop just short of one.
pub const MAX_ROW_LEN: usize = (16 << 10) - 64;

/// Packs entries into rows, and gives each to `store` with its last position.
pub fn pack<'a, E>(
    entries: impl Iterator<Item = &'a Entry>,
    mut store: impl FnMut(u64, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut row = Vec::with_capacity(MAX_ROW_LEN);
    let mut entries = entries.peekable();
    while let Some(entry) = entries.next() {
        if row.is_empty() {
            row.push(PLAIN);
        }
        write_frame(entry, &mut row);
        if entries.peek().is_none_or(|next| row.len() + HEADER_LEN + next.size() > MAX_ROW_LEN) {
            store(entry.position, &row)?;
            row.clear();
        }
    }
    Ok(())
}

pub fn write_frame(entry: &Entry, row: &mut Vec<u8>) {
    let start = row.len();
    row.extend_from_slice(&[0; 4]);
    row.extend_from_slice(&entry.position.to_le_bytes());
    row.extend_from_slice(&(entry.line().len() as u32).to_le_bytes());
    row.extend_from_slice(&(entry.sealed().len() as u32).to_le_bytes());
    row.extend_from_slice(&entry.bytes);
    let checksum = crc32fast::hash(&row[start + 4..]);
    row[start..start + 4].copy_from_slice(&checksum.to_le_bytes());
}

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = Compressor::new(LEVEL).expect("there is memory").into();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A row that has these frames, compressed.
pub fn compressed(frames: &[u8]) -> Vec<u8> {
    let packed = COMPRESSOR.with_borrow_mut(|it| it.compress(frames)).expect("any bytes can be compressed");
    [&[ZSTD][..], &packed].concat()
}

pub fn is_compressed(row: &[u8]) -> bool {
    row.first() == Some(&ZSTD)
}

/// The frames of a row, end to end; none if it is damaged past reading.
pub fn unpacked(row: &[u8]) -> Cow<'_, [u8]> {
    let decompress = |packed| {
        let len = usize::try_from(zstd::zstd_safe::get_frame_content_size(packed).ok()??).ok()?;
        DECOMPRESSOR.with_borrow_mut(|it| it.decompress(packed, len.min(MOST_UNPACKED))).ok()
    };
    match row {
        [PLAIN, frames @ ..] => frames.into(),
        [ZSTD, packed @ ..] => decompress(packed).unwrap_or_default().into(),
        _ => Cow::default(),
    }
}

/// One record's place in a row. Nothing in it has been checked.
pub struct Frame<'a> {
    pub position: u64,
    line_len: usize,
    pub bytes: &'a [u8],
}

impl Frame<'_> {
    /// The record, if its checksum holds.
    pub fn checked(&self) -> Option<Entry> {
        self.checked_with(Bytes::copy_from_slice)
    }

    pub fn checked_with(&self, hold: impl FnOnce(&[u8]) -> Bytes) -> Option<Entry> {
        let (checksum, covered) = self.bytes.split_first_chunk()?;
        (u32::from_le_bytes(*checksum) == crc32fast::hash(covered)).then(|| Entry {
            position: self.position,
            bytes: hold(&self.bytes[HEADER_LEN..]),
            line_len: self.line_len,
        })
    }
}

/// The first position from `first` on that a file has no sound record of, if it has one of a later
/// position. It searches the bare bytes, for a file that redb will not open.
pub fn first_gap(file: &[u8], first: u64) -> Option<u64> {
    let starts =
        memchr::memmem::find_iter(file, br#"{"position":"#).filter_map(|line| line.checked_sub(HEADER_LEN));
    let sound: BTreeSet<u64> =
        starts.filter_map(|start| Some(frames(&file[start..]).next()?.checked()?.position)).collect();
    (first..*sound.last()?).find(|position| !sound.contains(position))
}

/// The frames that stand end to end, as far as they can be followed.
pub fn frames(mut rest: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    std::iter::from_fn(move || {
        let header: &[u8; HEADER_LEN] = rest.first_chunk()?;
        let length_at = |at: usize| Some(u32::from_le_bytes(*header[at..].first_chunk()?) as usize);
        let (position, line_len) = (u64::from_le_bytes(*header[4..].first_chunk()?), length_at(12)?);
        let bytes = rest.split_off(..HEADER_LEN + line_len + length_at(16)?)?;
        Some(Frame { position, line_len, bytes })
    })
}
