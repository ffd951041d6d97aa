//! A backup: a folder with a copy of the log up to a signed checkpoint. It is written from an export, and reads as one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};

use docket_log_format::export::{Filters, Header, Line};
use docket_log_format::verify::Verified;
use docket_log_format::{Checkpoint, SigningKey, VerifierKey};
use pollster::block_on;
use serde::{Deserialize, Serialize};

use super::content::ContentKeys;
use super::disk::if_present;
use super::error::AtPath;
use super::log::{Log, RedbLog};
use super::manifest::check_readable;
use super::notary::read_key;
use super::{Folder, FolderVault, Lock, Opening, Replica, StoreError, Vault, write_durably};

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
    /// The length of each, by which a later run notices one that is lost.
    files: BTreeMap<PathBuf, u64>,
}

impl Backup {
    /// Takes an earlier backup or an empty folder, to write into.
    pub fn begin(path: &Path) -> Result<Self, StoreError> {
        let folder = Folder::new(path);
        if Folder::has_no_room_for(&crate::paths::resolved(&std::path::absolute(path).at(path)?)) {
            return Err(StoreError::file(path, "it is among the files of a store or a backup"));
        }
        if !folder.backup_mark().exists() && !folder.is_blank()? {
            return Err(StoreError::file(path, "it is neither empty nor a backup, so it was left alone"));
        }
        folder.create()?;
        let lock = folder.lock()?;
        if !folder.backup_mark().exists() {
            write_durably(&folder.backup_mark(), b"null\n")?;
        }
        let mut backup = Self { _lock: Some(lock), ..Self::open(path)? };
        let is_lost =
            |(file, len): &(&PathBuf, &u64)| !path.join(file).metadata().is_ok_and(|it| it.len() >= **len);
        if let Some((file, _)) = backup.mark.iter().flat_map(|mark| &mark.files).find(is_lost) {
            return Err(StoreError::file(
                &path.join(file),
                "it is missing or cut short, so this backup is broken; use a new folder",
            ));
        }
        backup.finish_erasing().map(|()| backup)
    }

    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let (folder, mark) = (Folder::new(path), Folder::new(path).backup_mark());
        let json = if_present(fs::read(&mark)).at(&mark)?;
        let json = json.ok_or_else(|| {
            StoreError::file(path, "it is a folder, but not a backup; a store is named with --data")
        })?;
        let mark: Option<Mark> =
            serde_json::from_slice(&json).map_err(|error| StoreError::file(&mark, error))?;
        let mut facts = mark.iter().flat_map(|mark| &mark.header.store);
        facts.try_for_each(|facts| check_readable(&facts.min_reader_contract_version, path))?;
        Ok(Self { folder, mark, _lock: None })
    }

    /// The key of its log, and the checkpoint that it goes up to.
    pub fn reach(&self) -> Result<Option<(VerifierKey, Checkpoint)>, StoreError> {
        let Some(Mark { checkpoint, .. }) = &self.mark else { return Ok(None) };
        let key: VerifierKey = read_key(&self.folder, &self.folder.verifier_key())?;
        let checkpoint =
            key.open(checkpoint).map_err(|error| StoreError::file(&self.folder.backup_mark(), error))?;
        Ok(Some((key, checkpoint)))
    }

    /// An epoch that is at least this one, and that no earlier restore from here has had.
    pub fn claim_epoch(folder: &Folder, least: u64) -> u64 {
        let path = folder.path().join("last-epoch");
        let last = fs::read_to_string(&path).ok().and_then(|text| text.trim().parse::<u64>().ok());
        let epoch = least.max(last.unwrap_or(0).saturating_add(1));
        let _may_be_read_only = write_durably(&path, format!("{epoch}\n").as_bytes());
        let _only_root_needs_to =
            folder.backup_mark().metadata().and_then(|mark| lchown(&path, Some(mark.uid()), None));
        epoch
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
        self.mark = Some(Mark {
            header,
            checkpoint: verified.note.clone(),
            files: self.files_but_for(&erasing)?,
            erasing,
        });
        // First, so that the backup never lacks a key without having the record that erases it.
        self.write_mark()?;
        self.finish_erasing().map(|()| count)
    }

    fn files_but_for(&self, erasing: &[u64]) -> Result<BTreeMap<PathBuf, u64>, StoreError> {
        let (folder, mut paths) = (&self.folder, BTreeSet::from([self.folder.content_keys()]));
        for part in [folder.log(), folder.blobs()] {
            paths.extend(
                fs::read_dir(&part)
                    .and_then(|files| files.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>())
                    .at(&part)?,
            );
        }
        erasing.iter().for_each(|key| _ = paths.remove(&folder.blob(*key)));
        paths.retain(|path| path.extension().is_none_or(|it| it != "tmp"));
        let measure = |path: PathBuf| {
            Ok((path.strip_prefix(folder.path()).unwrap_or(&path).into(), path.metadata().at(&path)?.len()))
        };
        paths.into_iter().map(measure).collect()
    }

    fn finish_erasing(&mut self) -> Result<(), StoreError> {
        let Some(mark) = self.mark.as_mut().filter(|mark| !mark.erasing.is_empty()) else { return Ok(()) };
        FolderVault::open(&self.folder, Opening::Existing)?.destroy(&mark.erasing)?;
        mark.erasing.clear();
        self.write_mark()
    }

    fn write_mark(&self) -> Result<(), StoreError> {
        let json = serde_json::to_string_pretty(&self.mark).expect("it has only string keys");
        write_durably(&self.folder.backup_mark(), format!("{json}\n").as_bytes())
    }

    /// The whole backup, as an export with content.
    pub fn export(&self) -> Result<impl Read + Send + use<>, StoreError> {
        let (Some(Mark { header, checkpoint, .. }), Some((key, Checkpoint { size, .. }))) =
            (&self.mark, self.reach()?)
        else {
            return Err(StoreError::file(self.folder.path(), "no backup into it was ever finished"));
        };
        let signing_key = self.folder.signing_key();
        if signing_key.exists()
            && read_key::<SigningKey>(&self.folder, &signing_key)?.verifier().to_string() != key.to_string()
        {
            return Err(StoreError::file(&signing_key, "it is not the key that goes with log.pub"));
        }
        let mut chunk = Vec::new();
        Line::Header(header.clone()).write(&mut chunk);
        Ok(Exporter {
            log: RedbLog::read_only(&self.folder)?,
            keys: ContentKeys::new(Box::new(FolderVault::open(&self.folder, Opening::ToRead)?)),
            left: 1..size + 1,
            last_line: Some(Line::Checkpoint { note: checkpoint.clone() }),
            chunk: Cursor::new(chunk),
        })
    }
}

struct Exporter {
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
            if let Some(content) = committed.map(|it| entry.open(&it, &self.keys)).transpose()?.flatten() {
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
