//! Reads and tampers with a stopped store's files, going by `log-format/FORMAT.md` alone.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use docket_log_format::{Checkpoint, SigningKey, Tree};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableHandle};

use super::{Site, Value, json};

pub struct Stored {
    pub family: String,
    pub position: u64,
    pub line: String,
    pub sealed: Vec<u8>,
}

fn table(family: &str) -> TableDefinition<'_, u64, &'static [u8]> {
    TableDefinition::new(family)
}

pub fn segments(site: &Site) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(site.data("log")).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().unwrap() == "redb");
    paths.sort();
    paths
}

pub fn records(site: &Site) -> Vec<Stored> {
    let mut records = Vec::new();
    for segment in segments(site) {
        let segment = Database::builder().open_read_only(segment).unwrap();
        let reading = segment.begin_read().unwrap();
        for family in reading.list_tables().unwrap() {
            for row in reading.open_table(table(family.name())).unwrap().iter().unwrap() {
                let (last, row) = row.unwrap();
                records.extend(unpack(family.name(), row.value()));
                assert_eq!(records.last().map(|record: &Stored| record.position), Some(last.value()));
            }
        }
    }
    records.sort_by_key(|record| record.position);
    records
}

fn unpack(family: &str, row: &[u8]) -> Vec<Stored> {
    let frames = match row {
        [0, plain @ ..] => plain.to_vec(),
        [1, compressed @ ..] => zstd::decode_all(compressed).unwrap(),
        _ => panic!("the row has no known encoding"),
    };
    let (mut rest, mut records) = (&frames[..], Vec::new());
    while !rest.is_empty() {
        let word = |at: usize| u32::from_le_bytes(rest[at..at + 4].try_into().unwrap());
        let (line_end, position) =
            (20 + word(12) as usize, u64::from_le_bytes(rest[4..12].try_into().unwrap()));
        let end = line_end + word(16) as usize;
        assert_eq!(word(0), crc32fast::hash(&rest[4..end]));
        let line = String::from_utf8(rest[20..line_end].to_vec()).unwrap();
        records.push(Stored { family: family.into(), position, line, sealed: rest[line_end..end].to_vec() });
        rest = &rest[end..];
    }
    records
}

/// Writes a row of one record into the newest segment, in place of any row that ends with it.
pub fn write(site: &Site, Stored { family, position, line, sealed }: &Stored) {
    let lengths = [line.len(), sealed.len()].map(|length| (length as u32).to_le_bytes());
    let covered = [&position.to_le_bytes()[..], lengths.as_flattened(), line.as_bytes(), sealed].concat();
    let row = [&[0], &crc32fast::hash(&covered).to_le_bytes()[..], &covered].concat();
    let segment = Database::open(segments(site).pop().unwrap()).unwrap();
    let writing = segment.begin_write().unwrap();
    writing.open_table(table(family)).unwrap().insert(position, &*row).unwrap();
    writing.commit().unwrap();
}

/// Flips one bit in every copy of `text` in the log's files, as a failing disk might.
pub fn flip_a_bit_in(site: &Site, text: &str) {
    let pattern = regex::bytes::Regex::new(&regex::escape(text)).unwrap();
    for segment in segments(site) {
        let mut bytes = fs::read(&segment).unwrap();
        for end in pattern.find_iter(&bytes).map(|found| found.end()).collect::<Vec<_>>() {
            bytes[end - 1] ^= 1;
        }
        fs::write(segment, bytes).unwrap();
    }
}

/// An export of these records, signed with the store's own key, as a dishonest operator could make one.
pub fn signed_anew(site: &Site, export: &str, change: impl FnOnce(&mut Vec<Value>)) -> String {
    let lines: Vec<_> = export.lines().collect();
    let parse = |line: &&str| serde_json::from_str::<Value>(line).unwrap();
    let (mut records, mut tree) = (lines[1..lines.len() - 1].iter().map(parse).collect(), Tree::default());
    change(&mut records);
    let (mut forged, mut seqs) = (format!("{}\n", lines[0]), HashMap::<String, u64>::new());
    for mut record in records {
        let seq = seqs.entry(record["family"].to_string()).or_default();
        *seq += 1;
        (record["position"], record["seq"]) = (json!(tree.size() + 1), json!(seq));
        tree.push(record.to_string().as_bytes());
        forged += &format!("{record}\n");
    }
    let key: SigningKey = fs::read_to_string(site.data("keys/log.key")).unwrap().trim().parse().unwrap();
    let note = key.sign(&Checkpoint::of(parse(&lines[0])["origin"].as_str().unwrap(), &tree));
    forged + &format!("{{\"docket\":\"checkpoint\",\"note\":{}}}\n", json!(note))
}
