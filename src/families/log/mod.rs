//! The log itself, for operators and auditors.

mod checkpoint;
mod export;
mod list;
mod replay;
mod rules;
mod stream;

pub use checkpoint::GetCheckpoint;
pub use export::Export;
pub use list::ListRecords;
pub use replay::ReplayLog;
pub use stream::StreamRecords;
