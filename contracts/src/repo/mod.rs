//! The repo-manager contract: governed reads and writes of work that is kept as Markdown in Git.

mod command;
mod envelope;
mod queries;
mod reads;
mod status;

pub use command::*;
pub use envelope::*;
pub use queries::*;
pub use reads::*;
pub use status::*;

pub const CONTRACT_ID: &str = "helixforge.repo-manager";
pub const CONTRACT_VERSION: &str = "0.1.0";
/// What every route of this contract begins with.
pub const ROOT: &str = "/repo/v0";
