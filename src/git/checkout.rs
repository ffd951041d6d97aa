//! One checkout, and the sealed way in which Git is run on it.
//!
//! Agents can write a repository's config and hooks, and so could name programs for Git to run.
//! Git therefore gets a common folder of our own, with links to the repository's data and a config
//! that has only harmless settings copied into it. Overriding names one by one would be a race.

use std::fs::{self, OpenOptions};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::Path;
use std::time::Duration;

use docket_contracts::{Code, Error};
use parking_lot::Mutex;
use rustix::fs::OFlags;
use tempfile::TempDir;

use super::process::{Git, failed};
use super::unavailable;

const LINKED: &[&str] = &["objects", "refs", "packed-refs", "reftable", "logs", "info", "shallow"];

/// They say how the repository is stored and checked out, and none names a program.
const COPIED: &[&str] = &[
    "core.repositoryformatversion",
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.symlinks",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.sharedrepository",
    "core.logallrefupdates",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.splitindex",
    "index.sparse",
    "extensions.objectformat",
    "extensions.refstorage",
];

#[derive(Clone, PartialEq)]
pub struct Head {
    pub sha: String,
    /// The full name of its branch; none if it is detached.
    pub git_ref: Option<String>,
}

pub struct Checkout {
    root: String,
    pub(super) is_bare: bool,
    /// This work tree's own: its HEAD and its index are there.
    pub(super) git_dir: String,
    common_dir: String,
    sealed: TempDir,
    timeout: Duration,
    setup: Vec<Stat>,
    last_head: Mutex<Option<(RefFiles, Head)>>,
}

/// An inode, with a size and a time for what is not a folder; none if there is no such file.
type Stat = Option<(u64, Option<(u64, i64, i64)>)>;

/// All that HEAD is worked out from. While these stay the same, so does HEAD.
#[derive(PartialEq)]
struct RefFiles([Vec<u8>; 4], Stat);

impl Checkout {
    /// Neither of the two commands here runs anything, whatever the config says.
    pub fn discover(path: &str, timeout: Duration) -> Result<Self, Error> {
        let refuse = |problem: &str| Code::Unprocessable.because(format!("{path} {problem}"));
        let root = fs::canonicalize(path).map_err(|error| refuse(&format!("cannot be opened: {error}")))?;
        let root = root
            .to_str()
            .filter(|it| root.is_dir() && !it.contains('\n'))
            .ok_or_else(|| refuse("is not a folder"))?
            .to_owned();
        let git = |name| {
            let homes = ["HOME", "XDG_CONFIG_HOME"]
                .into_iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?)));
            Git::new(&["-c", "safe.directory=*", "-C", &root], name, timeout)
                .with(|command| command.envs(homes))
        };
        let asked = [
            "--is-bare-repository",
            "--is-inside-git-dir",
            "--show-prefix",
            "--path-format=absolute",
            "--git-dir",
            "--git-common-dir",
        ];
        let found = git("rev-parse").args(asked).output()?;
        let printed = String::from_utf8_lossy(&found.stdout);
        let (is_bare, git_dir, common_dir) = match printed.lines().collect::<Vec<_>>()[..] {
            ["true", _, "", git_dir, common_dir] if git_dir == root => (true, git_dir, common_dir),
            ["false", "false", "", git_dir, common_dir] => (false, git_dir, common_dir),
            _ if found.status.success() => {
                return Err(refuse("is inside a Git repository, and not its top folder"));
            }
            _ => return Err(refuse(&format!("is not a Git repository ({})", failed("rev-parse", &found)))),
        };
        let setup = setup_files(&root, common_dir);
        let sealed = seal(common_dir, is_bare, &git("config").args(["--list", "-z"]).text()?)
            .map_err(unavailable("make a temporary folder"))?;
        let (git_dir, common_dir) = (git_dir.to_owned(), common_dir.to_owned());
        Ok(Self { root, is_bare, git_dir, common_dir, sealed, timeout, setup, last_head: Mutex::default() })
    }

    pub fn root(&self) -> &str {
        &self.root
    }

    pub fn common_dir(&self) -> &str {
        &self.common_dir
    }

    pub(super) fn is_still_at(&self, path: &str) -> bool {
        self.root == path
            && self.setup == setup_files(path, &self.common_dir)
            && self.sealed.path().join("config").exists()
    }

    pub(super) fn git(&self, name: &'static str) -> Git {
        Git::new(&[], name, self.timeout).with(|command| {
            command
                .current_dir(&self.root)
                .env("GIT_DIR", &self.git_dir)
                .env("GIT_COMMON_DIR", self.sealed.path());
            command.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_CONFIG_GLOBAL", "/dev/null")]);
            command.envs((!self.is_bare).then_some(("GIT_WORK_TREE", &self.root)))
        })
    }

    /// Runs Git only if a ref has changed since the last time.
    pub fn head(&self) -> Result<Head, Error> {
        let files = self.ref_files();
        if let Some((_, head)) = self.last_head.lock().as_ref().filter(|(seen, _)| *seen == files) {
            return Ok(head.clone());
        }
        let output =
            self.git("rev-parse").args(["HEAD^{commit}", "--symbolic-full-name", "HEAD", "--"]).output()?;
        let head = match String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>()[..] {
            [sha, name, ..] if output.status.success() => {
                Head { sha: sha.into(), git_ref: (name != "HEAD").then(|| name.into()) }
            }
            _ if output.stderr.starts_with(b"fatal: bad revision") => {
                return Err(Code::Conflict
                    .because(format!("{} has no commit yet", self.root))
                    .retryable(true));
            }
            _ => return Err(failed("rev-parse", &output)),
        };
        *self.last_head.lock() = Some((files, head.clone()));
        Ok(head)
    }

    fn ref_files(&self) -> RefFiles {
        let (own, common) = (Path::new(&self.git_dir), Path::new(&self.common_dir));
        let head = small_file(&own.join("HEAD"));
        let branch = str::from_utf8(&head).ok().and_then(|head| head.trim_end().strip_prefix("ref: "));
        let mut branch = branch.map(|name| small_file(&common.join(name))).unwrap_or_default();
        if branch.starts_with(b"ref: ") {
            // A branch that stands for another is too rare to follow, so it is never taken as unchanged.
            branch = rand::random::<[u8; 16]>().into();
        }
        let [own_tables, common_tables] =
            [own, common].map(|folder| small_file(&folder.join("reftable/tables.list")));
        RefFiles([head, branch, own_tables, common_tables], stat(&common.join("packed-refs")))
    }

    /// The branch that a commit would go on, unless Git is in the middle of something.
    pub fn branch_to_write(&self, head: &Head) -> Result<String, Error> {
        let busy = [
            ("MERGE_HEAD", "merge"),
            ("rebase-merge", "rebase"),
            ("rebase-apply", "rebase"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("REVERT_HEAD", "revert"),
        ];
        let refuse = |problem: String| Code::Conflict.because(problem).retryable(true);
        if let Some((_, what)) = busy.iter().find(|(file, _)| Path::new(&self.git_dir).join(file).exists()) {
            return Err(refuse(format!("a {what} is in progress; finish or abort it first")));
        }
        let branch = head.git_ref.clone().filter(|name| name.starts_with("refs/heads/"));
        let branch =
            branch.ok_or_else(|| refuse("HEAD is detached, so a commit would be on no branch".into()))?;
        let is_on_branch =
            |tree: &str| tree.split('\0').any(|line| line.strip_prefix("branch ") == Some(&branch));
        if self.is_bare && Path::new(&self.common_dir).join("worktrees").exists() {
            let trees = Git::new(&["--git-dir", &self.git_dir], "worktree", self.timeout)
                .args(["list", "--porcelain", "-z"])
                .text()?;
            if trees.split("\0\0").any(is_on_branch) {
                return Err(refuse(format!(
                    "{branch} is checked out in a work tree; register that folder, so that its files follow"
                )));
            }
        }
        Ok(branch)
    }
}

fn seal(common_dir: &str, is_bare: bool, config: &str) -> std::io::Result<TempDir> {
    let sealed = tempfile::Builder::new().prefix("docket-git-").tempdir()?;
    LINKED.iter().try_for_each(|name| symlink(Path::new(common_dir).join(name), sealed.path().join(name)))?;
    let mut text = format!("[core]\nbare = {is_bare}\nfsync = all\nhooksPath = /dev/null\n");
    for (key, value) in config.split('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "true"))) {
        let is_harmless = COPIED.contains(&key) && value.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if let Some((section, name)) = key.split_once('.').filter(|_| is_harmless) {
            text += &format!("[{section}]\n{name} = {value}\n");
        }
    }
    fs::write(sealed.path().join("config"), text).map(|()| sealed)
}

/// What `discover` went by.
fn setup_files(root: &str, common_dir: &str) -> Vec<Stat> {
    [Path::new(root), &Path::new(root).join(".git"), &Path::new(common_dir).join("config")].map(stat).into()
}

fn stat(path: &Path) -> Stat {
    let file = fs::symlink_metadata(path).ok()?;
    Some((file.ino(), (!file.is_dir()).then(|| (file.size(), file.ctime(), file.ctime_nsec()))))
}

/// Empty if it cannot be read at once: it may have been swapped for a pipe.
pub(super) fn small_file(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    let file = OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path);
    file.and_then(|file| file.take(64 << 10).read_to_end(&mut bytes)).map(|_| bytes).unwrap_or_default()
}
