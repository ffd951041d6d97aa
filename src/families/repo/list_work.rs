use docket_contracts::Error;
use docket_contracts::repo::{Listing, WorkQuery, WorkRecord, fold_status};
use docket_projections::repo::{self, Facet, Indexed, Place};

use super::rules;
use crate::operation::*;

pub struct ListWork(WorkQuery);

impl Operation for ListWork {
    const DESCRIPTOR: Descriptor = rules::read("ListWorkRecords", "/repo/v0/repos/{repo}/work")
        .help("Lists a repository's workplans and tasks by id.");

    type Params = WorkQuery;
    type Body = ();
    type Outcome = (rules::Work, Option<String>);
    type Reply = Typed<Listing<WorkRecord>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        list(self.0, decision.views())
    }

    async fn present((work, next): Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(Listing { items: work.records(&reading).await, next }))
    }
}

pub struct ListAllWork(WorkQuery);

impl Operation for ListAllWork {
    const DESCRIPTOR: Descriptor = rules::read("ListAllWorkRecords", "/repo/v0/work")
        .help("Lists the workplans and tasks of all repositories, by slug and then by id.");

    type Params = WorkQuery;
    type Body = ();
    type Outcome = (rules::Work, Option<String>);
    type Reply = Typed<Listing<WorkRecord>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        list(self.0, decision.views())
    }

    async fn present(page: Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        ListWork::present(page, reading).await
    }
}

fn list(query: WorkQuery, views: &dyn Views) -> Result<(rules::Work, Option<String>), Error> {
    let WorkQuery { repo, kind, status, ready, limit, cursor } = query;
    let facet = match (ready, &status, kind) {
        (Some(true), ..) => Facet::Ready,
        (_, Some(status), _) => Facet::Status(status),
        (.., Some(kind)) => Facet::Kind(kind),
        _ => Facet::All,
    };
    let only = repo.map(|name| rules::find(&name, views)).transpose()?;
    let rows = |after: Option<&(String, Place)>, count| match &only {
        Some(only) => {
            repo::work_in(facet, &only.registered.slug).page(views, after.map(|(_, place)| place), count)
        }
        None => repo::work(facet).page(views, after.map(|(slug, place)| (&**slug, place)), count),
    };
    let passes = |Indexed { entry, .. }: &Indexed| {
        let has_status = |asked: &String| {
            fold_status(asked) == fold_status(&entry.status)
                || entry.kind.status(asked) == Some(&entry.status)
        };
        kind.is_none_or(|kind| entry.kind == kind)
            && ready.is_none_or(|ready| entry.ready == ready)
            && status.as_ref().is_none_or(has_status)
    };
    let key = |row: &Indexed| Ok((repo::slug_key(row.repo).require(views)?, row.place()));
    let Listing { items, next } = rules::page((cursor, limit), rows, key, passes)?;
    Ok((rules::Work::of(items, views)?, next))
}
