//! The views: a redb file, and over it the changes that have not been flushed to it yet.

mod file;
mod layer;
mod layers;

pub(super) use file::{Covered, ViewFile};
pub(super) use layers::{Layers, Mark};
