//! The Merkle tree of RFC 6962.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Hash;

pub fn leaf_hash(line: &[u8]) -> Hash {
    Hash::of(&[&[0], line])
}

pub fn node_hash(left: &Hash, right: &Hash) -> Hash {
    Hash::of(&[&[1], &left.0, &right.0])
}

/// The root over perfect subtrees that stand side by side, the largest first.
pub fn root_over(peaks: &[Hash]) -> Hash {
    peaks
        .iter()
        .rev()
        .copied()
        .reduce(|right, left| node_hash(&left, &right))
        .unwrap_or_else(|| Hash::of(&[]))
}

/// A node with 2^`height` leaves under it, and `index` such nodes to its left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subtree {
    pub height: u32,
    pub index: u64,
}

impl Subtree {
    pub fn leaves(self) -> Range<u64> {
        self.index << self.height..(self.index + 1) << self.height
    }

    /// The fewest that have exactly these leaves, from the left.
    pub fn covering(mut leaves: Range<u64>) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let height =
                leaves.end.checked_sub(leaves.start)?.checked_ilog2()?.min(leaves.start.trailing_zeros());
            let subtree = Self { height, index: leaves.start >> height };
            leaves.start = subtree.leaves().end;
            Some(subtree)
        })
    }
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
        self.graft(0, leaf_hash(line), |_, _| {});
    }

    /// Adds a subtree, whose leaves must divide the size. `completed` hears of each node above it that is now whole.
    pub fn graft(&mut self, height: u32, mut hash: Hash, mut completed: impl FnMut(Subtree, &Hash)) {
        let mut node = Subtree { height, index: self.size >> height };
        while node.index % 2 == 1 {
            hash = node_hash(&self.peaks.pop().expect("a right child has its sibling"), &hash);
            node = Subtree { height: node.height + 1, index: node.index / 2 };
            completed(node, &hash);
        }
        self.peaks.push(hash);
        self.size += 1 << height;
    }

    pub fn root(&self) -> Hash {
        root_over(&self.peaks)
    }
}

/// The runs of leaves whose roots prove that leaf `index` is in the tree of that size, in the proof's order.
pub fn inclusion_path(index: u64, size: u64) -> Vec<Range<u64>> {
    descend(index, size, |node| node.end - node.start == 1).1
}

/// The same for the proof that the first `older` leaves, at least one, are a prefix of the tree of that size.
pub fn consistency_path(older: u64, size: u64) -> Vec<Range<u64>> {
    let (last_peak, siblings) = descend(older - 1, size, |node| node.end == older);
    // A peak that is the whole older tree is known to the verifier.
    Some(last_peak).filter(|peak| peak.start > 0).into_iter().chain(siblings).collect()
}

/// Goes from the root toward a leaf. Gives the node that it stops at, and the siblings from there back up.
fn descend(index: u64, size: u64, stops: impl Fn(&Range<u64>) -> bool) -> (Range<u64>, Vec<Range<u64>>) {
    let (mut node, mut siblings) = (0..size, Vec::new());
    while !stops(&node) {
        let split = node.start + (1 << (node.end - node.start - 1).ilog2());
        let (left, right) = (node.start..split, split..node.end);
        let sibling;
        (node, sibling) = if index < split { (left, right) } else { (right, left) };
        siblings.insert(0, sibling);
    }
    (node, siblings)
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
