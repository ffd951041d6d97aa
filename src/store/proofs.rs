//! The roots of runs of records, which proofs are made of.

use std::ops::Range;

use docket_log_format::Hash;
use docket_log_format::merkle::{self, Subtree, leaf_hash, node_hash};
use docket_projections::index::{self, LOWEST_KEPT};

use super::{Store, StoreError};

const READ_BYTES: usize = 4 << 20;

/// All that it is asked about must be durable.
#[derive(Default)]
pub struct Prover {
    /// The leaves under one of the lowest nodes that are kept, and the index of the first.
    tile: (u64, Vec<Hash>),
}

impl Prover {
    /// The roots of the subtrees that cover the leaves.
    pub async fn covering(&mut self, store: &Store, leaves: Range<u64>) -> Result<Vec<Hash>, StoreError> {
        let mut hashes = Vec::new();
        for subtree in Subtree::covering(leaves) {
            hashes.push(match subtree.height {
                ..LOWEST_KEPT => fold(self.leaves(store, subtree.leaves()).await?),
                _ => kept(store, subtree)?,
            });
        }
        Ok(hashes)
    }

    pub async fn proof(&mut self, store: &Store, path: Vec<Range<u64>>) -> Result<Vec<Hash>, StoreError> {
        let mut hashes = Vec::new();
        for leaves in path {
            hashes.push(merkle::root_over(&self.covering(store, leaves).await?));
        }
        Ok(hashes)
    }

    /// A signed checkpoint of the first `size` records.
    pub async fn checkpoint(&mut self, store: &Store, size: u64) -> Result<String, StoreError> {
        let (root, (live_size, live_root)) =
            (merkle::root_over(&self.covering(store, 0..size).await?), store.size_and_root());
        // Whatever has happened to the files, nothing is signed that earlier checkpoints disagree with.
        let proof = self.proof(store, merkle::consistency_path(size, live_size)).await?;
        if !merkle::verify_consistency((size, &root), (live_size, &live_root), &proof) {
            return Err(StoreError::Diverged("one of its newest records was changed".into()));
        }
        Ok(store.notary.sign((size, root)))
    }

    async fn leaves(&mut self, store: &Store, wanted: Range<u64>) -> Result<&[Hash], StoreError> {
        let tile = Subtree { height: LOWEST_KEPT, index: wanted.start >> LOWEST_KEPT }.leaves();
        if self.tile.0 != tile.start {
            self.tile = (tile.start, Vec::new());
        }
        let hashes = &mut self.tile.1;
        while tile.start + (hashes.len() as u64) < wanted.end {
            let positions: Vec<u64> =
                (tile.start + hashes.len() as u64 + 1..=tile.end.min(store.durable_position())).collect();
            let entries = store.read_up_to_damage(None, &positions, READ_BYTES).await?;
            hashes.extend(entries.iter().map(|entry| leaf_hash(entry.line())));
        }
        Ok(&hashes[(wanted.start - tile.start) as usize..(wanted.end - tile.start) as usize])
    }
}

fn kept(store: &Store, subtree: Subtree) -> Result<Hash, StoreError> {
    let row = index::subtree(subtree);
    // In this order, since a flush moves it from the first to the second.
    let unflushed = row.get(&store.durable.read().subtrees)?;
    unflushed.map_or_else(|| store.peek(|views| row.require(views)), Ok).map(Hash)
}

fn fold(leaves: &[Hash]) -> Hash {
    match leaves.split_at(leaves.len() / 2) {
        ([], [leaf]) => *leaf,
        (left, right) => node_hash(&fold(left), &fold(right)),
    }
}
