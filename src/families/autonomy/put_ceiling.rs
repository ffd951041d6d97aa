use docket_contracts::access::Scope;
use docket_contracts::autonomy::{Ceiling, OfTenant, Ruling, Terms};
use docket_contracts::identity::TenantSlot;
use docket_contracts::{Code, Error};
use docket_projections::Snapshot;
use docket_projections::autonomy::policies::ceiling;

use super::rules::terms;
use crate::operation::*;
use crate::store::Extras;

pub struct PutCeiling {
    tenant_slot: TenantSlot,
    terms: Terms,
}

impl Operation for PutCeiling {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "ceilings.put",
        Method::Put,
        "/admin/v1/tenants/{slot}/policy",
        Access::Scope(Scope::LogAdmin),
    )
    .body(BODY_LIMIT)
    .creates()
    .if_match(terms::IF_MATCH)
    .help("Sets a ceiling over every owner in a tenant. Its daily budgets are pooled.");

    type Params = OfTenant;
    type Body = Terms;
    /// The position of the new revision.
    type Outcome = u64;
    type Reply = Revised<Rendered<Ceiling>>;

    fn validate(Input { params, body, json, .. }: Input<Self>) -> Result<Self, Error> {
        if let Some(index) = body.grants.iter().position(|grant| grant.decision == Ruling::Allow) {
            return Err(Code::Unprocessable
                .at(&format!("grants[{index}].decision"), "a ceiling cannot allow, only ask or deny"));
        }
        Ok(Self { terms: terms::checked(body, &json, (&params.slot, None))?, tenant_slot: params.slot })
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        let Self { tenant_slot, terms } = self;
        let in_force = ceiling(&tenant_slot).get(decision.views())?;
        let revision = decision.replace_revision(in_force.map(|ceiling| ceiling.revision))? + 1;
        let state = Ceiling {
            schema: Default::default(),
            tenant_slot,
            revision,
            updated_at: decision.transaction.at(),
            terms,
        };
        decision.append(&Snapshot { state, content_at: None }, Extras::default())
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
