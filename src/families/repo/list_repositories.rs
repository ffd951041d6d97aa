use docket_contracts::Error;
use docket_contracts::repo::{Counts, Listing, RepoQuery, Repository};
use docket_projections::repo::{Repo, repos};
use futures_util::future::join_all;
use serde_json::Value;

use super::rules;
use crate::operation::*;

pub struct ListRepositories(RepoQuery);

impl Operation for ListRepositories {
    const DESCRIPTOR: Descriptor =
        rules::read("ListRepositories", "/repo/v0/repos").help("Lists repositories by slug.");

    type Params = RepoQuery;
    type Body = ();
    type Outcome = Listing<(Repo, Counts)>;
    type Reply = Typed<Listing<Repository>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let (views, RepoQuery { domain, category, lifecycle, tag, limit, cursor }) =
            (decision.views(), self.0);
        let wanted = [("domain", domain), ("category", category), ("capability_tags", tag)];
        let passes = |repo: &Repo| {
            let is = |field: &str, value: &str| {
                repo.classification().and_then(|it| it.get(field)).is_some_and(|held| holds(held, value))
            };
            lifecycle.is_none_or(|lifecycle| repo.lifecycle == lifecycle)
                && wanted.iter().all(|(field, value)| value.as_ref().is_none_or(|value| is(field, value)))
        };
        let rows = |after: Option<&String>, count| repos().page(views, after.map(String::as_str), count);
        let Listing { items, next } =
            rules::page((cursor, limit), rows, |repo| Ok(repo.registered.slug.to_ascii_lowercase()), passes)?;
        Ok(Listing {
            items: items.into_iter().map(|repo| rules::with_counts(repo, views)).collect::<Result<_, _>>()?,
            next,
        })
    }

    async fn present(Listing { items, next }: Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        let items = join_all(items.into_iter().map(|found| rules::repository(found, &reading))).await;
        Ok(Typed(Listing { items, next }))
    }
}

fn holds(held: &Value, wanted: &str) -> bool {
    match held {
        Value::Array(items) => items.iter().any(|item| holds(item, wanted)),
        other => other.as_str().is_some_and(|text| text.eq_ignore_ascii_case(wanted)),
    }
}
