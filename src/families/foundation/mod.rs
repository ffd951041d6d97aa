//! HUX-11: what the server offers, and what it has done for an owner.

mod capabilities;
mod list_audit;
mod manifest;

pub use capabilities::GetCapabilities;
pub use list_audit::ListAudit;
pub use manifest::GetManifest;
