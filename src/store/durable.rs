//! What is known to be on the disk.

use std::collections::VecDeque;

use docket_log_format::Tree;
use docket_projections::views::MemoryViews;

use super::log::Entry;

const RECENT_BYTES: usize = 1 << 20;

/// The tree over the durable log, and its newest records, which replies and live streams ask for.
pub(super) struct Durable {
    pub tree: Tree,
    /// The tree's nodes that are not yet in the views' file.
    pub subtrees: MemoryViews,
    /// The position that the views' file covers.
    pub flushed: u64,
    recent: VecDeque<Entry>,
    recent_bytes: usize,
}

impl Durable {
    pub fn new(tree: Tree, flushed: u64) -> Self {
        Self { tree, subtrees: MemoryViews::new(), flushed, recent: VecDeque::new(), recent_bytes: 0 }
    }

    pub fn extend(&mut self, (tree, subtrees): (Tree, MemoryViews), entries: impl Iterator<Item = Entry>) {
        while self.recent_bytes > RECENT_BYTES {
            self.recent_bytes -= self.recent.pop_front().map_or(0, |entry| entry.size());
        }
        self.recent.extend(entries.inspect(|entry| self.recent_bytes += entry.size()));
        self.subtrees.extend(subtrees);
        self.tree = tree;
    }

    /// The records at `positions` up to `budget` bytes, if all of those are recent.
    pub fn read(&self, positions: &[u64], mut budget: usize) -> Option<Vec<Entry>> {
        let first = self.recent.front()?.position;
        let mut found = Vec::with_capacity(positions.len());
        for position in positions {
            let entry = self.recent.get(position.checked_sub(first)? as usize)?;
            found.push(entry.clone());
            budget = budget.saturating_sub(entry.size());
            if budget == 0 {
                break;
            }
        }
        Some(found)
    }
}
