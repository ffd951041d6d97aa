//! What an auditor needs to check a Docket log, and no more: the record envelope, the content
//! commitment, the Merkle tree, signed checkpoints, and exports with their verifier.
//!
//! `FORMAT.md` specifies all of it. Nothing here knows what a record means.

pub mod checkpoint;
pub mod export;
pub mod hash;
pub mod merkle;
mod reader;
pub mod record;
pub mod verify;

pub use checkpoint::{Checkpoint, SigningKey, VerifierKey};
pub use hash::Hash;
pub use merkle::Tree;
pub use reader::Reader;
pub use record::{ContentRef, Record};
