//! What the operations of this family share.

pub mod approvals;
pub mod budget;
pub mod folders;
pub mod policies;
pub mod request;
pub mod runs;
pub mod terms;
