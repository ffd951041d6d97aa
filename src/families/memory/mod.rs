//! HUX-02: memories.

mod change;
mod list;
mod remember;
mod retrieve;
pub mod rules;

pub use change::{ApproveMemory, ForgetMemory, PatchMemory, RejectMemory};
pub use list::ListMemories;
pub use remember::Remember;
pub use retrieve::RetrieveMemories;
