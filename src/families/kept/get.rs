use std::marker::PhantomData;

use docket_contracts::kept::ById;
use docket_contracts::{Error, Id};

use super::{One, Shelf};
use crate::operation::*;

pub struct Get<K>(Id, PhantomData<K>);

impl<K: Shelf> Operation for Get<K> {
    const DESCRIPTOR: Descriptor = K::GET;

    type Params = ById;
    type Body = ();
    /// The position of its newest revision.
    type Outcome = u64;
    type Reply = One<K>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params.id, PhantomData))
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        Ok(K::find(decision, &self.0)?.position)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
