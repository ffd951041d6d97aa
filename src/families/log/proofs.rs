use std::ops::Range;

use docket_contracts::access::Scope;
use docket_contracts::log::{ConsistencyQuery, InclusionQuery, Proof};
use docket_contracts::{Code, Error};
use docket_log_format::merkle::{consistency_path, inclusion_path};

use crate::operation::*;
use crate::store::Prover;

pub struct ProveInclusion(InclusionQuery);

impl Operation for ProveInclusion {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "log.prove_inclusion",
        Method::Get,
        "/admin/v1/proofs/inclusion",
        Access::Scope(Scope::LogRead),
    )
    .help("Proves that a record is in the log of a checkpoint's size.");

    type Params = InclusionQuery;
    type Body = ();
    /// The leaves under each hash.
    type Outcome = Vec<Range<u64>>;
    type Reply = Typed<Proof>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let InclusionQuery { position, size } = self.0;
        check(("position", position), ("size", size), decision).map(|()| inclusion_path(position - 1, size))
    }

    async fn present(path: Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        let hashes = Prover::default().proof(reading.store(), path).await?;
        Ok(Typed(Proof { hashes: hashes.iter().map(ToString::to_string).collect() }))
    }
}

pub struct ProveConsistency(ConsistencyQuery);

impl Operation for ProveConsistency {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "log.prove_consistency",
        Method::Get,
        "/admin/v1/proofs/consistency",
        Access::Scope(Scope::LogRead),
    )
    .help("Proves that the log of one checkpoint's size is a prefix of that of a later one's.");

    type Params = ConsistencyQuery;
    type Body = ();
    type Outcome = <ProveInclusion as Operation>::Outcome;
    type Reply = Typed<Proof>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let ConsistencyQuery { from, to } = self.0;
        check(("from", from), ("to", to), decision).map(|()| consistency_path(from, to))
    }

    async fn present(path: Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        ProveInclusion::present(path, reading).await
    }
}

fn check(
    (inner_field, inner): (&str, u64),
    (field, size): (&str, u64),
    decision: &Decision,
) -> Result<(), Error> {
    let head = decision.position();
    if size > head {
        return Err(Code::Conflict
            .at(field, format!("it is beyond the head, which is {head}"))
            .with("head", head));
    }
    if !(1..=size).contains(&inner) {
        return Err(Code::Invalid.at(inner_field, format!("must be from 1 to `{field}`")));
    }
    Ok(())
}
