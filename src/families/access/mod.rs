//! The keys that callers hold.

mod add;
mod list;
mod revoke;
mod rules;

pub use add::AddKey;
pub use list::ListKeys;
pub use revoke::RevokeKey;
pub use rules::{hash_secret, issue};
