//! C2SP `tlog-checkpoint`s in `signed-note`s, signed with Ed25519.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, Signer};

use crate::{Hash, Tree};

const ED25519: u8 = 1;
const PRIVATE_PREFIX: &str = "PRIVATE+KEY+";

/// The log's claim that its first `size` records hash to `root`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub origin: String,
    pub size: u64,
    pub root: Hash,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoteError {
    #[error("it is not a signed note: text, an empty line, then signature lines")]
    NotANote,
    #[error("it is not signed by the key {0}")]
    OtherKey(String),
    #[error("its signature does not match its text")]
    BadSignature,
    #[error("its text is not an origin, a size and a root on three lines")]
    NotACheckpoint,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("it is not an Ed25519 note key of the form name+hash+base64")]
    Malformed,
    #[error("it is a private key; the verifier key is in log.pub")]
    Private,
}

impl Checkpoint {
    pub fn of(origin: &str, tree: &Tree) -> Self {
        Self { origin: origin.to_owned(), size: tree.size(), root: tree.root() }
    }

    fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines();
        let origin = lines.next().filter(|origin| !origin.is_empty())?.to_owned();
        Some(Self { origin, size: lines.next()?.parse().ok()?, root: lines.next()?.parse().ok()? })
    }
}

/// The public half of a log's key. Its text form is `name+hash+base64`.
#[derive(Clone, Debug)]
pub struct VerifierKey {
    name: String,
    key: ed25519_dalek::VerifyingKey,
}

impl VerifierKey {
    /// The checkpoint in `note`, if this key signed it. Other signatures, a witness's say, are ignored.
    pub fn open(&self, note: &str) -> Result<Checkpoint, NoteError> {
        let split = note.rfind("\n\n").ok_or(NoteError::NotANote)?;
        let (text, signatures) = (&note[..=split], &note[split + 2..]);
        let ours = format!("\u{2014} {} ", self.name);
        let signature = signatures
            .lines()
            .filter_map(|line| BASE64_STANDARD.decode(line.strip_prefix(&ours)?).ok())
            .find_map(|bytes| Signature::from_slice(bytes.strip_prefix(&self.id())?).ok())
            .ok_or_else(|| NoteError::OtherKey(self.label()))?;
        self.key.verify_strict(text.as_bytes(), &signature).map_err(|_| NoteError::BadSignature)?;
        Checkpoint::parse(text).ok_or(NoteError::NotACheckpoint)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn id(&self) -> [u8; 4] {
        let Hash([a, b, c, d, ..]) =
            Hash::of(&[self.name.as_bytes(), b"\n", &[ED25519], self.key.as_bytes()]);
        [a, b, c, d]
    }

    fn label(&self) -> String {
        format!("{}+{}", self.name, hex::encode(self.id()))
    }

    fn with_material(&self, key: &[u8; 32]) -> String {
        format!("{}+{}", self.label(), BASE64_STANDARD.encode([&[ED25519], &key[..]].concat()))
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.with_material(self.key.as_bytes()))
    }
}

impl FromStr for VerifierKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        if text.starts_with(PRIVATE_PREFIX) {
            return Err(KeyError::Private);
        }
        let (name, material) = split_key(text).ok_or(KeyError::Malformed)?;
        let key = ed25519_dalek::VerifyingKey::from_bytes(&material).map_err(|_| KeyError::Malformed)?;
        Some(Self { name: name.to_owned(), key })
            .filter(|key| key.to_string() == text)
            .ok_or(KeyError::Malformed)
    }
}

/// Signs checkpoints. Its text form is `PRIVATE+KEY+name+hash+base64`.
pub struct SigningKey {
    secret: ed25519_dalek::SigningKey,
    verifier: VerifierKey,
}

impl SigningKey {
    /// `name` must hold no white space and no plus sign.
    pub fn new(name: &str, seed: &[u8; 32]) -> Self {
        let secret = ed25519_dalek::SigningKey::from_bytes(seed);
        Self { verifier: VerifierKey { name: name.to_owned(), key: secret.verifying_key() }, secret }
    }

    pub fn verifier(&self) -> &VerifierKey {
        &self.verifier
    }

    pub fn sign(&self, Checkpoint { origin, size, root }: &Checkpoint) -> String {
        let text = format!("{origin}\n{size}\n{root}\n");
        let signature = [&self.verifier.id()[..], &self.secret.sign(text.as_bytes()).to_bytes()].concat();
        format!("{text}\n\u{2014} {} {}\n", self.verifier.name, BASE64_STANDARD.encode(signature))
    }

    pub fn to_secret_text(&self) -> String {
        format!("{PRIVATE_PREFIX}{}", self.verifier.with_material(self.secret.as_bytes()))
    }
}

impl FromStr for SigningKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let (name, seed) =
            text.strip_prefix(PRIVATE_PREFIX).and_then(split_key).ok_or(KeyError::Malformed)?;
        Some(Self::new(name, &seed)).filter(|key| key.to_secret_text() == text).ok_or(KeyError::Malformed)
    }
}

fn split_key(text: &str) -> Option<(&str, [u8; 32])> {
    let mut parts = text.splitn(3, '+');
    let name = parts.next()?;
    let material = BASE64_STANDARD.decode(parts.nth(1)?).ok()?;
    Some((name, material.strip_prefix(&[ED25519])?.try_into().ok()?))
}
