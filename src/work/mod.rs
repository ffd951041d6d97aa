//! Work files: reading them as people save them, indexing them, and changing single fields. No I/O.

pub mod edit;
pub mod file;
mod findings;
pub mod index;
pub mod layout;
mod vocabulary;
pub mod yaml;

pub use vocabulary::Vocabulary;

/// Why a text cannot be read or changed, and where.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Flaw {
    pub line: usize,
    pub message: String,
}

impl Flaw {
    pub fn at(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}
