//! Brings a repository's index up to a commit, by appending only what differs.
//!
//! Parsed files are kept in memory by blob, so only those that have changed are read. After a
//! start all are read once, which also mends an index that a crash left half made.

use std::collections::BTreeMap;

use docket_contracts::Error;
use docket_contracts::repo::{Finding, FindingRule, WorkEntry, WorkKind};
use docket_projections::repo::{
    self, DriftDetected, DriftResolved, Facet, Observed, Place, Repo, WorkIndexed, WorkRemoved,
};
use foldhash::HashMap;
use uuid::Uuid;

use super::scribe::Scribe;
use crate::git::{Checkout, TreeEntry, side_by_side};
use crate::store::Store;
use crate::work::file::{MAX_FILE_BYTES, WorkFile};
use crate::work::index::{File, Files, Index, finding};
use crate::work::layout::{ROOTS, Role};

const ROWS_PER_TURN: usize = 500;
const BYTES_PER_READ: u64 = 32 << 20;

/// What a piece of work came to.
#[derive(Default)]
pub struct Tally {
    pub parsed: u64,
    pub indexed: u64,
    pub removed: u64,
    pub opened: u64,
    pub closed: u64,
}

/// A repository's files, and what the log says of them.
pub struct Mirror {
    repo: Uuid,
    /// The commit that `files` are those of, once the log agrees.
    pub commit: Option<String>,
    pub files: Files,
    entries: HashMap<Place, WorkEntry>,
    findings: BTreeMap<Uuid, Finding>,
    pub tally: Tally,
}

impl Mirror {
    pub fn load(store: &Store, repo: &Repo) -> Result<Self, Error> {
        let (uuid, rows) = (repo.registered.uuid, repo::work_in(Facet::All, &repo.registered.slug));
        let (mut entries, mut after) = (HashMap::default(), None::<Place>);
        loop {
            let page = store.peek(|views| rows.page(views, after.as_ref(), ROWS_PER_TURN))?;
            let Some(last) = page.last() else { break };
            after = Some(last.place());
            entries.extend(page.into_iter().map(|row| (row.place(), row.entry)));
        }
        let findings = store
            .peek(|views| repo::findings(uuid, true).all(views))?
            .into_iter()
            .map(|it| (it.id, it))
            .collect();
        Ok(Self { repo: uuid, commit: None, files: Files::new(), entries, findings, tally: Tally::default() })
    }

    pub fn index(&self) -> Index<'_> {
        Index::new(self.repo, &self.files)
    }

    /// Makes the next `read` parse every file again.
    pub fn forget_files(&mut self) {
        (self.commit, self.files) = (None, Files::new());
    }

    /// Takes the files of a commit, and parses those that have changed.
    pub fn read(&mut self, checkout: &Checkout, commit: &str) -> Result<(), Error> {
        let tree = checkout.tree(commit, &ROOTS)?;
        let (mut known, mut unread) = (std::mem::take(&mut self.files), Vec::new());
        self.commit = None;
        for TreeEntry { mode, blob, path: bytes } in tree {
            let path = String::from_utf8_lossy(&bytes).into_owned();
            let Some(role) = Role::of(&path) else { continue };
            let file = known
                .remove(&path)
                .filter(|file| file.blob == blob && file.mode == mode)
                .unwrap_or_else(|| {
                    let parsed = match &*mode {
                        _ if path.as_bytes() != bytes => WorkFile::unreadable("its name is not UTF-8"),
                        "120000" | "160000" => {
                            WorkFile::unreadable("it is a link or a submodule, which is not followed")
                        }
                        _ => {
                            unread.push((path.clone(), blob.clone()));
                            WorkFile::default()
                        }
                    };
                    File { role, mode, blob, parsed }
                });
            self.files.insert(path, file);
        }
        self.parse(checkout, &unread).inspect_err(|_| self.forget_files())
    }

    fn parse(&mut self, checkout: &Checkout, unread: &[(String, String)]) -> Result<(), Error> {
        if unread.is_empty() {
            return Ok(());
        }
        let sizes = checkout.sizes(&unread.iter().map(|(_, blob)| &**blob).collect::<Vec<_>>())?;
        let (mut batches, mut bytes) = (Vec::<Vec<_>>::new(), BYTES_PER_READ);
        for ((path, blob), size) in unread.iter().zip(sizes) {
            if size > MAX_FILE_BYTES {
                self.file(path).parsed =
                    WorkFile::unreadable(format!("its {size} bytes are over the limit of {MAX_FILE_BYTES}"));
                continue;
            }
            if bytes >= BYTES_PER_READ {
                (bytes, _) = (0, batches.push(Vec::new()));
            }
            bytes += size;
            batches.last_mut().expect("one was just added").push((path, &**blob));
        }
        let read = |files: &[(&String, &str)]| -> Result<Vec<_>, Error> {
            let blobs = checkout.blobs(&files.iter().map(|(_, blob)| *blob).collect::<Vec<_>>())?;
            let role = |path: &str| Role::of(path).expect("it was listed");
            Ok(files
                .iter()
                .zip(blobs)
                .map(|((path, _), bytes)| WorkFile::parse(role(path), &bytes))
                .collect())
        };
        for batch in batches {
            let (front, back) = batch.split_at(batch.len() / 2);
            let (front, back) = side_by_side(|| read(front), || read(back));
            for ((path, _), parsed) in batch.iter().zip(front?.into_iter().chain(back?)) {
                self.file(path).parsed = parsed;
                self.tally.parsed += 1;
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &str) -> &mut File {
        self.files.get_mut(path).expect("it was listed")
    }

    /// Appends what differs between the files and the log. Entries of the kinds in `again` are appended regardless.
    pub fn publish(
        &mut self,
        scribe: &Scribe,
        repo: &Repo,
        commit: &str,
        again: &[WorkKind],
    ) -> Result<(), Error> {
        let index = Index::new(self.repo, &self.files);
        let (mut gone, mut changed) = (std::mem::take(&mut self.entries), Vec::new());
        self.entries.reserve(index.items.len());
        for item in &index.items {
            let (place, entry) = (item.place(), index.entry(item));
            if gone.remove(&place).as_ref() != Some(&entry) || again.contains(&entry.kind) {
                changed.push(WorkIndexed { kind: entry.kind, place: place.clone(), entry: entry.clone() });
            }
            self.entries.insert(place, entry);
        }
        let (slug, found) = (repo.registered.slug.clone(), index.findings());
        let observed = Observed {
            slug,
            head_sha: commit.into(),
            classification: index.classification(),
            agents: index.agents(),
            backlog_statuses: index.backlog_statuses(),
        };

        // New entries come first, so that a record that has moved is never absent.
        self.tally.indexed += scribe.write_all(changed)?;
        let gone = gone.into_iter().collect::<BTreeMap<_, _>>();
        self.tally.removed += scribe
            .write_all(gone.into_iter().map(|(place, entry)| WorkRemoved { kind: entry.kind, place }))?;
        self.replace_findings(scribe, found, |finding| finding.rule != FindingRule::UncommittedChange)?;
        scribe.write_all(Some(observed).filter(|observed| repo.observed.as_ref() != Some(observed)))?;
        self.commit = Some(commit.into());
        Ok(())
    }

    /// Updates the findings on uncommitted changes at or under the paths.
    pub fn note_uncommitted(
        &mut self,
        scribe: &Scribe,
        paths: &[&str],
        uncommitted: Vec<String>,
    ) -> Result<(), Error> {
        let asked: foldhash::HashSet<&str> = paths.iter().copied().collect();
        let covers = |path: &str| {
            asked.contains(path) || path.match_indices('/').any(|(end, _)| asked.contains(&path[..end]))
        };
        let dirty = uncommitted.into_iter().filter(|path| covers(path) && Role::of(path).is_some());
        let message = "the file has changes that are not committed";
        let found = dirty
            .map(|path| finding(self.repo, FindingRule::UncommittedChange, (&path, 1), "", message.into()))
            .collect();
        self.replace_findings(scribe, found, |finding| {
            finding.rule == FindingRule::UncommittedChange && covers(&finding.path)
        })
    }

    /// Of the findings that are `in_scope`, leaves open exactly those that were `found`.
    fn replace_findings(
        &mut self,
        scribe: &Scribe,
        found: Vec<Finding>,
        in_scope: impl Fn(&Finding) -> bool,
    ) -> Result<(), Error> {
        let mut gone: BTreeMap<_, _> = self.findings.extract_if(.., |_, finding| in_scope(finding)).collect();
        let mut opened = Vec::new();
        for finding in found.into_iter().map(|it| (it.id, it)).collect::<BTreeMap<_, _>>().into_values() {
            if gone.remove(&finding.id).as_ref() != Some(&finding) {
                opened.push(DriftDetected(finding.clone()));
            }
            self.findings.insert(finding.id, finding);
        }
        self.tally.opened += scribe.write_all(opened)?;
        self.tally.closed +=
            scribe.write_all(gone.into_values().map(|it| DriftResolved(Finding { open: false, ..it })))?;
        Ok(())
    }

    pub fn uncommitted_paths(&self) -> Vec<String> {
        let found = self.open_findings().filter(|it| it.rule == FindingRule::UncommittedChange);
        found.map(|it| it.path.clone()).collect()
    }

    pub fn open_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.values()
    }
}
