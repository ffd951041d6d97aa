//! Runs repo commands: one at a time for each repository, and repositories side by side.
//!
//! The queue is a view of the log, so a command that a crash cut short is simply next in line.

mod index;
mod plan;
mod scribe;
mod worker;
mod writeback;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use docket_contracts::log::Family;
use docket_projections::index::by_family;
use docket_projections::repo::{queued, repos};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::operation::Services;
use crate::store::{StoreError, Topic};
use worker::Worker;

/// How often each checkout is looked at for commits made by hand.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How long a command that is under way at the end gets to finish, before it is left to the next start.
const LAST_CALL: Duration = Duration::from_secs(5);
const REPOS_PER_TURN: usize = 100;

/// Runs until `done` ends. With `watch` it also follows commits that are made by hand.
pub async fn run_until(services: &Arc<Services>, watch: bool, done: impl Future<Output = ()>) {
    let mut crew =
        Crew { services, workers: HashMap::new(), busy: JoinSet::new(), halt: CancellationToken::new() };
    tokio::select! {
        () = crew.dispatch(watch) => {}
        () = done => {}
    }
    crew.halt.cancel();
    let _left_to_the_next_start = timeout(LAST_CALL, crew.busy.join_all()).await;
}

struct Crew<'a> {
    services: &'a Arc<Services>,
    /// None while it is busy.
    workers: HashMap<Uuid, Option<Worker>>,
    busy: JoinSet<Worker>,
    halt: CancellationToken,
}

impl Crew<'_> {
    async fn dispatch(&mut self, watch: bool) {
        let (store, topic) = (&self.services.store, Topic::of(&by_family(Family::Repo.as_str())));
        let mut looks = interval(LOOK_EVERY);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let next_event = store.next_commit(topic);
            // A store that has failed rings every bell when it is back.
            let _ = self.start_queued();
            tokio::select! {
                () = next_event => {}
                _ = looks.tick(), if watch => drop(self.start_looking()),
                Some(Ok(worker)) = self.busy.join_next() => drop(self.workers.insert(worker.repo, Some(worker))),
            }
        }
    }

    fn start_queued(&mut self) -> Result<(), StoreError> {
        let mut after = None;
        while let Some((repo, _)) = self.services.store.peek(|views| queued().page(views, after, 1))?.pop() {
            self.start(repo, Worker::run_queue);
            after = Some(repo);
        }
        Ok(())
    }

    fn start_looking(&mut self) -> Result<(), StoreError> {
        let mut after: Option<String> = None;
        loop {
            let page =
                self.services.store.peek(|views| repos().page(views, after.as_deref(), REPOS_PER_TURN))?;
            let Some(last) = page.last() else { return Ok(()) };
            after = Some(last.registered.slug.to_ascii_lowercase());
            for repo in page.iter().filter(|repo| repo.hosts.contains_key(&self.services.checkouts.host_id)) {
                self.start(repo.registered.uuid, Worker::catch_up);
            }
        }
    }

    fn start(&mut self, repo: Uuid, job: fn(&mut Worker)) {
        let Some(term) = self.services.store.term() else { return };
        let new = || Worker::new(self.services.clone(), repo, term, self.halt.clone());
        if let Some(idle) = self.workers.entry(repo).or_insert_with(|| Some(new())).take() {
            // Another node may have written since an earlier term.
            let mut worker = if idle.term == term { idle } else { new() };
            self.busy.spawn_blocking(move || {
                job(&mut worker);
                worker
            });
        }
    }
}
