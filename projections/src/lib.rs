//! The events of each family, and the pure fold from events to views.
//!
//! Nothing here reads a clock, a random source, a file, a key or a setting, so the same log always
//! gives the same views.

mod families;
mod fold;
pub mod index;
mod snapshot;
pub mod views;

pub use families::{
    access, activity, artifacts, audit, autonomy, conversations, kept, memory, privacy, repo,
};
pub use fold::{Event, Head, Parser, ReplayError, Stamp, Step, apply};
pub use snapshot::{Latest, Snapshot};

/// Raise this with any change to what the views hold. Views of another version are rebuilt.
pub const VERSION: u64 = 11;
