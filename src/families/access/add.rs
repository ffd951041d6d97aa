use docket_contracts::Error;
use docket_contracts::access::{IssuedKey, NewKey, Scope};

use super::rules::{self, Issued};
use crate::operation::*;

pub struct AddKey(NewKey);

impl Operation for AddKey {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("keys.add", Method::Post, "/admin/v1/keys", Access::Scope(Scope::LogAdmin))
            .body(BODY_LIMIT)
            .creates()
            .help("Makes a key. Its secret is in this reply and nowhere else.");

    type Params = NoParams;
    type Body = NewKey;
    type Outcome = Issued;
    type Reply = Typed<IssuedKey>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.body))
    }

    fn decide(self, decision: &mut Decision) -> Result<Issued, Error> {
        rules::issue(decision.transaction, &decision.caller.author, self.0)
    }

    async fn present(Issued { record, secret }: Issued, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(IssuedKey { record, key: secret }))
    }
}
