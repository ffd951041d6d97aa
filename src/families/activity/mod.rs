//! HUX-01: the events of conversations.

mod announce;
mod append;
mod append_batch;
mod list;
mod rules;
mod stream_conversation;
mod stream_owner;

pub use announce::announce;
pub use append::AppendEvent;
pub use append_batch::AppendEvents;
pub use list::ListEvents;
pub use rules::{content_key, evidence_json};
pub use stream_conversation::StreamConversation;
pub use stream_owner::StreamOwner;
