//! The work index and the findings, from events alone.

use docket_contracts::repo::{Counts, EventType, Finding, Severity, WorkEntry, WorkKind, fold_status};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::repositories::{counts, slug_key};
use super::{Cause, Payload};
use crate::Stamp;
use crate::views::{Key, KeyPart, Rows, Space, ViewError, ViewsMut};

/// Tells one entry from every other in its repository, even where ids are doubled.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub id: String,
    pub path: String,
    /// How many records before it in the file have the same id.
    pub occurrence: u64,
}

impl KeyPart for Place {
    fn append_to(&self, key: &mut Key) {
        ((&*id_order(&self.id), &*self.id), (&*self.path, self.occurrence)).append_to(key);
    }
}

/// An id in lower case, with its numbers padded so that 9 sorts before 10.
fn id_order(id: &str) -> String {
    let (id, mut order) = (id.to_lowercase(), String::new());
    for run in id.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let width = if run[0].is_ascii_digit() { 10 } else { 0 };
        order += &format!("{:0>width$}", String::from_utf8_lossy(run));
    }
    order
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Indexed {
    pub repo: Uuid,
    pub occurrence: u64,
    pub entry: WorkEntry,
}

impl Indexed {
    pub fn place(&self) -> Place {
        Place {
            id: self.entry.canonical_id.clone(),
            path: self.entry.source_path.clone(),
            occurrence: self.occurrence,
        }
    }
}

/// A part of the index that can be listed by itself.
#[derive(Clone, Copy)]
pub enum Facet<'a> {
    All,
    Kind(WorkKind),
    /// Has every status that some vocabulary takes for the same as this one.
    Status(&'a str),
    Ready,
}

impl KeyPart for Facet<'_> {
    fn append_to(&self, key: &mut Key) {
        match *self {
            Self::All => "all".append_to(key),
            Self::Kind(kind) => kind.as_str().append_to(key),
            Self::Ready => "ready".append_to(key),
            Self::Status(status) => {
                let status = WorkKind::Task.status(status).unwrap_or(status);
                ("status", &*fold_status(WorkKind::Workplan.status(status).unwrap_or(status))).append_to(key);
            }
        }
    }
}

/// Each under its repository's slug in lower case, and then its [`Place`].
pub fn work(facet: Facet) -> Rows<Indexed> {
    Rows::under(Space::Work, facet)
}

/// Each under its [`Place`].
pub fn work_in(facet: Facet, slug: &str) -> Rows<Indexed> {
    work(facet).within(&*slug.to_ascii_lowercase())
}

/// Those with the id, and any that differ from it only in leading zeros.
pub fn work_like(slug: &str, id: &str) -> Rows<Indexed> {
    work_in(Facet::All, slug).within(&*id_order(id))
}

pub fn work_by_uuid(uuid: Uuid) -> Rows<Indexed> {
    Rows::under(Space::WorkByUuid, uuid)
}

/// Each under its path and id.
pub fn findings(repo: Uuid, open_only: bool) -> Rows<Finding> {
    Rows::under(Space::Findings, (repo, open_only))
}

/// Puts `new` in an entry's place, in every facet and count.
fn replace(
    repo: Uuid,
    place: &Place,
    new: Option<&Indexed>,
    views: &mut dyn ViewsMut,
) -> Result<(), ViewError> {
    let slug = slug_key(repo).require(views)?;
    let old = work_in(Facet::All, &slug).row(place).get(views)?;
    let rows = |Indexed { entry, .. }: &Indexed| {
        let facets = [Facet::All, Facet::Kind(entry.kind), Facet::Status(&entry.status)]
            .into_iter()
            .chain(entry.ready.then_some(Facet::Ready));
        facets
            .map(|facet| work_in(facet, &slug).row(place))
            .chain([work_by_uuid(entry.uuid).row((&*slug, place))])
            .collect::<Vec<_>>()
    };
    old.iter().flat_map(rows).for_each(|row| row.remove(views));
    if let Some(new) = new {
        rows(new).iter().try_for_each(|row| row.put(views, new))?;
    }
    counts(repo).change(views, |counts| {
        old.iter().for_each(|old| count(counts, &old.entry, -1));
        new.iter().for_each(|new| count(counts, &new.entry, 1));
    })
}

fn count(counts: &mut Counts, entry: &WorkEntry, change: i64) {
    let by_status = counts.counts.entry(entry.kind).or_default();
    let totals = [
        (by_status.entry(entry.status.clone()).or_default(), true),
        (&mut counts.ready, entry.ready),
        (&mut counts.stalled, entry.stalled),
    ];
    for (total, _) in totals.into_iter().filter(|(_, applies)| *applies) {
        *total = total.saturating_add_signed(change);
    }
    by_status.retain(|_, count| *count > 0);
    counts.counts.retain(|_, by_status| !by_status.is_empty());
}

#[derive(Serialize, Deserialize)]
pub struct WorkIndexed {
    pub kind: WorkKind,
    #[serde(flatten)]
    pub place: Place,
    pub entry: WorkEntry,
}

impl Payload for WorkIndexed {
    const TYPE: EventType = EventType::WorkIndexed;

    fn project(&self, cause: &Cause, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        let indexed =
            Indexed { repo: cause.repo_uuid, occurrence: self.place.occurrence, entry: self.entry.clone() };
        replace(cause.repo_uuid, &self.place, Some(&indexed), views)
    }
}

#[derive(Serialize, Deserialize)]
pub struct WorkRemoved {
    pub kind: WorkKind,
    #[serde(flatten)]
    pub place: Place,
}

impl Payload for WorkRemoved {
    const TYPE: EventType = EventType::WorkRemoved;

    fn project(&self, cause: &Cause, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        replace(cause.repo_uuid, &self.place, None, views)
    }
}

fn file(repo: Uuid, finding: &Finding, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
    let [all, open] =
        [false, true].map(|open_only| findings(repo, open_only).row((&*finding.path, finding.id)));
    let change = i64::from(finding.open) - i64::from(open.get(views)?.is_some());
    all.put(views, finding)?;
    match finding.open {
        true => open.put(views, finding)?,
        false => open.remove(views),
    }
    counts(repo).change(views, |Counts { open_findings, .. }| {
        let total =
            if finding.severity == Severity::High { &mut open_findings.high } else { &mut open_findings.low };
        *total = total.saturating_add_signed(change);
    })
}

#[derive(Serialize, Deserialize)]
pub struct DriftDetected(pub Finding);

impl Payload for DriftDetected {
    const TYPE: EventType = EventType::DriftDetected;

    fn project(&self, cause: &Cause, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        file(cause.repo_uuid, &self.0, views)
    }
}

#[derive(Serialize, Deserialize)]
pub struct DriftResolved(pub Finding);

impl Payload for DriftResolved {
    const TYPE: EventType = EventType::DriftResolved;

    fn project(&self, cause: &Cause, _: &Stamp, views: &mut dyn ViewsMut) -> Result<(), ViewError> {
        file(cause.repo_uuid, &self.0, views)
    }
}
