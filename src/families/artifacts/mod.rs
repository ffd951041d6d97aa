//! HUX-04: artifacts and their versions.

mod change;
mod create;
mod diff;
mod download;
mod patch;
pub mod rules;
mod upload;
mod version;

pub use change::{ForgetArtifact, PromoteArtifact};
pub use create::CreateArtifact;
pub use diff::DiffVersions;
pub use download::DownloadVersion;
pub use patch::PatchArtifact;
pub use version::AddVersion;
