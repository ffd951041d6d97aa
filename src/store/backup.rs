//! A backup: a folder with a copy of the log up to a signed checkpoint. It is written from an export, and reads as one.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::Path;

use docket_log_format::export::{Filters, Header, Line};
use docket_log_format::verify::Verified;
use docket_log_format::{Checkpoint, VerifierKey};
use pollster::block_on;
use serde::{Deserialize, Serialize};

use super::content::ContentKeys;
use super::error::AtPath;
use super::folder::if_present;
use super::log::{Log, RedbLog};
use super::notary::read_key;
use super::{Folder, Lock, Replica, StoreError, blobs, write_durably};

const READ_RECORDS: usize = 1024;
const READ_BYTES: usize = 512 << 10;

pub struct Backup {
    folder: Folder,
    /// None until one has been finished.
    mark: Option<Mark>,
    _lock: Option<Lock>,
}

/// All that the backup counts as having. Anything beyond its checkpoint is from a run that was interrupted.
#[derive(Serialize, Deserialize)]
struct Mark {
    header: Header,
    checkpoint: String,
    /// Content keys that may not have been destroyed yet.
    erasing: Vec<u64>,
}

impl Backup {
    /// Takes an earlier backup or an empty folder, to write into.
    pub fn begin(path: &Path) -> Result<Self, StoreError> {
        let folder = Folder::new(path);
        if !folder.backup_mark().exists() && !folder.is_blank()? {
            return Err(StoreError::file(path, "it is neither empty nor a backup, so it was left alone"));
        }
        folder.create()?;
        let lock = folder.lock()?;
        if !folder.backup_mark().exists() {
            write_durably(&folder.backup_mark(), b"null\n")?;
        }
        let mut backup = Self { _lock: Some(lock), ..Self::open(path)? };
        backup.finish_erasing().map(|()| backup)
    }

    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let (folder, mark) = (Folder::new(path), Folder::new(path).backup_mark());
        let json = if_present(fs::read(&mark)).at(&mark)?;
        let json = json.ok_or_else(|| StoreError::file(path, "it is a folder, but not a backup"))?;
        let mark = serde_json::from_slice(&json).map_err(|error| StoreError::file(&mark, error))?;
        Ok(Self { folder, mark, _lock: None })
    }

    /// The key of its log, and the checkpoint that it goes up to.
    pub fn reach(&self) -> Result<Option<(VerifierKey, Checkpoint)>, StoreError> {
        let Some(Mark { checkpoint, .. }) = &self.mark else { return Ok(None) };
        let key: VerifierKey = read_key(&self.folder.verifier_key())?;
        let checkpoint =
            key.open(checkpoint).map_err(|error| StoreError::file(&self.folder.backup_mark(), error))?;
        Ok(Some((key, checkpoint)))
    }

    pub fn extend(&self, after: u64, segment_bytes: u64) -> Result<Replica, StoreError> {
        Replica::after(&self.folder, after, segment_bytes)
    }

    /// Makes what was copied count, and gives the number of keys that were destroyed. `store` is the folder that it
    /// came from, if that is at hand.
    pub fn finish(
        &mut self,
        copied: Replica,
        (header, key, verified): (Header, &VerifierKey, &Verified),
        store: Option<&Folder>,
    ) -> Result<usize, StoreError> {
        let erasing = copied.finish()?;
        store.map(|store| store.copy_belongings(&self.folder)).transpose()?;
        write_durably(&self.folder.verifier_key(), format!("{key}\n").as_bytes())?;
        let (count, header) = (erasing.len(), Header { filters: Filters::default(), ..header });
        self.mark = Some(Mark { header, checkpoint: verified.note.clone(), erasing });
        // First, so that the backup never lacks a key without having the record that erases it.
        self.write_mark()?;
        self.finish_erasing().map(|()| count)
    }

    fn finish_erasing(&mut self) -> Result<(), StoreError> {
        let Some(mark) = self.mark.as_mut().filter(|mark| !mark.erasing.is_empty()) else { return Ok(()) };
        blobs::destroy(&self.folder, &ContentKeys::open(&self.folder)?, &mark.erasing)?;
        mark.erasing.clear();
        self.write_mark()
    }

    fn write_mark(&self) -> Result<(), StoreError> {
        let json = serde_json::to_string_pretty(&self.mark).expect("it has only string keys");
        write_durably(&self.folder.backup_mark(), format!("{json}\n").as_bytes())
    }

    /// The whole backup, as an export with content.
    pub fn export(&self) -> Result<impl Read + Send + use<>, StoreError> {
        let (Some(Mark { header, checkpoint, .. }), Some((_, Checkpoint { size, .. }))) =
            (&self.mark, self.reach()?)
        else {
            return Err(StoreError::file(self.folder.path(), "no backup into it was ever finished"));
        };
        let mut chunk = Vec::new();
        Line::Header(header.clone()).write(&mut chunk);
        Ok(Exporter {
            folder: self.folder.clone(),
            log: RedbLog::read_only(self.folder.log())?,
            keys: ContentKeys::open_as(&self.folder, File::options().read(true))?,
            left: 1..size + 1,
            last_line: Some(Line::Checkpoint { note: checkpoint.clone() }),
            chunk: Cursor::new(chunk),
        })
    }
}

struct Exporter {
    folder: Folder,
    log: RedbLog,
    keys: ContentKeys,
    left: std::ops::Range<u64>,
    last_line: Option<Line>,
    chunk: Cursor<Vec<u8>>,
}

impl Exporter {
    fn write_records(&mut self, out: &mut Vec<u8>) -> Result<(), StoreError> {
        let positions: Vec<u64> = self.left.clone().take(READ_RECORDS).collect();
        for entry in block_on(self.log.read(None, &positions, READ_BYTES))? {
            out.extend_from_slice(entry.line());
            out.push(b'\n');
            self.left.start += 1;
            let committed = if entry.sealed().is_empty() { None } else { entry.record()?.content };
            if let Some(content) =
                committed.map(|it| entry.open(&it, &self.keys, &self.folder)).transpose()?.flatten()
            {
                content.to_line(entry.position, true).write(out);
            }
            if entry.has_blob() {
                break;
            }
        }
        Ok(())
    }
}

impl Read for Exporter {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let mut chunk = Vec::new();
            if !self.left.is_empty()
                && let Err(error) = self.write_records(&mut chunk)
            {
                (self.left, self.last_line) =
                    (0..0, Some(Line::Error { position: error.position(), message: error.to_string() }));
            }
            self.last_line
                .take_if(|_| self.left.is_empty())
                .into_iter()
                .for_each(|line| line.write(&mut chunk));
            self.chunk = Cursor::new(chunk);
        }
        self.chunk.read(out)
    }
}
