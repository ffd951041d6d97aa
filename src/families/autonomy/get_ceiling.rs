use docket_contracts::access::Scope;
use docket_contracts::autonomy::{Ceiling, OfTenant};
use docket_contracts::identity::TenantSlot;
use docket_contracts::{Code, Error};
use docket_projections::autonomy::policies::ceiling;

use crate::operation::*;

pub struct GetCeiling(TenantSlot);

impl Operation for GetCeiling {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "ceilings.get",
        Method::Get,
        "/admin/v1/tenants/{slot}/policy",
        Access::Scope(Scope::LogAdmin),
    )
    .help("Gives a tenant's ceiling.");

    type Params = OfTenant;
    type Body = ();
    type Outcome = u64;
    type Reply = Revised<Rendered<Ceiling>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params.slot))
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        let in_force = ceiling(&self.0).get(decision.views())?;
        Ok(in_force.ok_or_else(|| Code::NotFound.because("this tenant has no ceiling"))?.position)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
