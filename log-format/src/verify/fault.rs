//! What can be wrong with an export.

use std::io;

use super::lines::MAX_LINE;
use crate::checkpoint::NoteError;
use crate::export::FORMAT_VERSION;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {fault}")]
pub struct Failure {
    pub line: u64,
    pub fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("cannot read the export: {0}")]
    Io(#[from] io::Error),
    #[error("this is not a Docket export: it must be UTF-8 JSON Lines that start with a header")]
    NoHeader,
    #[error("the export has format version {0}, and this verifier reads version {FORMAT_VERSION}")]
    NewerFormat(u32),
    #[error("the header's filters are not ones that an export can have")]
    BadFilters,
    #[error("nothing shows that no record of the range was left out {0}")]
    OpenEnded(&'static str),
    #[error("the proof does not fit the gap from position {position} on")]
    BadProof { position: u64 },
    #[error(
        "the earlier checkpoint ends among records that the filter leaves out; hold a whole export to it"
    )]
    Unanchored,
    #[error("the line is longer than {MAX_LINE} bytes")]
    TooLong,
    #[error("what stands at position {position} is unreadable: {cause}")]
    Unreadable { position: u64, cause: serde_json::Error },
    #[error("position {position} is missing or out of place: position {found} stands there")]
    OutOfPlace { position: u64, found: u64 },
    #[error("position {position} has seq {found} in its family, which was due to go on with {expected}")]
    SeqGap { position: u64, expected: u64, found: u64 },
    #[error("position {position} is dated before the record ahead of it")]
    TimeReversed { position: u64 },
    #[error("the content of position {position} is not what its record commits to")]
    ContentChanged { position: u64 },
    #[error("the content of position {position} is missing, and no record erases it")]
    ContentMissing { position: u64 },
    #[error("this line does not belong here")]
    Stray,
    #[error("the export ends before position {position} without a checkpoint: its tail was cut off")]
    CutOff { position: u64 },
    #[error("the export could not be finished: {message}")]
    Abandoned { position: Option<u64>, message: String },
    #[error("the checkpoint cannot be trusted: {0}")]
    Note(#[from] NoteError),
    #[error("the checkpoint is of {found}, and the header says {header}")]
    OtherOrigin { header: String, found: String },
    #[error("the checkpoint covers {signed} records, and the export has {found}")]
    WrongSize { signed: u64, found: u64 },
    #[error("the records do not hash to the checkpoint's root: at least one was changed")]
    WrongRoot,
    #[error(
        "the earlier checkpoint of {size} records is not a prefix of this log: history was rewritten or cut short"
    )]
    Rewritten { size: u64 },
}

impl Fault {
    /// The first bad position, where it can be known.
    pub fn position(&self) -> Option<u64> {
        match *self {
            Self::Unreadable { position, .. }
            | Self::OutOfPlace { position, .. }
            | Self::SeqGap { position, .. }
            | Self::TimeReversed { position }
            | Self::ContentChanged { position }
            | Self::ContentMissing { position }
            | Self::BadProof { position }
            | Self::CutOff { position } => Some(position),
            Self::Abandoned { position, .. } => position,
            Self::WrongSize { signed, found } => Some(signed.min(found) + 1),
            _ => None,
        }
    }
}
