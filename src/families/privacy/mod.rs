//! HUX-10: the privacy policy, forgetting, and an owner's export.

mod erase_owner;
mod erasing;
mod export_owner;
mod forget_conversation;
mod policy;
mod retention;

pub use erase_owner::{EraseOwner, EraseSubject};
pub use export_owner::{ExportOwner, ExportSubject};
pub use forget_conversation::ForgetConversation;
pub use policy::{GetPrivacyPolicy, PutPrivacyPolicy};
pub use retention::Sweep;
