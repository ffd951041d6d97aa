//! The Merkle tree of RFC 6962.

use serde::{Deserialize, Serialize};

use crate::Hash;

pub fn leaf_hash(line: &[u8]) -> Hash {
    Hash::of(&[&[0], line])
}

pub fn node_hash(left: &Hash, right: &Hash) -> Hash {
    Hash::of(&[&[1], &left.0, &right.0])
}

/// The right edge of a tree: all that is needed to extend it and to give its root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tree {
    size: u64,
    /// The roots of the perfect subtrees, largest first; one for each set bit of `size`.
    peaks: Vec<Hash>,
}

impl Tree {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn push(&mut self, line: &[u8]) {
        let kept = self.peaks.len() - self.size.trailing_ones() as usize;
        let peak = self.peaks.drain(kept..).rfold(leaf_hash(line), |right, left| node_hash(&left, &right));
        self.peaks.push(peak);
        self.size += 1;
    }

    pub fn root(&self) -> Hash {
        let peaks = self.peaks.iter().rev().copied();
        peaks.reduce(|right, left| node_hash(&left, &right)).unwrap_or_else(|| Hash::of(&[]))
    }
}

/// Whether `proof` shows that `leaf` is at `index` in the tree of that size and root.
pub fn verify_inclusion(index: u64, leaf: &Hash, (size, root): (u64, &Hash), proof: &[Hash]) -> bool {
    index < size && climb(index, size - 1, *leaf, proof).is_some_and(|(_, whole)| whole == *root)
}

/// Whether `proof` shows that the older tree is a prefix of the newer. Each is a size and a root.
pub fn verify_consistency(older: (u64, &Hash), newer: (u64, &Hash), proof: &[Hash]) -> bool {
    let ((old_size, old_root), (new_size, new_root)) = (older, newer);
    if old_size == 0 || old_size > new_size {
        return false;
    }
    if old_size == new_size {
        return proof.is_empty() && old_root == new_root;
    }
    // The climb starts at the older tree's last peak, which the proof omits when it is the root.
    let start = if old_size.is_power_of_two() { Some((old_root, proof)) } else { proof.split_first() };
    let height = old_size.trailing_zeros();
    start
        .and_then(|(peak, path)| climb((old_size - 1) >> height, (new_size - 1) >> height, *peak, path))
        .is_some_and(|roots| roots == (*old_root, *new_root))
}

/// Climbs from node `index`, on a level that ends at `last`, past each sibling in `path`. Gives
/// the root of the tree that ends with that node and the root of the whole tree, or nothing if
/// the path is too short or too long.
fn climb(mut index: u64, mut last: u64, node: Hash, path: &[Hash]) -> Option<(Hash, Hash)> {
    let (mut prefix, mut whole) = (node, node);
    let mut siblings = path.iter();
    while last > 0 {
        if index % 2 == 1 {
            let left = siblings.next()?;
            (prefix, whole) = (node_hash(left, &prefix), node_hash(left, &whole));
        } else if index < last {
            whole = node_hash(&whole, siblings.next()?);
        }
        (index, last) = (index / 2, last / 2);
    }
    siblings.next().is_none().then_some((prefix, whole))
}
