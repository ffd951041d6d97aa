//! The views: a redb file, and over it the changes that have not been flushed to it yet.

mod block;
mod checksum;
mod file;
mod layer;
mod layers;
mod runs;

pub(super) use file::{Covered, Snapshot, ViewFile};
pub(super) use layers::{Layers, Mark};
