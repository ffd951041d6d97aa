use docket_contracts::kept::ById;
use docket_contracts::{Error, Id};
use docket_projections::kept::Stored;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{One, Shelf};
use crate::operation::*;

/// A command on one record that leaves its text alone, or erases it.
pub trait Amendment: Send + Sync + 'static {
    type Of: Shelf;
    type Body: DeserializeOwned + JsonSchema + Send + Sync;
    const DESCRIPTOR: Descriptor;

    /// Gives the position of the revision to answer with.
    fn amend(record: Stored<Self::Of>, body: Self::Body, decision: &mut Decision) -> Result<u64, Error>;
}

pub struct Amend<A: Amendment>(Id, A::Body);

impl<A: Amendment> Operation for Amend<A> {
    const DESCRIPTOR: Descriptor = A::DESCRIPTOR;

    type Params = ById;
    type Body = A::Body;
    type Outcome = u64;
    type Reply = One<A::Of>;

    fn validate(Input { params, body, .. }: Input<Self>) -> Result<Self, Error> {
        Ok(Self(params.id, body))
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        A::amend(A::Of::find_to_change(decision, &self.0)?, self.1, decision)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
