//! HUX-03: projects and conversations.

mod branch;
mod create_conversation;
mod get_conversation;
mod get_lineage;
mod list_conversations;
mod patch_conversation;
mod rules;

pub use branch::BranchConversation;
pub use create_conversation::CreateConversation;
pub use get_conversation::GetConversation;
pub use get_lineage::GetLineage;
pub use list_conversations::ListConversations;
pub use patch_conversation::PatchConversation;
