//! The log itself, for operators and auditors.

mod checkpoint;
mod export;
mod exporter;
mod list;
mod proofs;
mod replay;
mod rules;
mod status;
mod stream;
mod volume;

pub use checkpoint::GetCheckpoint;
pub use export::Export;
pub use list::ListRecords;
pub use proofs::{ProveConsistency, ProveInclusion};
pub use replay::ReplayLog;
pub use status::GetStatus;
pub use stream::StreamRecords;
pub use volume::GetVolume;
