//! The keys that callers hold.

mod add;
pub mod founding;
mod list;
mod own;
pub mod recovery;
mod revoke;
mod rotate;
mod rules;
mod session;

pub use add::AddKey;
pub use list::ListKeys;
pub use own::GetOwnKey;
pub use revoke::RevokeKey;
pub use rotate::RotateKey;
pub use rules::{hash_secret, issue, operator};
pub use session::{CloseSession, OpenSession, SESSION_SECONDS};
