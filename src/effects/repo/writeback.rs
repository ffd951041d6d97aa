//! A file command's one commit. Its id is in the log before any ref moves, so that after a failure
//! or a crash the command can be finished or undone by it.

use docket_contracts::repo::{Evidence, Severity};
use docket_contracts::{Code, Error};
use docket_projections::repo::{Accepted, Edit, FileChange, Prepared, Undone};
use serde_json::Value;

use super::index::Mirror;
use super::plan::Plan;
use super::scribe::Scribe;
use super::worker::{Worker, apply, check_expected};
use crate::git::{Checkout, Head, IndexLock, NewCommit, NewFile};
use crate::operation::canonical::content_hash;
use crate::work::edit;
use crate::work::file::{MAX_FILE_BYTES, WorkFile};
use crate::work::index::File;
use crate::work::layout::Role;

/// How often a command starts again on top of a commit that was made by hand in its midst.
const MOST_ATTEMPTS: usize = 8;

/// A file as the commit is to have it.
struct Edited {
    path: String,
    role: Role,
    mode: String,
    old_blob: Option<String>,
    bytes: Vec<u8>,
    edits: Vec<Edit>,
}

impl Worker {
    pub(super) fn write_back(&mut self, scribe: &Scribe, command: &Accepted) -> Result<(), Error> {
        let checkout = self.checkout()?;
        self.settle(&checkout)?;
        for _ in 0..MOST_ATTEMPTS {
            if self.command(&command.command_id)?.report.command.state.has_ended() {
                return Ok(());
            }
            let head = checkout.head()?;
            if let Err(error) = self.attempt(scribe, command, &checkout, &head) {
                let was_prepared = self.state()?.unsettled.is_some();
                let has_landed = self.settle(&checkout).map_err(|_| error.clone())?;
                let was_overtaken = !has_landed && was_prepared && checkout.head()? != head;
                if !has_landed && !was_overtaken {
                    return Err(error);
                }
            }
        }
        Err(Code::Conflict.because("HEAD keeps moving").retryable(true))
    }

    fn attempt(
        &mut self,
        scribe: &Scribe,
        command: &Accepted,
        checkout: &Checkout,
        head: &Head,
    ) -> Result<(), Error> {
        self.index(scribe, checkout, head, &[])?;
        check_expected(head, command)?;
        let git_ref = checkout.branch_to_write(head)?;
        // The inner errors are refusals, which leave the mirror sound.
        let (Plan { subject, result, .. }, files) = self.mirrored(|mirror| {
            let mut plan = match Plan::of(command, &mirror.index()) {
                Ok(plan) => plan,
                Err(error) => return Ok(Err(with_findings(error, mirror))),
            };
            let paths: Vec<_> = plan.edits.keys().map(String::as_str).collect();
            if !paths.is_empty() {
                mirror.note_uncommitted(scribe, &paths, checkout.uncommitted(&paths)?)?;
            }
            Ok(check_findings(mirror, &plan, command.force)
                .and_then(|()| edited_files(mirror, checkout, &mut plan))
                .map(|files| (plan, files)))
        })??;
        if files.is_empty() {
            let notes = vec!["HEAD already has this content, so no commit was made".into()];
            return apply(
                scribe,
                command,
                result,
                Evidence {
                    git_sha: Some(head.sha.clone()),
                    git_refs: vec![git_ref],
                    notes,
                    ..self.evidence()
                },
            );
        }

        let store = &self.services.store;
        let new_files =
            files.iter().map(|Edited { path, mode, bytes, .. }| NewFile { path, mode, bytes }).collect();
        let message = message(&subject, command, store.size_and_root());
        let commit = NewCommit {
            parent: &head.sha,
            author: &command.actor.id,
            at: store.now(),
            message: &message,
            files: new_files,
        };
        let (git_sha, blobs) = checkout.write_commit(&commit)?;
        let change = |(file, new_blob): (&Edited, String)| FileChange {
            path: file.path.clone(),
            mode: file.mode.clone(),
            old_blob: file.old_blob.clone(),
            new_blob,
            content_hash: content_hash(&file.bytes),
            edits: file.edits.clone(),
        };
        let (command_id, changes) =
            (command.command_id.clone(), files.iter().zip(blobs).map(change).collect());
        let prepared =
            Prepared { command_id, git_sha, parent_sha: head.sha.clone(), git_ref, changes, result };
        scribe.write(prepared.clone())?;
        land(checkout, head, &prepared)?;

        let repo = self.state()?;
        self.mirrored(|mirror| {
            for (Edited { path, role, mode, bytes, .. }, change) in files.into_iter().zip(&prepared.changes) {
                mirror.files.insert(
                    path,
                    File { role, mode, blob: change.new_blob.clone(), parsed: WorkFile::parse(role, &bytes) },
                );
            }
            mirror.publish(scribe, &repo, &prepared.git_sha, &[])
        })?;
        self.apply_landed(scribe, command, prepared)
    }

    /// Finishes or undoes a commit that is in doubt, and says whether it had landed.
    pub(super) fn settle(&mut self, checkout: &Checkout) -> Result<bool, Error> {
        let Some(prepared) = self.state()?.unsettled else { return Ok(false) };
        let (services, command) = (self.services.clone(), self.command(&prepared.command_id)?);
        let scribe = Scribe::for_command(&services.store, &command);
        // Taken first, since a Git process from before a crash may be moving the branch right now.
        let left = IndexLock::is_left(checkout, &prepared)
            .then(|| IndexLock::take(checkout, &prepared))
            .transpose()?;
        if !checkout.has_landed(&prepared.git_sha, &prepared.git_ref)? {
            left.map(IndexLock::release).transpose()?;
            return scribe
                .write(Undone { command_id: prepared.command_id, git_sha: prepared.git_sha })
                .map(|()| false);
        }

        let lock = left.map_or_else(|| IndexLock::take(checkout, &prepared), Ok)?;
        let head = checkout.head()?;
        // Someone may have gone on working meanwhile. Only what HEAD still has of ours is followed.
        let at_head = checkout
            .tree(&head.sha, &prepared.changes.iter().map(|change| &*change.path).collect::<Vec<_>>())?;
        let at_head: foldhash::HashSet<_> =
            at_head.iter().map(|entry| (&entry.path[..], &entry.blob)).collect();
        let changes: Vec<_> = prepared
            .changes
            .iter()
            .filter(|it| at_head.contains(&(it.path.as_bytes(), &it.new_blob)))
            .collect();
        if !changes.is_empty() {
            lock.draft_index(&changes).and_then(|()| lock.follow(&changes))?;
        }
        lock.release()?;
        self.index(&scribe, checkout, &head, &[])?;
        self.apply_landed(&scribe, &command.accepted, prepared).map(|()| true)
    }

    fn apply_landed(&mut self, scribe: &Scribe, command: &Accepted, prepared: Prepared) -> Result<(), Error> {
        let mut notes = Vec::new();
        if command.force {
            let mut kept = self.mirrored(|mirror| Ok(mirror.uncommitted_paths()))?;
            kept.retain(|path| prepared.changes.iter().any(|change| change.path == *path));
            notes.push("forced".into());
            notes.extend(kept.iter().map(|path| {
                format!("{path} keeps its uncommitted change, which may undo this one if it is committed")
            }));
        }
        let evidence = Evidence {
            git_sha: Some(prepared.git_sha),
            git_refs: vec![prepared.git_ref],
            files_touched: prepared.changes.iter().map(|change| change.path.clone()).collect(),
            content_hashes: prepared
                .changes
                .into_iter()
                .map(|change| (change.path, change.content_hash))
                .collect(),
            notes,
            ..self.evidence()
        };
        apply(scribe, command, prepared.result, evidence)
    }
}

fn land(checkout: &Checkout, head: &Head, prepared: &Prepared) -> Result<(), Error> {
    let (lock, changes) = (IndexLock::take(checkout, prepared)?, prepared.changes.iter().collect::<Vec<_>>());
    // Until the lock was ours, the branch could be switched or a merge begun.
    if checkout.head()? != *head {
        return Err(Code::Conflict.because("HEAD has moved").retryable(true));
    }
    checkout.branch_to_write(head)?;
    // All that can hang comes before the branch moves.
    lock.draft_index(&changes)?;
    lock.move_branch()?;
    lock.follow(&changes)?;
    lock.release()
}

fn check_findings(mirror: &Mirror, plan: &Plan, force: bool) -> Result<(), Error> {
    let mut blocking = mirror
        .open_findings()
        .filter(|it| it.severity == Severity::High && plan.edits.contains_key(&it.path));
    match blocking.next().filter(|_| !force) {
        Some(first) => {
            let error = Code::Conflict.because(format!("{}:{}: {}", first.path, first.line, first.message));
            Err(with_findings(error.with("paths", plan.edits.keys().cloned().collect::<Value>()), mirror))
        }
        None => Ok(()),
    }
}

/// Adds the open `high` findings on the paths that a conflict names.
fn with_findings(error: Error, mirror: &Mirror) -> Error {
    let Some(Value::Array(paths)) = error.details.get("paths") else { return error };
    let paths: foldhash::HashSet<_> = paths.iter().filter_map(Value::as_str).collect();
    let mut blocking: Vec<_> = mirror
        .open_findings()
        .filter(|it| it.severity == Severity::High && paths.contains(&*it.path))
        .collect();
    blocking.sort_by_key(|finding| &finding.path);
    let ids: Value = blocking.iter().map(|finding| finding.id.to_string()).collect();
    error.with("finding_ids", ids)
}

fn edited_files(mirror: &Mirror, checkout: &Checkout, plan: &mut Plan) -> Result<Vec<Edited>, Error> {
    plan.edits.retain(|_, edits| !edits.is_empty());
    let cannot = |path: &str, why: &dyn std::fmt::Display| {
        Code::Conflict.because(format!("{path} cannot be changed: {why}"))
    };
    let existing: Vec<_> = plan.edits.keys().filter_map(|path| mirror.files.get_key_value(path)).collect();
    if let Some((path, flaw)) = existing.iter().find_map(|(path, file)| {
        Some((path, file.parsed.flaw.as_ref().filter(|_| file.parsed.records.is_empty())?))
    }) {
        return Err(cannot(path, flaw));
    }
    let mut old_bytes =
        checkout.blobs(&existing.iter().map(|(_, file)| &*file.blob).collect::<Vec<_>>())?.into_iter();
    let edit_file = |(path, edits): (String, Vec<Edit>)| {
        let (old, role) = (mirror.files.get(&path), Role::of(&path).expect("plans are for work files"));
        let bytes = edit::apply(role, &old.and_then(|_| old_bytes.next()).unwrap_or_default(), &edits)
            .map_err(|flaw| cannot(&path, &flaw))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(cannot(&path, &format!("it would be over the limit of {MAX_FILE_BYTES} bytes")));
        }
        let (mode, old_blob) =
            (old.map_or("100644", |old| &old.mode).into(), old.map(|old| old.blob.clone()));
        Ok(Edited { path, role, mode, old_blob, bytes, edits })
    };
    std::mem::take(&mut plan.edits).into_iter().map(edit_file).collect()
}

fn message(subject: &str, command: &Accepted, (size, root): (u64, docket_log_format::Hash)) -> String {
    let breaks_a_line =
        |letter: char| letter.is_control() && letter != '\t' || matches!(letter, '\u{2028}' | '\u{2029}');
    // Quoted, so that no line of it can pass for a trailer.
    let reason = command
        .reason
        .iter()
        .flat_map(|reason| reason.split(breaks_a_line))
        .filter(|line| !line.trim().is_empty());
    let reason: String = reason.map(|line| format!("> {}\n", line.trim_end())).collect();
    let Accepted { kind, command_id, correlation_id, actor, .. } = command;
    format!(
        "{}\n\n{reason}{}Command-Type: {kind}\nCommand-Id: {command_id}\nCorrelation-Id: {correlation_id}\nActor: {}\nLog-Checkpoint: {size} {root}\n",
        subject.replace(breaks_a_line, " "),
        if reason.is_empty() { "" } else { "\n" },
        actor.id,
    )
}
