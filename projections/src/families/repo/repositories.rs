//! What is known of each repository.

use std::collections::BTreeMap;

use docket_contracts::Time;
use docket_contracts::repo::{Agents, Classification, Counts, EventType, FindingCounts, Lifecycle, Slug};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Cause, Payload, Prepared};
use crate::Stamp;
use crate::views::{Row, Rows, Space, ViewError, Views, ViewsMut, as_json};

#[derive(Clone, Serialize, Deserialize)]
pub struct Repo {
    #[serde(with = "as_json")]
    pub registered: Registered,
    pub lifecycle: Lifecycle,
    pub hosts: BTreeMap<String, HostPathSet>,
    #[serde(with = "as_json")]
    pub observed: Option<Observed>,
    pub observed_at: Option<Time>,
    /// A commit that was logged, and is not yet known to have landed or not.
    #[serde(with = "as_json")]
    pub unsettled: Option<Prepared>,
}

impl Repo {
    pub fn head_sha(&self) -> Option<&str> {
        self.observed.as_ref().map(|observed| &*observed.head_sha)
    }

    pub fn classification(&self) -> Option<&Classification> {
        self.observed
            .as_ref()
            .and_then(|it| it.classification.as_ref())
            .or(self.registered.classification.as_ref())
    }
}

/// Each under its slug in lower case.
pub fn repos() -> Rows<Repo> {
    Rows::under(Space::Repos, ())
}

pub fn slug_key(repo: Uuid) -> Row<String> {
    Row::at(Space::RepoSlug, repo)
}

/// By slug or UUID.
pub fn find(name: &str, views: &dyn Views) -> Result<Option<Repo>, ViewError> {
    let slug = match Uuid::try_parse(name) {
        Ok(uuid) => slug_key(uuid).get(views)?,
        Err(_) => Some(name.to_ascii_lowercase()),
    };
    slug.map_or(Ok(None), |slug| repos().row(&*slug).get(views))
}

pub fn repo(uuid: Uuid, views: &dyn Views) -> Result<Repo, ViewError> {
    repos().row(&*slug_key(uuid).require(views)?).require(views)
}

pub fn counts(repo: Uuid) -> Row<Counts> {
    Row::at(Space::RepoCounts, repo)
}

pub(super) fn change(
    cause: &Cause,
    views: &mut dyn ViewsMut,
    change: impl FnOnce(&mut Repo),
) -> Result<(), ViewError> {
    repos().row(&*slug_key(cause.repo_uuid).require(views)?).change(views, change)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Registered {
    pub slug: Slug,
    pub uuid: Uuid,
    pub domain: Option<String>,
    pub remote_url: Option<String>,
    pub description: Option<String>,
    pub classification: Option<Classification>,
}

impl Payload for Registered {
    const TYPE: EventType = EventType::Registered;

    fn project(&self, _: &Cause, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let (slug, registered) = (self.slug.to_ascii_lowercase(), self.clone());
        let repo = Repo {
            registered,
            lifecycle: Lifecycle::Active,
            hosts: BTreeMap::new(),
            observed: None,
            observed_at: None,
            unsettled: None,
        };
        repos().row(&*slug).put(views, &repo)?;
        slug_key(self.uuid).put(views, &slug)?;
        counts(self.uuid).put(views, &Counts { last_activity: Some(stamp.at), ..Counts::default() })
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct HostPathSet {
    pub host_id: String,
    pub path: String,
    /// Where its objects and refs were, so that a checkout cannot later be pointed at another repository's.
    pub git_dir: Option<String>,
}

impl Payload for HostPathSet {
    const TYPE: EventType = EventType::HostPathSet;

    fn project(&self, cause: &Cause, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        change(cause, views, |repo| drop(repo.hosts.insert(self.host_id.clone(), self.clone())))
    }
}

#[derive(Serialize, Deserialize)]
pub struct LifecycleSet {
    pub lifecycle: Lifecycle,
}

impl Payload for LifecycleSet {
    const TYPE: EventType = EventType::LifecycleSet;

    fn project(&self, cause: &Cause, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        change(cause, views, |repo| repo.lifecycle = self.lifecycle)
    }
}

/// The index now describes this commit.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    pub slug: Slug,
    pub head_sha: String,
    pub classification: Option<Classification>,
    pub agents: Agents,
    #[serde(default)]
    pub backlog_statuses: Vec<String>,
}

impl Payload for Observed {
    const TYPE: EventType = EventType::Observed;

    fn project(&self, cause: &Cause, stamp: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        counts(cause.repo_uuid).change(views, |counts| counts.last_activity = Some(stamp.at))?;
        change(cause, views, |repo| (repo.observed, repo.observed_at) = (Some(self.clone()), Some(stamp.at)))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Reconciled {
    pub slug: Slug,
    pub head_sha: String,
    /// How many files had to be read.
    pub parsed: u64,
    pub indexed: u64,
    pub removed: u64,
    pub findings_opened: u64,
    pub findings_closed: u64,
    pub open_findings: FindingCounts,
}

impl Payload for Reconciled {
    const TYPE: EventType = EventType::Reconciled;

    fn project(&self, _: &Cause, _: &Stamp, _: &mut dyn ViewsMut) -> Result<(), ViewError> {
        Ok(())
    }
}
