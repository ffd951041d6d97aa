//! One repository's commands, from `running` to their end. All of it blocks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use docket_contracts::repo::{
    CommandState, CommandType, ErrorCode, Evidence, Lifecycle, RebuildIndex, Reconcile, SetHostPath,
    SetLifecycle, WorkKind,
};
use docket_contracts::{Code, Error, Id};
use docket_projections::repo::{
    self, Accepted, Applied, Command, Ended, Failed, HostPathSet, LifecycleSet, Reconciled, Rejected, Repo,
    Running,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::index::{Mirror, Tally};
use super::scribe::Scribe;
use crate::git::{Checkout, Head, side_by_side};
use crate::operation::{Services, scrub};
use crate::work::layout::ROOTS;

const AFTER_A_STORE_FAILURE: Duration = Duration::from_millis(250);
/// A checkout that cannot be read is not tried again at every look.
const AFTER_A_FAILED_LOOK: Duration = Duration::from_secs(3);

pub struct Worker {
    pub repo: Uuid,
    pub term: u64,
    pub(super) services: Arc<Services>,
    halt: CancellationToken,
    mirror: Option<Mirror>,
    next_look: Instant,
}

pub(super) fn params<T: DeserializeOwned>(command: &Accepted) -> Result<T, Error> {
    T::deserialize(&command.params).map_err(|error| Code::Unprocessable.at("params", error))
}

pub(super) fn members(value: impl Serialize) -> Map<String, Value> {
    serde_json::from_value(serde_json::json!(value)).expect("it is an object")
}

impl Worker {
    pub fn new(services: Arc<Services>, repo: Uuid, term: u64, halt: CancellationToken) -> Self {
        Self { repo, term, services, halt, mirror: None, next_look: Instant::now() }
    }

    pub fn run_queue(&mut self) {
        let services = self.services.clone();
        while !self.halt.is_cancelled()
            && services.store.term() == Some(self.term)
            && let Ok(Some((_, id))) = services.store.peek(|views| repo::queued_for(self.repo).first(views))
        {
            if self.run(&id).is_err() {
                return std::thread::sleep(AFTER_A_STORE_FAILURE);
            }
        }
    }

    /// Follows commits that were made by hand, and settles one that a failure left in doubt.
    pub fn catch_up(&mut self) {
        let services = self.services.clone();
        let catch_up = |worker: &mut Self| {
            let checkout = worker.checkout()?;
            worker.settle(&checkout)?;
            let head = checkout.head()?;
            if worker.mirror.as_ref().is_none_or(|mirror| mirror.commit.as_ref() != Some(&head.sha)) {
                let scribe = Scribe::for_the_server(&services.store, worker.repo);
                worker.index(&scribe, &checkout, &head, &[])?;
                let uncommitted = checkout.uncommitted(&ROOTS)?;
                worker.mirrored(|mirror| mirror.note_uncommitted(&scribe, &ROOTS, uncommitted))?;
            }
            worker.recheck_uncommitted(&checkout)
        };
        if Instant::now() >= self.next_look
            && let Err(error) = self.guarded(catch_up)
        {
            tracing::debug!(repo = %self.repo, code = error.code.as_str(), "cannot follow the checkout");
            self.next_look = Instant::now() + AFTER_A_FAILED_LOOK;
        }
    }

    /// An edit that is thrown away moves no ref, yet its finding must close.
    fn recheck_uncommitted(&mut self, checkout: &Checkout) -> Result<(), Error> {
        let paths = self.mirrored(|mirror| Ok(mirror.uncommitted_paths()))?;
        if paths.is_empty() {
            return Ok(());
        }
        let (services, paths) = (self.services.clone(), paths.iter().map(String::as_str).collect::<Vec<_>>());
        let (scribe, uncommitted) =
            (Scribe::for_the_server(&services.store, self.repo), checkout.uncommitted(&paths)?);
        self.mirrored(|mirror| mirror.note_uncommitted(&scribe, &paths, uncommitted))
    }

    /// Fails only if the command's end cannot be recorded.
    fn run(&mut self, id: &Id) -> Result<(), Error> {
        let (services, command) = (self.services.clone(), self.command(id)?);
        let scribe = Scribe::for_command(&services.store, &command);
        // Once this is durable, so is the acceptance, and Git may be touched.
        scribe.write(Running { command_id: id.clone() })?;
        let Err(mut error) = self.guarded(|worker| worker.execute(&scribe, &command.accepted)) else {
            return Ok(());
        };
        if self.command(id)?.report.command.state.has_ended() {
            return Ok(());
        }
        let repo = self.state()?;
        let started = repo.unsettled.as_ref().filter(|prepared| prepared.command_id == *id);
        let state = if started.is_some() { CommandState::Failed } else { CommandState::Rejected };
        let mut evidence = Evidence::new(state, services.store.now());
        evidence.notes.extend(
            started.map(|it| format!("commit {} may have landed; a retry finishes or undoes it", it.git_sha)),
        );

        error.message = scrub::cleaned(&error.message);
        let error = if started.is_some() { error.retryable(true) } else { error };
        let error = error.into_failure(command.accepted.correlation_id).error;
        let ended =
            Ended { command_id: id.clone(), kind: command.accepted.kind, code: error.code, error, evidence };
        if state == CommandState::Failed {
            scribe.write(Failed(ended))
        } else {
            scribe.write(Rejected(ended))
        }
    }

    fn guarded(&mut self, work: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        catch_unwind(AssertUnwindSafe(|| work(self)))
            .unwrap_or_else(|_| Err(Code::Internal.because("the server hit a fault of its own")))
    }

    /// Ends the command as applied, or gives the reason why not.
    fn execute(&mut self, scribe: &Scribe, command: &Accepted) -> Result<(), Error> {
        if command.kind.commits() {
            if self.state()?.lifecycle == Lifecycle::Archived && self.state()?.unsettled.is_none() {
                return Err(Code::Conflict.because("the repository is archived, and takes no file commands"));
            }
            return self.write_back(scribe, command);
        }
        let reads_git = matches!(command.kind, CommandType::Reconcile | CommandType::RebuildIndex);
        let checkout =
            (reads_git || command.expected_head_sha.is_some()).then(|| self.checkout()).transpose()?;
        checkout.as_ref().map(|checkout| self.settle(checkout)).transpose()?;
        let observed = checkout
            .map(|checkout| expected_head(&checkout, command).map(|head| (checkout, head)))
            .transpose()?;
        let result = match (command.kind, &observed) {
            (CommandType::SetHostPath, _) => self.set_host_path(scribe, params(command)?)?,
            (CommandType::SetLifecycle, _) => {
                let SetLifecycle { lifecycle, .. } = params(command)?;
                scribe.write(LifecycleSet { lifecycle })?;
                members(LifecycleSet { lifecycle })
            }
            (_, Some((checkout, head))) => self.reconcile(scribe, command, checkout, head)?,
            (kind, None) => unreachable!("{kind} is applied when it is accepted"),
        };
        let evidence = Evidence { git_sha: observed.map(|(_, head)| head.sha), ..self.evidence() };
        apply(scribe, command, result, evidence)
    }

    fn set_host_path(
        &mut self,
        scribe: &Scribe,
        SetHostPath { host_id, path }: SetHostPath,
    ) -> Result<Map<String, Value>, Error> {
        let mut set =
            HostPathSet { host_id: host_id.expect("it was filled in").to_string(), path, git_dir: None };
        let checkouts = &self.services.checkouts;
        let here =
            (set.host_id == checkouts.host_id).then(|| Checkout::discover(&set.path, checkouts.timeout));
        let here = here.transpose()?;
        // It was resolved and held to `repo_roots` when the command was accepted.
        if here.as_ref().is_some_and(|checkout| checkout.root() != set.path) {
            return Err(Code::Conflict.because(format!("{} has become a link", set.path)));
        }
        set.git_dir = here.as_ref().map(|checkout| checkout.common_dir().to_owned());
        let result = members(serde_json::json!({"host_id": set.host_id, "path": set.path}));
        scribe.write(set)?;
        here.map(|checkout| checkouts.remember(self.repo, checkout));
        Ok(result)
    }

    fn reconcile(
        &mut self,
        scribe: &Scribe,
        command: &Accepted,
        checkout: &Checkout,
        head: &Head,
    ) -> Result<Map<String, Value>, Error> {
        let (afresh, again, paths) = match command.kind {
            CommandType::Reconcile => {
                params(command).map(|it: Reconcile| (it.full == Some(true), Vec::new(), it.paths))?
            }
            _ => params(command)
                .map(|it: RebuildIndex| (true, it.kinds.unwrap_or(WorkKind::ALL.into()), None))?,
        };
        self.mirrored(|mirror| {
            mirror.tally = Tally::default();
            afresh.then(|| mirror.forget_files());
            Ok(())
        })?;
        let paths = paths.as_ref().filter(|paths| !paths.is_empty());
        let paths = paths.map_or(ROOTS.into(), |paths| {
            paths.iter().map(|path| path.trim_start_matches("./").trim_end_matches('/')).collect::<Vec<_>>()
        });
        let (uncommitted, indexed) =
            side_by_side(|| checkout.uncommitted(&paths), || self.index(scribe, checkout, head, &again));
        let uncommitted = indexed.and(uncommitted)?;
        let Tally { parsed, indexed, removed, opened, closed } = self.mirrored(|mirror| {
            mirror.note_uncommitted(scribe, &paths, uncommitted).map(|()| std::mem::take(&mut mirror.tally))
        })?;

        let reconciled = Reconciled {
            slug: self.state()?.registered.slug,
            head_sha: head.sha.clone(),
            parsed,
            indexed,
            removed,
            findings_opened: opened,
            findings_closed: closed,
            open_findings: self
                .services
                .store
                .peek(|views| repo::counts(self.repo).require(views))?
                .open_findings,
        };
        let result = members(&reconciled);
        scribe.write(reconciled).map(|()| result)
    }

    /// Brings the index up to HEAD.
    pub(super) fn index(
        &mut self,
        scribe: &Scribe,
        checkout: &Checkout,
        head: &Head,
        again: &[WorkKind],
    ) -> Result<(), Error> {
        let repo = self.state()?;
        self.mirrored(|mirror| {
            if mirror.commit.as_ref() == Some(&head.sha) {
                return Ok(());
            }
            mirror.read(checkout, &head.sha).and_then(|()| mirror.publish(scribe, &repo, &head.sha, again))
        })
    }

    /// After an error or a panic the mirror may differ from the log, so it is then made anew.
    pub(super) fn mirrored<T>(
        &mut self,
        work: impl FnOnce(&mut Mirror) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut mirror =
            self.mirror.take().map_or_else(|| Mirror::load(&self.services.store, &self.state()?), Ok)?;
        work(&mut mirror).inspect(|_| self.mirror = Some(mirror))
    }

    pub(super) fn checkout(&self) -> Result<Arc<Checkout>, Error> {
        self.services.checkouts.open(&self.state()?)
    }

    pub(super) fn state(&self) -> Result<Repo, Error> {
        Ok(self.services.store.peek(|views| repo::repo(self.repo, views))?)
    }

    pub(super) fn command(&self, id: &str) -> Result<Command, Error> {
        Ok(self.services.store.peek(|views| repo::command(id).require(views))?)
    }

    pub(super) fn evidence(&self) -> Evidence {
        Evidence::new(CommandState::Applied, self.services.store.now())
    }
}

pub(super) fn expected_head(checkout: &Checkout, command: &Accepted) -> Result<Head, Error> {
    let head = checkout.head()?;
    check_expected(&head, command).map(|()| head)
}

pub(super) fn check_expected(head: &Head, command: &Accepted) -> Result<(), Error> {
    match &command.expected_head_sha {
        Some(expected) if !head.sha.starts_with(expected) => Err(ErrorCode::PreconditionFailed
            .because(format!("HEAD is {}, not {expected}", head.sha))
            .with("head_sha", &*head.sha)),
        _ => Ok(()),
    }
}

pub(super) fn apply(
    scribe: &Scribe,
    command: &Accepted,
    result: Map<String, Value>,
    evidence: Evidence,
) -> Result<(), Error> {
    let (git_sha, files) = (evidence.git_sha.clone(), evidence.files_touched.clone());
    scribe.write(Applied {
        command_id: command.command_id.clone(),
        kind: command.kind,
        git_sha,
        files,
        result,
        evidence,
    })
}
