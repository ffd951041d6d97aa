//! The steps that know an operation's types: validate, decide, commit, present.

use docket_contracts::Error;
use docket_contracts::foundation::Outcome;
use docket_projections::access;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::identify::check_live;
use super::request::{Request, typed_body};
use super::{Pipeline, Success, audit};
use crate::operation::{Decision, Input, Operation, Reading, Reply, Ticket};

pub(super) type Execute = for<'a> fn(&'a Pipeline, Request<'a>) -> BoxFuture<'a, Result<Success, Stop>>;

/// An error, and whether the audit record for it has been seen to.
pub(super) enum Stop {
    Audited(Error),
    Unaudited(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Unaudited(error)
    }
}

pub(super) fn query<'a, Op: Operation>(
    pipeline: &'a Pipeline,
    request: Request<'a>,
) -> BoxFuture<'a, Result<Success, Stop>> {
    Box::pin(execute::<Op>(pipeline, request, |operation, _, decision| operation.decide(decision)))
}

pub(super) fn command<'a, Op>(
    pipeline: &'a Pipeline,
    request: Request<'a>,
) -> BoxFuture<'a, Result<Success, Stop>>
where
    Op: Operation<Outcome: Serialize + DeserializeOwned>,
{
    Box::pin(execute::<Op>(pipeline, request, |operation, ticket, decision| {
        if let Some(first) = decision.recall(ticket)? {
            return operation.repeat(first, decision);
        }
        let outcome = operation.decide(decision)?;
        decision.remember(ticket.filter(|_| Op::is_remembered(&outcome)), &outcome).map(|()| outcome)
    }))
}

type Decide<Op> = fn(Op, Option<&Ticket>, &mut Decision) -> Result<<Op as Operation>::Outcome, Error>;

async fn execute<Op: Operation>(
    pipeline: &Pipeline,
    request: Request<'_>,
    decide: Decide<Op>,
) -> Result<Success, Stop> {
    let Request { target, caller, text, json, marks } = request;
    let (params, body) = (target.params()?, typed_body(text)?);
    let operation = Op::validate(Input { caller, params, body, json, last_event_id: marks.last_event_id })?;
    let reading = Reading { services: pipeline.services.clone(), key_hash: caller.key_hash };
    operation.wait(caller, &reading).await;

    let (decided, commit) = pipeline.store().decide(|transaction| {
        // The key may have been revoked while the body was on its way.
        check_live(&access::key_by_hash(&caller.key_hash).require(transaction.views())?, transaction.now())?;
        let (before, position) = (transaction.savepoint(), transaction.head().position);
        let mut decision = Decision::new(transaction, caller, Op::DESCRIPTOR.action, marks.if_match);
        let decided = decide(operation, marks.ticket.as_ref(), &mut decision);
        let (action, mut claims, creates) = decision.finish();
        if decided.is_err() {
            transaction.roll_back(before);
            claims.clear();
        }
        let created = Op::DESCRIPTOR.creates && creates && transaction.head().position > position;
        // In the same turn, so that even a refusal waits for all that it saw.
        let outcome = decided.as_ref().map_or_else(|error| error.code.into(), |_| Outcome::Allow);
        audit::append(transaction, caller, (action, &target.resource), outcome, claims)?;
        Ok::<_, Error>(decided.map(|outcome| (outcome, created)))
    })?;
    commit.durable().await.map_err(|error| Stop::Audited(error.into()))?;
    let (outcome, created) = decided.map_err(Stop::Audited)?;

    let reply = Op::present(outcome, reading).await?;
    Ok(Success {
        created,
        revision: reply.revision(),
        media: Op::Reply::MEDIA,
        payload: reply.into_payload(),
        pass: None,
    })
}
