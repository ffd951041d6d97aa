//! The steps that know an operation's types: validate, decide, commit, present.

use docket_contracts::foundation::Outcome;
use docket_contracts::{Code, Error};
use docket_projections::access;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::identify::check_live;
use super::request::{Marks, Request};
use super::{Pipeline, Share, Status, Success, audit};
use crate::operation::{Conduct, Decision, Input, Media, Operation, Reading, Reply, Ticket, Typed};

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
    let Request { target, share, caller, bytes, json, marks } = request;
    let Marks { ticket, idempotency_key, respond_async, if_match, last_event_id } = marks;
    let mut operation = pipeline
        .turns
        .aside_if_large(bytes, || {
            let (params, body) = (target.params()?, json.typed()?);
            Op::validate(Input { caller, params, body, json, last_event_id, idempotency_key, respond_async })
        })
        .await?;
    if operation.can_wait() && pipeline.services.reserve.is_reached() {
        return Err(pipeline.services.reserve.refusal().into());
    }
    let reading = Reading { services: pipeline.services.clone(), key_hash: caller.key_hash };
    operation.prepare(caller, &reading).await;

    let (decided, commit) = pipeline.store().decide(|transaction| {
        // The key may have been revoked while the body was on its way.
        check_live(&access::key_by_hash(&caller.key_hash).require(transaction.views())?, transaction.now())?;
        let (before, position) = (transaction.savepoint(), transaction.head().position);
        let mut decision = Decision::new(transaction, caller, Op::DESCRIPTOR.action, if_match);
        let decided = decide(operation, ticket.as_ref(), &mut decision);
        let Conduct { action, mut claims, creates, is_kept_if_refused, last_seqs } = decision.finish();
        if decided.is_err() && !is_kept_if_refused {
            transaction.roll_back(before);
            claims.clear();
        }
        let created = Op::DESCRIPTOR.creates && creates && transaction.head().position > position;
        // In the same turn, so that even a refusal waits for all that it saw.
        let outcome = decided.as_ref().map_or_else(|error| error.code.into(), |_| Outcome::Allow);
        if share != Share::AllButTheAudit {
            audit::append(transaction, caller, (action, &target.resource), outcome, (claims, last_seqs))?;
        }
        Ok::<_, Error>(decided.map(|outcome| (outcome, created)))
    })?;
    commit.durable().await.map_err(|error| Stop::Audited(error.into()))?;
    let (outcome, created) = decided.map_err(Stop::Audited)?;
    if share == Share::TheAudit {
        let payload =
            Typed(serde_json::json!({"position": pipeline.store().durable_position()})).into_payload();
        return Ok(Success { status: Status::Done, revision: None, media: Media::Json, payload, pass: None });
    }

    // A fault is audited once more. Anything else that ends a request here was part of its work.
    let reply = Op::present(outcome, reading).await;
    let reply = reply.map_err(|error| {
        if error.code == Code::Internal { Stop::Unaudited(error) } else { Stop::Audited(error) }
    })?;
    Ok(Success {
        status: if created {
            Status::Created
        } else if reply.is_done() {
            Status::Done
        } else {
            Status::Accepted
        },
        revision: reply.revision(),
        media: Op::Reply::MEDIA,
        payload: reply.into_payload(),
        pass: None,
    })
}
