//! What can go wrong with a store.

use std::path::{Path, PathBuf};

use docket_contracts::{Code, Error};
use docket_projections::ReplayError;
use docket_projections::views::ViewError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the record at position {position} is damaged: {cause}")]
    Damaged { position: u64, cause: String },
    #[error("the store is damaged: content key {0} is missing, and no record erases it")]
    KeyLost(u64),
    #[error("the log disagrees with its last checkpoint: {0}")]
    Diverged(String),
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error("the log cannot be used: {0}")]
    Log(String),
    #[error("the database cannot be used: {0}")]
    Database(String),
    /// Waiting will not mend it.
    #[error("the database is refused: {0}")]
    Unfit(String),
    #[error("this process does not lead, so it cannot record the request; send it to a node that is serving")]
    NotLeading,
    #[error("the views are unusable: {0}")]
    Views(String),
    #[error("{} is in use by {holder}; a data folder takes one process at a time", folder.display())]
    InUse { folder: PathBuf, holder: String },
    #[error(
        "this store needs contract version {needed} or later, and this binary has {have}; it was left untouched"
    )]
    TooNew { needed: String, have: &'static str },
    #[error("the store is unavailable; retry with the same key")]
    Unavailable,
    #[error("the commit failed: outcome unknown, retry with the same key")]
    OutcomeUnknown,
    #[error("another replay is running")]
    Replaying,
}

impl StoreError {
    pub fn damaged(position: u64, cause: impl ToString) -> Self {
        Self::Damaged { position, cause: cause.to_string() }
    }

    pub(super) fn unreplayable(position: u64, error: ReplayError) -> Self {
        if let ReplayError::View(error) = error { error.into() } else { Self::damaged(position, error) }
    }

    /// Of the record that is damaged, if that is the cause.
    pub fn position(&self) -> Option<u64> {
        if let Self::Damaged { position, .. } = self { Some(*position) } else { None }
    }

    pub(super) fn file(path: &Path, problem: impl ToString) -> Self {
        Self::File { path: path.to_owned(), problem: problem.to_string() }
    }
}

impl From<ViewError> for StoreError {
    fn from(error: ViewError) -> Self {
        match error {
            ViewError::Unusable(cause) => Self::Views(cause),
            ViewError::Disk(cause) => Self::file(Path::new("views"), cause),
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let message = error.to_string();
        match error {
            StoreError::Damaged { position, .. } => {
                tracing::error!(position, "a stored record is damaged");
                Code::Internal.because(message).with("position", position)
            }
            StoreError::Views(cause) => ViewError::Unusable(cause).into(),
            StoreError::Diverged(_) | StoreError::KeyLost(_) => Code::Internal.because(message),
            StoreError::Replaying => Code::Conflict.because(message),
            StoreError::Unavailable | StoreError::OutcomeUnknown | StoreError::NotLeading => {
                Code::Unavailable.because(message)
            }
            StoreError::Database(_) | StoreError::Unfit(_) => {
                tracing::error!(%error, "the database failed");
                Code::Unavailable.because("the server's database failed; retry with the same key")
            }
            // These name paths on the server, which are for its operator only.
            StoreError::File { .. }
            | StoreError::Log(_)
            | StoreError::InUse { .. }
            | StoreError::TooNew { .. } => {
                tracing::error!(%error, "the disk failed");
                Code::Unavailable.because("the server's disk failed; retry with the same key")
            }
        }
    }
}

/// Names the file in an I/O error.
pub(super) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, StoreError>;
}

impl<T, E: ToString> AtPath<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|error| StoreError::file(path, error))
    }
}

/// Runs redb code, which checks no checksum on a read and so may panic on a damaged page.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T, redb::Error>) -> Result<T, redb::Error> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(redb::Error::Corrupted("a page is malformed".into())))
}

/// Whether it is the disk that failed, and not what is stored on it that is wrong.
pub(super) fn is_the_disks(error: &redb::Error) -> bool {
    use std::io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    match error {
        redb::Error::Io(cause) => !matches!(cause.kind(), InvalidData | NotFound | UnexpectedEof),
        other => matches!(other, redb::Error::PreviousIo),
    }
}
