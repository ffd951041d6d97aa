//! Records that hold the whole public state of something that has revisions.
//!
//! A reply, a retry, a page and a stream frame are then all one thing: the record at some position.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Snapshot<State> {
    pub state: State,
    /// The earlier record that has its content, if this one does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_at: Option<u64>,
}

/// The newest snapshot of something, as a view keeps it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Latest<State> {
    pub state: State,
    pub position: u64,
    /// The record that has its content, if it has any.
    pub content_at: Option<u64>,
}

impl<State: Clone> Snapshot<State> {
    pub(crate) fn latest(&self, stamp: &crate::Stamp) -> Latest<State> {
        let content_at = stamp.content_key.map(|_| stamp.position).or(self.content_at);
        Latest { state: self.state.clone(), position: stamp.position, content_at }
    }
}
