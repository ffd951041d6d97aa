//! Writes the records of an export into a folder, as a store has them. Backups and restores are both made so.

use docket_log_format::verify::{Content, Item};
use docket_log_format::{ContentRef, Record};
use docket_projections::Event;
use docket_projections::artifacts::BytesStored;

use super::blobs::{IN_A_FILE, MOST_IN_THE_LOG, NO_POSITION};
use super::content::ContentKeys;
use super::error::AtPath;
use super::log::{Entry, PackedSegment, RedbLog};
use super::{Folder, FolderVault, Opening, Random, StoreError};

pub struct Replica {
    log: RedbLog,
    keys: ContentKeys,
    segment_bytes: u64,
    /// With the bytes that it has been given.
    segment: Option<(PackedSegment, u64)>,
    /// The last record, while its content may still follow.
    held: Option<Held>,
    position: u64,
    last_key: u64,
    erased: Vec<u64>,
}

struct Held {
    family: String,
    line: Vec<u8>,
    content: Option<ContentRef>,
    is_artifact_bytes: bool,
}

impl Replica {
    /// Goes on after a position. Whatever an interrupted copy left beyond that is dropped.
    pub(super) fn after(folder: &Folder, position: u64, segment_bytes: u64) -> Result<Self, StoreError> {
        for part in [folder.log(), folder.keys(), folder.blobs()] {
            folder.disk.make_folder(&part).at(&part)?;
        }
        let keys = ContentKeys::new(Box::new(FolderVault::open(folder, Opening::Any)?));
        let log = RedbLog::new(folder, segment_bytes);
        log.cut_after(position)?;
        [folder.content_keys(), folder.keys()].iter().try_for_each(|made| folder.disk.sync_parent(made))?;
        Ok(Self {
            log,
            keys,
            segment_bytes,
            segment: None,
            held: None,
            position,
            last_key: 0,
            erased: Vec::new(),
        })
    }

    pub fn take(&mut self, item: Item) -> Result<(), StoreError> {
        match item {
            Item::Record(line) => self.hold(line),
            Item::Content(content) => self.write(Some(content)),
            Item::Gap => Ok(()),
        }
    }

    fn hold(&mut self, line: &[u8]) -> Result<(), StoreError> {
        self.write(None)?;
        let Record { family, kind, content, erases, .. } =
            Record::parse(line).map_err(|error| StoreError::damaged(self.position + 1, error))?;
        self.last_key = erases.iter().copied().chain(content.map(|it| it.key)).fold(self.last_key, u64::max);
        self.erased.extend(erases);
        let is_artifact_bytes = kind == BytesStored::TYPE;
        self.held = Some(Held { family: family.into(), line: line.into(), content, is_artifact_bytes });
        Ok(())
    }

    fn write(&mut self, content: Option<Content>) -> Result<(), StoreError> {
        let Some(held) = self.held.take() else { return Ok(()) };
        self.position += 1;
        let mut sealed = Vec::new();
        if let Some((Content { salt, bytes, fingerprint_key }, ContentRef { key: id, .. })) =
            content.zip(held.content)
        {
            let key = self.keys.adopt(id, fingerprint_key.as_deref())?;
            let is_blob = held.is_artifact_bytes && bytes.len() > MOST_IN_THE_LOG;
            let position = if is_blob { NO_POSITION } else { self.position };
            key.seal(position, (&salt, &bytes), &Random::system(), &mut sealed);
            if is_blob {
                self.keys.vault.put_blob(id, &std::mem::replace(&mut sealed, IN_A_FILE.into()))?;
            }
        }
        let entry = Entry::new(self.position, held.line, &sealed);
        let (segment, bytes) = match &mut self.segment {
            Some(open) => open,
            none => none.insert((self.log.begin_packed(self.position)?, 0)),
        };
        segment.add(&held.family, &entry)?;
        *bytes += entry.size() as u64;
        let full = self.segment.take_if(|(_, bytes)| *bytes >= self.segment_bytes);
        full.map_or(Ok(()), |(segment, _)| segment.finish())
    }

    /// Makes all of it durable, and gives the keys that its records erase, which are still to be destroyed.
    pub(super) fn finish(mut self) -> Result<Vec<u64>, StoreError> {
        self.write(None)?;
        self.segment.map(|(segment, _)| segment.finish()).transpose()?;
        self.keys.sync(self.last_key).map(|()| self.erased)
    }
}
