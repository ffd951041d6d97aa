//! Files of the work tree, reached without following any symbolic link.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use rustix::fs::{AtFlags, Mode, OFlags, fsync, open, openat, renameat, unlinkat};
use rustix::io::Errno;

use crate::work::file::MAX_FILE_BYTES;

/// One name, so that a draft that a crash left is found again.
const DRAFT: &str = ".docket-draft";

pub(super) struct WorktreeFile<'a> {
    folder: OwnedFd,
    name: &'a str,
}

impl<'a> WorktreeFile<'a> {
    /// None if a folder on the way is missing or is a link.
    pub fn reach(root: &str, path: &'a str) -> io::Result<Option<Self>> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let (mut folder, mut names) = (open(root, flags, Mode::empty())?, path.split('/'));
        let name = names.next_back().unwrap_or_default();
        for step in names {
            match openat(&folder, step, flags, Mode::empty()) {
                // Git itself makes no such path, but a tree can be forged.
                Ok(_) if step == ".." => return Ok(None),
                Ok(next) => folder = next,
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Some(Self { folder, name }))
    }

    /// Replaces the file, whole and durably, with what `change` makes of it. `change` gets none if
    /// there is no file, and gives none to leave things be. What is no plain file is left be.
    pub fn update(&self, change: impl FnOnce(Option<&[u8]>) -> Option<Vec<u8>>) -> io::Result<()> {
        match unlinkat(&self.folder, DRAFT, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(error) => return Err(error.into()),
        }
        let old = match openat(
            &self.folder,
            self.name,
            OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        ) {
            Ok(file) => Some(File::from(file)),
            Err(Errno::NOENT) => None,
            Err(Errno::LOOP) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        let (stat, mut bytes) = (old.as_ref().map(File::metadata).transpose()?, Vec::new());
        if stat.as_ref().is_some_and(|stat| !stat.is_file() || stat.len() > 2 * MAX_FILE_BYTES) {
            return Ok(());
        }
        let old = old.map(|mut file| file.read_to_end(&mut bytes)).transpose()?.map(|_| &bytes[..]);
        let Some(new) = change(old).filter(|new| Some(&**new) != old) else { return Ok(()) };

        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut draft = File::from(openat(&self.folder, DRAFT, flags, Mode::from_raw_mode(0o666))?);
        draft.write_all(&new)?;
        if let Some(stat) = stat {
            // Only root can give a file away; for anyone else, keeping its group is the most that can be done.
            let _ = fchown(&draft, Some(stat.uid()), Some(stat.gid()))
                .or_else(|_| fchown(&draft, None, Some(stat.gid())));
            draft.set_permissions(Permissions::from_mode(stat.mode() & 0o777))?;
        }
        draft.sync_all()?;
        renameat(&self.folder, DRAFT, &self.folder, self.name)?;
        Ok(fsync(&self.folder)?)
    }
}
