use std::sync::Arc;

use docket_contracts::Error;
use docket_contracts::access::{Key, OwnKey};

use crate::operation::*;

pub struct GetOwnKey;

impl Operation for GetOwnKey {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("keys.get_own", Method::Get, "/admin/v1/key", Access::AnyKey)
            .help("Gives the caller's own key, and the operations that it may call.");

    type Params = NoParams;
    type Body = ();
    type Outcome = Arc<Key>;
    type Reply = Typed<OwnKey>;

    fn validate(_: Input<Self>) -> Result<Self, Error> {
        Ok(Self)
    }

    fn decide(self, decision: &mut Decision) -> Result<Arc<Key>, Error> {
        Ok(decision.caller.key.clone())
    }

    async fn present(key: Arc<Key>, Reading { services, .. }: Reading) -> Result<Self::Reply, Error> {
        let open = services
            .descriptors
            .iter()
            .filter(|it| it.admit(&services.cards, &key, key.may_be_human()).is_ok());
        Ok(Typed(OwnKey {
            actions: open.map(|it| it.action.into()).collect(),
            key: Arc::unwrap_or_clone(key),
        }))
    }
}
