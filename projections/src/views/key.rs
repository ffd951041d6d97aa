//! Keys that sort as their parts do.

use std::ops::Deref;

use docket_contracts::Time;
use docket_contracts::identity::Identity;
use smallvec::SmallVec;
use uuid::Uuid;

/// The first byte of a key, which says what view it belongs to.
#[derive(Clone, Copy)]
pub enum Space {
    ByFamily = 1,
    ByTenant,
    ByCorrelation,
    Erasure,
    Claim,
    OwnerAudit,
    OwnerEvents,
    ConversationEvents,
    Conversation,
    KeyByHash,
    Policy,
    Ceiling,
    Approval,
    ApprovalClosed,
    OwnerApprovals,
    TenantApprovals,
    Run,
    Receipt,
    ReceiptChanges,
    OwnerDaily,
    TenantDaily,
    RepoSlug,
    RepoCounts,
    RepoEvents,
    Command,
    CommandApproval,
    Kept,
    KeptFingerprint,
    OwnerKey,
    MemoryChanges,
    NextSweep,
    ArtifactSharer,
    Blob,
    Subtree,
    ApprovalStory,
    MemoryMilestones,

    // Only the spaces from here on can be scanned, since keeping rows in order costs time.
    KeyById = Space::FIRST_SORTED as isize,
    ApprovalsListed,
    ApprovalsOpen,
    ApprovalExpiry,
    RunsListed,
    RunChildren,
    SideEffects,
    Repos,
    Work,
    WorkByUuid,
    Findings,
    CommandsListed,
    CommandsQueued,
    KeptListed,
    ConversationsByActivity,
    MemoryExpiry,
    Sweeps,
    ArtifactVersions,
}

impl Space {
    pub const FIRST_SORTED: u8 = 128;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key(SmallVec<[u8; 112]>);

impl Key {
    pub(super) fn new(space: Space, parts: impl KeyPart) -> Self {
        let mut key = Self(SmallVec::new());
        key.0.push(space as u8);
        parts.append_to(&mut key);
        key
    }

    pub(super) fn then(&self, parts: impl KeyPart) -> Self {
        let mut key = Self(SmallVec::from_slice(&self.0));
        parts.append_to(&mut key);
        key
    }

    /// The least key that is above all that begin with this one.
    pub(super) fn past(&self) -> Self {
        let mut key = self.clone();
        while key.0.last() == Some(&u8::MAX) {
            key.0.pop();
        }
        *key.0.last_mut().expect("no space is 255") += 1;
        key
    }
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// A value whose bytes sort as it does and begin no other value's bytes.
pub trait KeyPart {
    fn append_to(&self, key: &mut Key);
}

impl KeyPart for str {
    fn append_to(&self, key: &mut Key) {
        // UTF-8 has no byte 255, so adding one frees 0 to end the text.
        let start = key.0.len();
        key.0.extend_from_slice(self.as_bytes());
        key.0[start..].iter_mut().zip(self.bytes()).for_each(|(stored, byte)| *stored = byte + 1);
        key.0.push(0);
    }
}

impl KeyPart for u64 {
    fn append_to(&self, key: &mut Key) {
        self.to_be_bytes().append_to(key);
    }
}

impl KeyPart for bool {
    fn append_to(&self, key: &mut Key) {
        key.0.push(u8::from(*self));
    }
}

impl KeyPart for Time {
    fn append_to(&self, key: &mut Key) {
        self.millis.abs_diff(i64::MIN).append_to(key);
    }
}

impl KeyPart for Uuid {
    fn append_to(&self, key: &mut Key) {
        self.as_bytes().append_to(key);
    }
}

impl<const N: usize> KeyPart for [u8; N] {
    fn append_to(&self, key: &mut Key) {
        key.0.extend_from_slice(self);
    }
}

/// An identity stands for its owner, whatever its surface and trust.
impl KeyPart for Identity {
    fn append_to(&self, key: &mut Key) {
        (&*self.tenant_slot, &*self.subject).append_to(key);
    }
}

impl KeyPart for () {
    fn append_to(&self, _: &mut Key) {}
}

impl<A: KeyPart, B: KeyPart> KeyPart for (A, B) {
    fn append_to(&self, key: &mut Key) {
        self.0.append_to(key);
        self.1.append_to(key);
    }
}

impl<T: KeyPart + ?Sized> KeyPart for &T {
    fn append_to(&self, key: &mut Key) {
        (**self).append_to(key);
    }
}
