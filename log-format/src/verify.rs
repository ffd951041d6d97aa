//! Checks an export in one pass.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::checkpoint::NoteError;
use crate::export::{FORMAT_VERSION, Line, MARKER};
use crate::record::commitment;
use crate::{Checkpoint, ContentRef, Hash, Record, Tree, VerifierKey};

/// Room for the largest content in base64; it bounds what a hostile file can make us hold.
const MAX_LINE: u64 = 64 << 20;

/// What a sound export has shown.
#[derive(Debug, PartialEq, Eq)]
pub struct Verified {
    /// The records are all of the log up to this checkpoint, unchanged and in order.
    pub checkpoint: Checkpoint,
    /// The number of records in each family.
    pub families: BTreeMap<String, u64>,
    /// In an export with content, the number of contents that match their commitments.
    pub contents: Option<u64>,
}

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
    #[error("the export is filtered, and this verifier checks only whole ones")]
    Filtered,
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
    #[error("the server could not finish the export: {message}")]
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
            | Self::CutOff { position } => Some(position),
            Self::Abandoned { position, .. } => position,
            Self::WrongSize { signed, found } => Some(signed.min(found) + 1),
            _ => None,
        }
    }
}

/// Checks that `export` is a whole log signed by `key`, and that `earlier`, if given, is a prefix of it.
pub fn verify(
    export: impl BufRead,
    key: &VerifierKey,
    earlier: Option<&Checkpoint>,
) -> Result<Verified, Failure> {
    let mut lines = Lines { source: export, buffer: Vec::new(), number: 0 };
    check(&mut lines, key, earlier).map_err(|fault| Failure { line: lines.number.max(1), fault })
}

fn check(
    lines: &mut Lines<impl BufRead>,
    key: &VerifierKey,
    earlier: Option<&Checkpoint>,
) -> Result<Verified, Fault> {
    let header = lines.next()?.and_then(|line| serde_json::from_slice(line).ok());
    let Some(Line::Header { format_version, origin, content, filters }) = header else {
        return Err(Fault::NoHeader);
    };
    if format_version != FORMAT_VERSION {
        return Err(Fault::NewerFormat(format_version));
    }
    if !filters.is_empty() {
        return Err(Fault::Filtered);
    }

    let mut seen = Seen { contents: content.then(Contents::default), ..Seen::default() };
    let mut earlier_holds = earlier.is_none();
    let note = loop {
        let position = seen.tree.size() + 1;
        earlier_holds |= earlier.is_some_and(|it| it.size == seen.tree.size() && it.root == seen.tree.root());
        let line = lines.next()?.ok_or(Fault::CutOff { position })?;
        if !line.starts_with(MARKER) {
            seen.record(line)?;
            continue;
        }
        match serde_json::from_slice(line).map_err(|cause| Fault::Unreadable { position, cause })? {
            Line::Content { position, salt, content } => {
                seen.contents.as_mut().ok_or(Fault::Stray)?.found(position, &salt, &content)?;
            }
            Line::Checkpoint { note } => break note,
            Line::Error { position, message } => return Err(Fault::Abandoned { position, message }),
            Line::Header { .. } => return Err(Fault::Stray),
        }
    };

    let verified = seen.close(key.open(&note)?, origin)?;
    if let Some(earlier) = earlier.filter(|_| !earlier_holds) {
        return Err(Fault::Rewritten { size: earlier.size });
    }
    lines.next()?.map_or(Ok(verified), |_| Err(Fault::Stray))
}

#[derive(Default)]
struct Seen {
    tree: Tree,
    families: BTreeMap<String, u64>,
    latest: String,
    contents: Option<Contents>,
}

impl Seen {
    fn record(&mut self, line: &[u8]) -> Result<(), Fault> {
        let position = self.tree.size() + 1;
        let record = Record::parse(line).map_err(|cause| Fault::Unreadable { position, cause })?;
        if record.position != position {
            return Err(Fault::OutOfPlace { position, found: record.position });
        }
        let seq = match self.families.get_mut(&*record.family) {
            Some(seq) => seq,
            None => self.families.entry(record.family.to_string()).or_default(),
        };
        *seq += 1;
        if record.seq != *seq {
            return Err(Fault::SeqGap { position, expected: *seq, found: record.seq });
        }
        // Times have a fixed width, so they compare as text.
        if *record.at < *self.latest {
            return Err(Fault::TimeReversed { position });
        }
        record.at.as_ref().clone_into(&mut self.latest);
        if let Some(contents) = &mut self.contents {
            contents.follow(&record);
        }
        self.tree.push(line);
        Ok(())
    }

    fn close(self, checkpoint: Checkpoint, origin: String) -> Result<Verified, Fault> {
        if checkpoint.origin != origin {
            return Err(Fault::OtherOrigin { header: origin, found: checkpoint.origin });
        }
        if checkpoint.size != self.tree.size() {
            return Err(Fault::WrongSize { signed: checkpoint.size, found: self.tree.size() });
        }
        if checkpoint.root != self.tree.root() {
            return Err(Fault::WrongRoot);
        }
        Ok(Verified {
            checkpoint,
            families: self.families,
            contents: self.contents.map(Contents::close).transpose()?,
        })
    }
}

/// Holds each content to its record's commitment, and each absent one to an erasure.
#[derive(Default)]
struct Contents {
    matched: u64,
    /// The record just read, while its content line may still follow.
    due: Option<(u64, ContentRef)>,
    /// By content key, the first position whose content is absent and not yet explained.
    absent: BTreeMap<u64, u64>,
}

impl Contents {
    fn follow(&mut self, record: &Record) {
        self.give_up();
        for key in &record.erases {
            self.absent.remove(key);
        }
        self.due = record.content.map(|content| (record.position, content));
    }

    fn found(&mut self, position: u64, salt: &str, content: &str) -> Result<(), Fault> {
        let (_, committed) = self.due.take().filter(|(due, _)| *due == position).ok_or(Fault::Stray)?;
        if decoded_commitment(salt, content) != Some(committed.commitment) {
            return Err(Fault::ContentChanged { position });
        }
        self.matched += 1;
        Ok(())
    }

    fn give_up(&mut self) {
        if let Some((position, content)) = self.due.take() {
            self.absent.entry(content.key).or_insert(position);
        }
    }

    fn close(mut self) -> Result<u64, Fault> {
        self.give_up();
        self.absent
            .into_values()
            .min()
            .map_or(Ok(self.matched), |position| Err(Fault::ContentMissing { position }))
    }
}

fn decoded_commitment(salt: &str, content: &str) -> Option<Hash> {
    let salt = BASE64_STANDARD.decode(salt).ok()?.try_into().ok()?;
    Some(commitment(&salt, &BASE64_STANDARD.decode(content).ok()?))
}

/// The lines of an export, without what editors and shells add: a BOM, CRs and empty lines.
struct Lines<R> {
    source: R,
    buffer: Vec<u8>,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    fn next(&mut self) -> Result<Option<&[u8]>, Fault> {
        self.buffer.clear();
        while self.buffer.is_empty() {
            match self.source.by_ref().take(MAX_LINE).read_until(b'\n', &mut self.buffer)? as u64 {
                0 => return Ok(None),
                MAX_LINE => return Err(Fault::TooLong),
                _ => self.number += 1,
            }
            while self.buffer.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_some() {}
        }
        let unmarked = self.buffer.strip_prefix("\u{feff}".as_bytes()).filter(|_| self.number == 1);
        Ok(Some(unmarked.unwrap_or(&self.buffer)))
    }
}
