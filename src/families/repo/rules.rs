//! What the reads of this family share.

use std::time::Duration;

use docket_contracts::access::Scope;
use docket_contracts::page::{Limit, PageQuery};
use docket_contracts::repo::{Counts, Freshness, Listing, Repository, WorkRecord};
use docket_contracts::{Code, Error};
use docket_projections::repo::{self, Indexed, Repo};
use docket_projections::views::ViewError;
use foldhash::HashMap;
use futures_util::future::join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::operation::{Access, Descriptor, Method, Reading, Views};

/// A read waits this long to learn where HEAD is, and otherwise takes it to have moved.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// Bounds the turn of a list whose filters pass few rows; its page may then be short, with a `next`.
const MOST_ROWS_SCANNED: usize = 2000;

pub const fn read(action: &'static str, path: &'static str) -> Descriptor {
    Descriptor::new(action, Method::Get, path, Access::Scope(Scope::RepoRead))
}

/// By slug or UUID.
pub fn find(name: &str, views: &dyn Views) -> Result<Repo, Error> {
    repo::find(name, views)?
        .ok_or_else(|| Code::NotFound.because(format!("no repository is registered as {name:.100}")))
}

/// A page of the rows that pass a filter. `rows` gives some after a key, and `key` a row's own.
pub fn page<Row, Key: Serialize + DeserializeOwned>(
    (cursor, limit): (Option<String>, Limit),
    rows: impl Fn(Option<&Key>, usize) -> Result<Vec<Row>, ViewError>,
    key: impl Fn(&Row) -> Result<Key, ViewError>,
    passes: impl Fn(&Row) -> bool,
) -> Result<Listing<Row>, Error> {
    let decode = |cursor| serde_json::from_slice(&hex::decode(cursor).ok()?).ok();
    let mut after: Option<Key> =
        cursor.map(|cursor| decode(cursor).ok_or_else(PageQuery::not_a_cursor)).transpose()?;
    let (mut items, mut scanned, limit) = (Vec::new(), 0, limit.get());
    while items.len() < limit && scanned < MOST_ROWS_SCANNED {
        let mut found = rows(after.as_ref(), limit + 1)?.into_iter();
        let is_last = found.len() <= limit;
        scanned += found.len();
        while items.len() < limit
            && let Some(row) = found.next()
        {
            after = Some(key(&row)?);
            items.extend(passes(&row).then_some(row));
        }
        if is_last && found.len() == 0 {
            return Ok(Listing { items, next: None });
        }
    }
    Ok(Listing {
        items,
        next: after.map(|key| hex::encode(serde_json::to_vec(&key).expect("it has no maps"))),
    })
}

/// How current a repository's index is, and why its checkout cannot be read if it cannot.
pub async fn freshness(repo: &Repo, reading: &Reading) -> (Freshness, Option<String>) {
    let checkouts = &reading.services.checkouts;
    let probe = async {
        repo.hosts.contains_key(&checkouts.host_id).then_some(())?;
        Some(checkouts.probe(repo, |checkout| checkout.head()).await)
    };
    let (stale, error) = match tokio::time::timeout(PROBE_TIMEOUT, probe).await {
        Ok(None) => (false, None),
        Ok(Some(Ok(head))) => (repo.head_sha() != Some(&head.sha), None),
        Ok(Some(Err(error))) => (false, Some(error.message)),
        Err(_) => (true, Some("git is not answering".into())),
    };
    (Freshness { head_sha: repo.head_sha().map(String::from), observed_at: repo.observed_at, stale }, error)
}

pub fn with_counts(repo: Repo, views: &dyn Views) -> Result<(Repo, Counts), ViewError> {
    repo::counts(repo.registered.uuid).require(views).map(|counts| (repo, counts))
}

pub async fn repository((repo, counts): (Repo, Counts), reading: &Reading) -> Repository {
    let ((freshness, checkout_error), classification) =
        (freshness(&repo, reading).await, repo.classification().cloned());
    Repository {
        uuid: repo.registered.uuid,
        slug: repo.registered.slug,
        remote_url: repo.registered.remote_url,
        description: repo.registered.description,
        classification,
        lifecycle: repo.lifecycle,
        host_paths: repo.hosts.into_iter().map(|(host, set)| (host, set.path)).collect(),
        backlog_statuses: repo.observed.as_ref().map(|it| it.backlog_statuses.clone()).unwrap_or_default(),
        agents: repo.observed.map(|observed| observed.agents).unwrap_or_default(),
        freshness,
        checkout_error,
        work_counts: counts.counts,
    }
}

/// Entries, with the repositories that they are in.
pub struct Work {
    entries: Vec<Indexed>,
    repos: HashMap<Uuid, Repo>,
}

impl Work {
    pub fn of(entries: Vec<Indexed>, views: &dyn Views) -> Result<Self, ViewError> {
        let uuids: foldhash::HashSet<_> = entries.iter().map(|entry| entry.repo).collect();
        let repos =
            uuids.into_iter().map(|uuid| Ok((uuid, repo::repo(uuid, views)?))).collect::<Result<_, _>>()?;
        Ok(Self { entries, repos })
    }

    pub async fn records(self, reading: &Reading) -> Vec<WorkRecord> {
        let probes = self.repos.iter().map(async |(uuid, repo)| (*uuid, freshness(repo, reading).await.0));
        let fresh: HashMap<_, _> = join_all(probes.collect::<Vec<_>>()).await.into_iter().collect();
        let record = |Indexed { repo, entry, .. }| WorkRecord {
            repo: self.repos[&repo].registered.slug.clone(),
            entry,
            freshness: fresh[&repo].clone(),
        };
        self.entries.into_iter().map(record).collect()
    }
}
