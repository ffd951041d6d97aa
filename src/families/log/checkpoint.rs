use docket_contracts::Error;
use docket_contracts::access::Scope;

use crate::operation::*;

pub struct GetCheckpoint;

impl Operation for GetCheckpoint {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("log.checkpoint", Method::Get, "/admin/v1/checkpoint", Access::Scope(Scope::LogRead))
            .help("Gives the size and Merkle root of the log, as a signed note.");

    type Params = NoParams;
    type Body = ();
    type Outcome = ();
    type Reply = Note;

    fn validate(_: Input<Self>) -> Result<Self, Error> {
        Ok(Self)
    }

    fn decide(self, _: &mut Decision) -> Result<(), Error> {
        Ok(())
    }

    async fn present((): (), reading: Reading) -> Result<Note, Error> {
        Ok(Note(reading.store().checkpoint()))
    }
}
