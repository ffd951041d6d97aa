//! Moving a branch to a commit, and bringing the index and the work tree along.
//!
//! Git's own `index.lock` is held throughout. Otherwise a commit made by hand between the two
//! would take the old index, and so revert ours.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use docket_contracts::{Code, Error};
use docket_projections::repo::{FileChange, Prepared};

use super::checkout::small_file;
use super::process::failed;
use super::read::{entries, pathspec};
use super::worktree::WorktreeFile;
use super::{Checkout, unavailable};
use crate::work::edit;
use crate::work::file::MAX_FILE_BYTES;
use crate::work::layout::Role;

/// An editor's background `git status` holds the lock for a moment.
const PATIENCE: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(10);

/// `index.lock`, with the prepared commit's id in it, so that after a crash it is known to be ours.
pub struct IndexLock<'a> {
    checkout: &'a Checkout,
    prepared: &'a Prepared,
    file: File,
}

fn claim(prepared: &Prepared) -> String {
    format!("Docket is landing {}; it removes this file when it next runs.\n", prepared.git_sha)
}

impl<'a> IndexLock<'a> {
    /// Takes the lock, or takes it up again after a crash. Someone else's is left alone.
    pub fn take(checkout: &'a Checkout, prepared: &'a Prepared) -> Result<Self, Error> {
        let started = Instant::now();
        loop {
            match Self::try_take(checkout, prepared).map_err(unavailable("lock the Git index"))? {
                Some(file) => return Ok(Self { checkout, prepared, file }),
                None if started.elapsed() < PATIENCE => std::thread::sleep(POLL),
                None => {
                    let lock = checkout.own_file("index.lock");
                    return Err(Code::Conflict
                        .because(format!("another Git process holds {}", lock.display()))
                        .retryable(true));
                }
            }
        }
    }

    /// Whether a crash or a failure has left it taken.
    pub fn is_left(checkout: &Checkout, prepared: &Prepared) -> bool {
        small_file(&checkout.own_file("index.lock")) == claim(prepared).as_bytes()
    }

    fn try_take(checkout: &Checkout, prepared: &Prepared) -> io::Result<Option<File>> {
        let (lock, draft) = (checkout.own_file("index.lock"), checkout.own_file("index.docket-claim"));
        remove(&draft)?;
        if !Self::is_left(checkout, prepared) {
            // Linked into place, so that it never exists without its claim.
            let mut file = File::create_new(&draft)?;
            file.write_all(claim(prepared).as_bytes()).and_then(|()| file.sync_data())?;
            let linked = fs::hard_link(&draft, &lock);
            remove(&draft)?;
            match linked {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
                other => other?,
            }
        }
        // A `git update-ref` that outlived the server still holds this.
        let file = File::open(&lock)?;
        Ok(file.try_lock().is_ok().then_some(file))
    }

    /// Writes the index as it is to be beside the real one. What is staged stays staged.
    pub fn draft_index(&self, changes: &[&FileChange]) -> Result<(), Error> {
        let (checkout, index, draft) = (self.checkout, self.checkout.own_file("index"), self.draft());
        self.remove_draft().map_err(unavailable("remove an old draft of the index"))?;
        if checkout.is_bare || !index.exists() {
            return Ok(());
        }
        let paths: Vec<_> = changes.iter().map(|change| &*change.path).collect();
        let listed =
            checkout.git("ls-files").args(["-z", "-t", "--stage", "--"]).args(pathspec(&paths)).run()?;
        let staged: HashMap<_, _> = entries(&listed)
            .map(|([tag, mode, blob, stage], path)| (path, (tag, mode, blob, stage)))
            .collect();

        let (mut updates, mut sparse) = (String::new(), String::new());
        for FileChange { path, mode, old_blob, new_blob, edits, .. } in changes {
            let (mode, blob) = match staged.get(path.as_bytes()) {
                None if old_blob.is_none() => (&**mode, new_blob.clone()),
                Some((_, mode, blob, "0")) if Some(*blob) == old_blob.as_deref() => (*mode, new_blob.clone()),
                Some((_, mode, blob, "0")) if checkout.sizes(&[blob])?[0] <= MAX_FILE_BYTES => (
                    *mode,
                    checkout.write_blob(edit::carry(role(path), &checkout.blobs(&[blob])?[0], edits))?,
                ),
                // A staged removal, or a conflict.
                _ => continue,
            };
            updates += &format!("{mode} {blob}\t{path}\0");
            sparse.extend(
                staged.get(path.as_bytes()).filter(|(tag, ..)| *tag == "S").map(|_| format!("{path}\0")),
            );
        }

        // Git judges by the index's own time which files need a closer look, so the copy keeps it.
        let copy = || {
            let (mut from, mut to) = (File::open(&index)?, File::create_new(&draft)?);
            io::copy(&mut from, &mut to).and_then(|_| to.set_modified(from.metadata()?.modified()?))?;
            // Git leaves an index that it has no change to make to as it is, unsynced.
            if updates.is_empty() { to.sync_all() } else { Ok(()) }
        };
        copy().map_err(unavailable("copy the Git index"))?;
        let update = |options: &[&'static str], input| {
            checkout
                .git("update-index")
                .with(|git| git.env("GIT_INDEX_FILE", &draft))
                .args(options.iter().copied())
                .input(input)
                .run()
        };
        update(&["--add", "-z", "--index-info"], updates)?;
        if !sparse.is_empty() {
            update(&["--skip-worktree", "-z", "--stdin"], sparse)?;
        }
        Ok(())
    }

    /// Moves the branch, only from the parent that the commit was made on.
    pub fn move_branch(&self) -> Result<(), Error> {
        let Prepared { git_ref, git_sha, parent_sha, command_id, .. } = self.prepared;
        let lock = self.file.try_clone().map_err(unavailable("share the index lock"))?;
        let moved = self.checkout.git("update-ref").holding(lock).with(|git| {
            git.envs([("GIT_COMMITTER_NAME", "Docket"), ("GIT_COMMITTER_EMAIL", "docket@docket.invalid")])
        });
        let moved =
            moved.args(["-m", &format!("docket: {command_id}"), git_ref, git_sha, parent_sha]).output()?;
        match failed("update-ref", &moved) {
            _ if moved.status.success() => Ok(()),
            error if error.message.contains("lock") => {
                Err(Code::Conflict.because(error.message).retryable(true))
            }
            error => Err(error),
        }
    }

    /// Once the branch has moved: carries the edits into the work tree, and puts the drafted index in place.
    pub fn follow(&self, changes: &[&FileChange]) -> Result<(), Error> {
        for FileChange { path, old_blob, edits, .. } in changes.iter().filter(|_| !self.checkout.is_bare) {
            let carry = |old: Option<&[u8]>| {
                Some(edit::carry(role(path), old.or(old_blob.is_none().then_some(b""))?, edits))
            };
            let update = WorktreeFile::reach(self.checkout.root(), path)
                .and_then(|file| file.map_or(Ok(()), |file| file.update(carry)));
            update.map_err(unavailable(&format!("write {path}")))?;
        }
        match fs::rename(self.draft(), self.checkout.own_file("index")) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(unavailable("replace the Git index")(error))
            }
            _ => Ok(()),
        }
    }

    /// It is not released by being dropped: after a failure it must stand until that is settled.
    pub fn release(self) -> Result<(), Error> {
        let release = || {
            self.remove_draft()?;
            remove(&self.checkout.own_file("index.lock"))?;
            File::open(&self.checkout.git_dir)?.sync_all()
        };
        release().map_err(unavailable("unlock the Git index"))
    }

    fn draft(&self) -> PathBuf {
        self.checkout.own_file("index.docket")
    }

    fn remove_draft(&self) -> io::Result<()> {
        remove(&self.draft().with_added_extension("lock")).and_then(|()| remove(&self.draft()))
    }
}

impl Checkout {
    fn own_file(&self, name: &str) -> PathBuf {
        Path::new(&self.git_dir).join(name)
    }
}

fn role(path: &str) -> Role {
    Role::of(path).expect("only work files are changed")
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
