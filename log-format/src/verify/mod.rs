//! Checks an export in one pass.

mod contents;
mod fault;
mod lines;
mod order;

use std::collections::BTreeMap;
use std::io::BufRead;

pub use contents::Content;
use contents::Contents;
pub use fault::{Failure, Fault};
use lines::Lines;
use order::Order;

use crate::export::{FORMAT_VERSION, Filters, Header, Line, MARKER};
use crate::merkle::Subtree;
use crate::record::Place;
use crate::{Checkpoint, Hash, Record, Tree, VerifierKey};

/// What a sound export has shown: its records are in the log of this checkpoint, unchanged and in order.
#[derive(Debug, PartialEq, Eq)]
pub struct Verified {
    pub checkpoint: Checkpoint,
    /// The checkpoint as it was signed.
    pub note: String,
    /// If they [pass a range](Filters::pass_a_range), no record of that range is left out.
    pub filters: Filters,
    /// The number of records of each family.
    pub families: BTreeMap<String, u64>,
    /// In an export with content, the number of contents that match their commitments.
    pub contents: Option<u64>,
}

/// Checks that `export` is signed by `key`, and that `earlier`, if given, is a prefix of its log.
pub fn verify(
    export: impl BufRead,
    key: &VerifierKey,
    earlier: Option<&Checkpoint>,
) -> Result<Verified, Failure> {
    Verifier::open(export, earlier)?.close(key)
}

/// A line of an export. None is to be trusted until [`Verifier::close`] has succeeded.
pub enum Item<'a> {
    Record(&'a [u8]),
    Content(Content),
    Gap,
}

/// Reads an export for someone who wants its records too.
pub struct Verifier<R> {
    lines: Lines<R>,
    seen: Seen,
}

struct Seen {
    header: Header,
    tree: Tree,
    order: Order,
    contents: Option<Contents>,
    /// Until the log has come to its size.
    earlier: Option<Checkpoint>,
    note: Option<String>,
}

impl<R: BufRead> Verifier<R> {
    pub fn open(export: R, earlier: Option<&Checkpoint>) -> Result<Self, Failure> {
        let mut lines = Lines::new(export);
        let seen = lines.advance().and_then(|_| Seen::begin(lines.current(), earlier));
        Ok(Self { seen: seen.map_err(|fault| failure(&lines, fault))?, lines })
    }

    pub fn header(&self) -> &Header {
        &self.seen.header
    }

    /// None once it has come to the checkpoint.
    pub fn read(&mut self) -> Result<Option<Item<'_>>, Failure> {
        if self.seen.note.is_some() {
            return Ok(None);
        }
        match self.lines.advance() {
            Ok(true) => self.seen.take(self.lines.current()),
            Ok(false) => Err(Fault::CutOff { position: self.seen.tree.size() + 1 }),
            Err(fault) => Err(fault),
        }
        .map_err(|fault| failure(&self.lines, fault))
    }

    /// Reads what is left, and holds all of it to the checkpoint.
    pub fn close(mut self, key: &VerifierKey) -> Result<Verified, Failure> {
        while self.read()?.is_some() {}
        let Self { mut lines, seen } = self;
        let verified =
            seen.close(key).and_then(|it| if lines.advance()? { Err(Fault::Stray) } else { Ok(it) });
        verified.map_err(|fault| failure(&lines, fault))
    }
}

fn failure<R>(lines: &Lines<R>, fault: Fault) -> Failure {
    Failure { line: lines.number.max(1), fault }
}

impl Seen {
    fn begin(line: &[u8], earlier: Option<&Checkpoint>) -> Result<Self, Fault> {
        let Ok(Line::Header(header)) = serde_json::from_slice(line) else { return Err(Fault::NoHeader) };
        if header.format_version != FORMAT_VERSION {
            return Err(Fault::NewerFormat(header.format_version));
        }
        let mut seen = Self {
            tree: Tree::default(),
            order: Order::new(&header.filters)?,
            contents: header.content.then(Contents::default),
            earlier: earlier.cloned(),
            note: None,
            header,
        };
        seen.compare_with_earlier().map(|()| seen)
    }

    fn take<'a>(&mut self, line: &'a [u8]) -> Result<Option<Item<'a>>, Fault> {
        let position = self.tree.size() + 1;
        let unreadable = |cause| Fault::Unreadable { position, cause };
        if !line.starts_with(MARKER) {
            let place = Place::parse(line).map_err(unreadable)?;
            if place.position != position {
                return Err(Fault::OutOfPlace { position, found: place.position });
            }
            self.order.follow(&place, line)?;
            if let Some(contents) = &mut self.contents {
                contents.follow(&Record::parse(line).map_err(unreadable)?);
            }
            self.tree.push(line);
            self.compare_with_earlier()?;
            return Ok(Some(Item::Record(line)));
        }
        match serde_json::from_slice(line).map_err(unreadable)? {
            Line::Content { position, salt, content, fingerprint_key } => {
                let content = Content::decode(&salt, &content, fingerprint_key.as_deref());
                self.contents
                    .as_mut()
                    .ok_or(Fault::Stray)?
                    .found(position, content)
                    .map(|it| Some(Item::Content(it)))
            }
            Line::Proof { through, hashes } => self.skip(through, &hashes).map(|()| Some(Item::Gap)),
            Line::Checkpoint { note } => {
                self.note = Some(note);
                Ok(None)
            }
            Line::Error { position, message } => Err(Fault::Abandoned { position, message }),
            Line::Header(_) => Err(Fault::Stray),
        }
    }

    fn skip(&mut self, through: u64, hashes: &[Hash]) -> Result<(), Fault> {
        let gap = self.tree.size()..through;
        if self.header.filters == Filters::default() {
            return Err(Fault::Stray);
        }
        if gap.is_empty() || through == u64::MAX || Subtree::covering(gap.clone()).count() != hashes.len() {
            return Err(Fault::BadProof { position: gap.start + 1 });
        }
        for (subtree, hash) in Subtree::covering(gap).zip(hashes) {
            self.tree.graft(subtree.height, *hash, |_, _| {});
            self.compare_with_earlier()?;
        }
        Ok(())
    }

    /// It fails at once, so that nobody copies what follows another history.
    fn compare_with_earlier(&mut self) -> Result<(), Fault> {
        let due = self.earlier.take_if(|it| it.size == self.tree.size());
        due.filter(|it| it.root != self.tree.root())
            .map_or(Ok(()), |it| Err(Fault::Rewritten { size: it.size }))
    }

    fn close(self, key: &VerifierKey) -> Result<Verified, Fault> {
        let Self { header: Header { origin, filters, .. }, tree, order, mut contents, earlier, note } = self;
        let note = note.expect("it was read to its end");
        let checkpoint = key.open(&note)?;
        if checkpoint.origin != origin {
            return Err(Fault::OtherOrigin { header: origin, found: checkpoint.origin });
        }
        if checkpoint.size != tree.size() {
            return Err(Fault::WrongSize { signed: checkpoint.size, found: tree.size() });
        }
        if checkpoint.root != tree.root() {
            return Err(Fault::WrongRoot);
        }
        let families = order.close(checkpoint.size)?;
        // Another filter may leave out the very record that erases it.
        if let Some(position) =
            contents.as_mut().filter(|_| filters.pass_a_tail()).and_then(Contents::first_missing)
        {
            return Err(Fault::ContentMissing { position });
        }
        match earlier {
            None => {
                Ok(Verified { checkpoint, note, filters, families, contents: contents.map(|it| it.matched) })
            }
            Some(earlier) if earlier.size < checkpoint.size => Err(Fault::Unanchored),
            Some(earlier) => Err(Fault::Rewritten { size: earlier.size }),
        }
    }
}
