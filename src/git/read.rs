//! Reading trees, blobs and the state of the work tree. None of it takes a lock.

use docket_contracts::{Code, Error};

use super::Checkout;

/// Past this many paths, their top folders stand for them, since a command line has a limit.
const MOST_PATHS: usize = 100;

pub struct TreeEntry {
    pub mode: String,
    pub blob: String,
    pub path: Vec<u8>,
}

impl Checkout {
    /// Every file at or under the paths.
    pub fn tree(&self, commit: &str, paths: &[&str]) -> Result<Vec<TreeEntry>, Error> {
        let listed = self
            .git("ls-tree")
            .args(["-r", "-z", "--full-tree", commit, "--"])
            .args(pathspec(paths))
            .run()?;
        Ok(entries(&listed)
            .map(|([mode, _, blob], path)| TreeEntry {
                mode: mode.into(),
                blob: blob.into(),
                path: path.into(),
            })
            .collect())
    }

    pub fn sizes(&self, blobs: &[&str]) -> Result<Vec<u64>, Error> {
        let listed = self
            .git("cat-file")
            .args(["--batch-check=%(objectsize)", "--buffer"])
            .input(blobs.join("\n"))
            .text()?;
        listed.lines().map(|line| line.parse().map_err(|_| missing(line))).collect()
    }

    pub fn blobs(&self, blobs: &[&str]) -> Result<Vec<Vec<u8>>, Error> {
        if blobs.is_empty() {
            return Ok(Vec::new());
        }
        let printed =
            self.git("cat-file").args(["--batch=%(objectsize)", "--buffer"]).input(blobs.join("\n")).run()?;
        let mut rest = &printed[..];
        let mut next = || {
            let header = rest.split_off(..=memchr::memchr(b'\n', rest)?)?;
            let size: usize = str::from_utf8(header).ok()?.trim_end().parse().ok()?;
            Some(rest.split_off(..=size)?[..size].to_vec())
        };
        blobs.iter().map(|blob| next().ok_or_else(|| missing(blob))).collect()
    }

    /// The files that differ from HEAD in the index or the work tree, or are new, at or under the
    /// paths; everywhere if there are none. It may give more than was asked for.
    pub fn uncommitted(&self, paths: &[&str]) -> Result<Vec<String>, Error> {
        if self.is_bare {
            return Ok(Vec::new());
        }
        // A submodule has a config of its own, which is not sealed.
        let options = [
            "--porcelain",
            "-z",
            "--no-renames",
            "--ignore-submodules=all",
            if paths.is_empty() { "-unormal" } else { "-uall" },
            "--",
        ];
        let listed = self.git("status").args(options).args(pathspec(paths)).text()?;
        Ok(listed.split('\0').filter_map(|line| Some(line.get(3..)?.to_owned())).collect())
    }

    pub fn has_landed(&self, commit: &str, git_ref: &str) -> Result<bool, Error> {
        // A commit that never landed may have been pruned since, and its branch deleted.
        let ahead = self
            .git("rev-list")
            .args(["--ignore-missing", "-n1", commit, &format!("^{git_ref}"), "--"])
            .run()?;
        Ok(ahead.is_empty() && self.git("cat-file").args(["-e", commit]).output()?.status.success())
    }
}

pub(super) fn pathspec<'a>(paths: &[&'a str]) -> Vec<&'a str> {
    let mut paths: Vec<_> = paths
        .iter()
        .map(|path| if paths.len() > MOST_PATHS { path.split('/').next().unwrap_or(path) } else { path })
        .collect();
    paths.sort_unstable();
    paths.dedup();
    paths
}

/// Lines of `N` words, a tab and a path, each ended by a NUL.
pub(super) fn entries<const N: usize>(listed: &[u8]) -> impl Iterator<Item = ([&str; N], &[u8])> {
    listed.split(|byte| *byte == 0).filter_map(|line| {
        let (words, path) = line.split_at(memchr::memchr(b'\t', line)?);
        Some((str::from_utf8(words).ok()?.split(' ').collect::<Vec<_>>().try_into().ok()?, &path[1..]))
    })
}

fn missing(object: &str) -> Error {
    Code::Unavailable.because(format!("the repository lacks an object ({object}), and Docket fetches none"))
}
