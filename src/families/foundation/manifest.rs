use docket_contracts::cards::Card;
use docket_contracts::foundation::Manifest;
use docket_contracts::{Error, VERSION};

use crate::operation::*;

pub struct GetManifest;

impl Operation for GetManifest {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("manifest.get", Method::Get, "/hux/v1/manifest", Access::AnyHop(Reach::Nothing))
            .card(Card::Foundation)
            .help("Gives the versions of the contract and of the stored data.");

    type Params = NoParams;
    type Body = ();
    type Outcome = ();
    type Reply = Typed<Manifest>;

    fn validate(_: Input<Self>) -> Result<Self, Error> {
        Ok(Self)
    }

    fn decide(self, _: &mut Decision) -> Result<(), Error> {
        Ok(())
    }

    async fn present((): (), reading: Reading) -> Result<Self::Reply, Error> {
        let stored = reading.store().manifest();
        Ok(Typed(Manifest {
            schema: Default::default(),
            contract_version: VERSION.into(),
            data_layout_version: stored.data_layout_version,
            min_reader_contract_version: stored.min_reader_contract_version.clone(),
        }))
    }
}
