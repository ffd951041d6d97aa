//! The rows that are only ever looked up by key, such as idempotency keys.
//!
//! Put into a large B-tree, each would cost a page. So a flush writes them as new sorted runs, and merges a
//! few older ones into those. They are split into shards by hash, so that every merge is small.

use std::ops::RangeInclusive;
use std::sync::Arc;

use redb::{ReadOnlyTable, ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};

use super::block::{self, BLOCK_BYTES, Filter, Row};
use super::checksum::{checked, sealed};

/// By a run's id: its shard, its bytes and its filter.
const RUNS: TableDefinition<u64, &[u8]> = TableDefinition::new("runs");
/// By the run's id and then the block's last hash.
const BLOCKS: TableDefinition<u128, &[u8]> = TableDefinition::new("blocks");

const SHARDS: usize = 256;

fn shard_of(hash: u64) -> usize {
    (hash >> 56) as usize
}

struct Run {
    id: u64,
    bytes: u64,
    filter: Filter,
}

impl Run {
    fn block(&self, last_hash: u64) -> u128 {
        u128::from(self.id) << 64 | u128::from(last_hash)
    }

    fn blocks_from(&self, hash: u64) -> RangeInclusive<u128> {
        self.block(hash)..=self.block(u64::MAX)
    }
}

/// Each shard's runs, the oldest first.
#[derive(Clone)]
pub struct Directory(Vec<Vec<Arc<Run>>>);

impl Default for Directory {
    fn default() -> Self {
        Self(vec![Vec::new(); SHARDS])
    }
}

impl Directory {
    pub fn read(transaction: &ReadTransaction) -> Result<Self, redb::Error> {
        let mut directory = Self::default();
        for stored in transaction.open_table(RUNS)?.iter()? {
            let (id, stored) = stored?;
            if let [shard, bytes, filter @ ..] =
                checked(&id.value().to_le_bytes(), stored.value())?.as_chunks().0
            {
                let run =
                    Run { id: id.value(), bytes: u64::from_le_bytes(*bytes), filter: Filter(filter.into()) };
                directory.0[usize::from(shard[0])].push(Arc::new(run));
            }
        }
        Ok(directory)
    }

    /// Adds changes, of which no two have one key.
    pub fn add(&mut self, mut changes: Vec<Row>, transaction: &WriteTransaction) -> Result<(), redb::Error> {
        let (mut listed, mut blocks) = (transaction.open_table(RUNS)?, transaction.open_table(BLOCKS)?);
        let mut id = listed.last()?.map_or(0, |(id, _)| id.value());
        changes.sort_unstable_by(|a, b| a.order().cmp(&b.order()));
        for changes in changes.chunk_by(|a, b| shard_of(a.hash) == shard_of(b.hash)) {
            let shard = shard_of(changes[0].hash);
            let runs = &mut self.0[shard];
            let absorbed = runs.split_off(first_to_merge(runs, size(changes), shard));
            let older = contents(&absorbed, &blocks)?;
            for run in absorbed {
                listed.remove(run.id)?;
                blocks.retain_in(run.blocks_from(0), |_, _| false)?;
            }
            let mut rows = newest(&older, changes);
            rows.retain(|row| row.value.is_some() || !runs.is_empty());
            if rows.is_empty() {
                continue;
            }
            id += 1;
            let (run, mut block) =
                (Run { id, bytes: size(&rows), filter: Filter::of(&rows) }, Vec::with_capacity(BLOCK_BYTES));
            for (index, row) in rows.iter().enumerate() {
                row.write(&mut block);
                if rows
                    .get(index + 1)
                    .is_none_or(|next| next.hash != row.hash && block.len() + next.size() > BLOCK_BYTES)
                {
                    let key = run.block(row.hash);
                    blocks.insert(key, &*sealed(&key.to_le_bytes(), &block))?;
                    block.clear();
                }
            }
            let facts = [shard as u64, run.bytes].map(u64::to_le_bytes);
            listed.insert(
                id,
                &*sealed(&id.to_le_bytes(), [&facts[..], &run.filter.0].concat().as_flattened()),
            )?;
            runs.push(Arc::new(run));
        }
        Ok(())
    }
}

/// A run is merged once those after it come to between four and eight times its size. The shards differ in that,
/// or else they would all merge at one flush.
fn first_to_merge(runs: &[Arc<Run>], mut newer: u64, shard: usize) -> usize {
    let mut first = runs.len();
    for (index, run) in runs.iter().enumerate().rev() {
        if newer >= 4 * run.bytes * (SHARDS + shard) as u64 / SHARDS as u64 {
            first = index;
        }
        newer += run.bytes;
    }
    first
}

fn size(rows: &[Row]) -> u64 {
    rows.iter().map(|row| row.size() as u64).sum()
}

/// The blocks of the runs, end to end.
fn contents(
    runs: &[Arc<Run>],
    blocks: &impl ReadableTable<u128, &'static [u8]>,
) -> Result<Vec<u8>, redb::Error> {
    let expected = runs.iter().map(|run| run.bytes as usize).sum();
    let mut contents = Vec::with_capacity(expected);
    for run in runs {
        for stored in blocks.range(run.blocks_from(0))? {
            let (key, block) = stored?;
            contents.extend_from_slice(checked(&key.value().to_le_bytes(), block.value())?);
        }
    }
    (contents.len() == expected)
        .then_some(contents)
        .ok_or_else(|| redb::Error::Corrupted("a block is missing".into()))
}

/// The last row of each key, in order.
fn newest<'a>(older: &'a [u8], changes: &[Row<'a>]) -> Vec<Row<'a>> {
    let mut rows: Vec<_> = block::rows(older).chain(changes.iter().copied()).collect();
    // This sort is stable, and only merges what is in order already.
    rows.sort_by(|a, b| a.order().cmp(&b.order()));
    rows.dedup_by(|later, kept| {
        let is_the_same = later.order() == kept.order();
        if is_the_same {
            *kept = *later;
        }
        is_the_same
    });
    rows
}

/// The runs as they stood at one flush.
pub struct Runs {
    directory: Directory,
    blocks: ReadOnlyTable<u128, &'static [u8]>,
}

impl Runs {
    pub fn open(directory: Directory, transaction: &ReadTransaction) -> Result<Self, redb::Error> {
        Ok(Self { directory, blocks: transaction.open_table(BLOCKS)? })
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, redb::Error> {
        let hash = block::hash(key);
        for run in self.directory.0[shard_of(hash)].iter().rev().filter(|run| run.filter.may_have(hash)) {
            let Some((last, block)) = self.blocks.range(run.blocks_from(hash))?.next().transpose()? else {
                continue;
            };
            let mut rows = block::rows(checked(&last.value().to_le_bytes(), block.value())?);
            if let Some(row) = rows.find(|row| row.order() == (hash, key)) {
                return Ok(row.value.map(Vec::from));
            }
        }
        Ok(None)
    }

    /// Every row of every other shard, in an order that depends on the keys alone.
    pub fn each_of_half(&self, half: usize, mut visit: impl FnMut(&[u8], &[u8])) -> Result<(), redb::Error> {
        for runs in self.directory.0.iter().skip(half).step_by(2) {
            for Row { key, value, .. } in newest(&contents(runs, &self.blocks)?, &[]) {
                value.into_iter().for_each(|value| visit(key, value));
            }
        }
        Ok(())
    }
}
