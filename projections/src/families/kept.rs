//! Records that have revisions and erasable text. All kinds share these views.

use docket_contracts::Id;
use docket_contracts::identity::Identity;
use docket_contracts::kept::Kept;
use docket_contracts::log::Family;
use docket_log_format::Hash;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::conversations;
use crate::views::{Row, Rows, Space, ViewError, ViewsMut, as_json};
use crate::{Event, Stamp};

/// Whose content key a record's text is under, and so what it is erased with.
pub enum Holder<'a> {
    Itself,
    Conversation(&'a Id),
    Owner,
}

/// A list of an owner's records of one kind.
#[derive(Clone, Copy)]
pub enum Label<'a> {
    All,
    Status(&'a str),
    Conversation(&'a str),
    Project(&'a str),
    /// Those that came from another record: edits, branches, passages.
    From(&'a str),
}

impl<'a> Label<'a> {
    fn parts(self) -> ([u8; 1], &'a str) {
        match self {
            Self::All => ([0], ""),
            Self::Status(status) => ([1], status),
            Self::Conversation(id) => ([2], id),
            Self::Project(id) => ([3], id),
            Self::From(id) => ([4], id),
        }
    }
}

/// The facts of one kind of record.
pub trait Kind: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    const FAMILY: Family;
    const TYPE: &str;

    fn holder<'a>(&'a self, _id: &'a Id) -> Holder<'a> {
        Holder::Itself
    }

    /// The lists that it is on, besides that of all.
    fn labels(&self) -> impl Iterator<Item = Label<'_>> {
        std::iter::empty()
    }

    /// Feeds the views that only this kind has.
    fn project(_: &Kept<Self>, _: &Stamp, _: &mut dyn ViewsMut) -> Result<(), ViewError> {
        Ok(())
    }
}

/// A record's next revision. It reads as a [`crate::Snapshot`].
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Change<K: Kind> {
    pub state: Kept<K>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_at: Option<u64>,
    /// Of its dedupe key, under its content key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Hash>,
}

/// A record's newest revision.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Stored<K: Kind> {
    #[serde(with = "as_json")]
    pub state: Kept<K>,
    pub position: u64,
    /// The position of its text, and the content key that the text is under.
    pub text: Option<(u64, u64)>,
    pub fingerprint: Option<Hash>,
}

impl<K: Kind> Stored<K> {
    pub fn key(&self) -> Option<u64> {
        self.text.map(|(_, key)| key)
    }
}

pub fn stored<K: Kind>(owner: &Identity, id: &str) -> Row<Stored<K>> {
    Row::at(Space::Kept, ((owner, K::TYPE), id))
}

/// Ids, each under itself, and so the oldest first.
pub fn listed<K: Kind>(owner: &Identity, label: Label) -> Rows<Id> {
    Rows::under(Space::KeptListed, ((owner, K::TYPE), label.parts()))
}

pub fn by_fingerprint<K: Kind>(owner: &Identity, fingerprint: &Hash) -> Row<Id> {
    Row::at(Space::KeptFingerprint, ((owner, K::TYPE), fingerprint.0))
}

/// The key of the text that belongs to no conversation, memory or artifact.
pub fn owner_key(owner: &Identity) -> Row<u64> {
    Row::at(Space::OwnerKey, owner)
}

impl<K: Kind> Event for Change<K> {
    const FAMILY: Family = K::FAMILY;
    const TYPE: &str = K::TYPE;

    fn project(&self, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let Kept { identity: owner, id, facts, .. } = &self.state;
        let (row, on) = (stored::<K>(owner, id), |label| listed::<K>(owner, label).row(&**id));
        let before = row.get(views)?;
        let labels_before: Vec<_> =
            before.iter().flat_map(|it| it.state.facts.labels().chain([Label::All])).collect();
        let labels: Vec<_> = facts.labels().chain([Label::All]).collect();
        let lacks = |labels: &[Label], label: &Label| labels.iter().all(|it| it.parts() != label.parts());
        for label in labels_before.iter().filter(|label| lacks(&labels, label)) {
            on(*label).remove(views);
        }
        for label in labels.iter().filter(|label| lacks(&labels_before, label)) {
            on(*label).put(views, id)?;
        }

        let text =
            stamp.content_key.map(|key| (stamp.position, key)).or(before.as_ref().and_then(|it| it.text));
        row.put(
            views,
            &Stored {
                state: self.state.clone(),
                position: stamp.position,
                text,
                fingerprint: self.fingerprint,
            },
        )?;
        let fingerprint_before = before.as_ref().and_then(|it| it.fingerprint);
        if fingerprint_before != self.fingerprint {
            fingerprint_before.iter().for_each(|old| by_fingerprint::<K>(owner, old).remove(views));
            self.fingerprint.map(|new| by_fingerprint::<K>(owner, &new).put(views, id)).transpose()?;
        }
        match (facts.holder(id), stamp.content_key) {
            (Holder::Conversation(conversation), _) => {
                conversations::note_activity(stamp, conversation, views)?
            }
            (Holder::Owner, Some(key)) => owner_key(owner).put(views, &key)?,
            _ => {}
        }
        K::project(&self.state, stamp, views)
    }
}
