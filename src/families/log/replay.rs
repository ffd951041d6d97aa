use docket_contracts::Error;
use docket_contracts::access::Scope;
use docket_contracts::log::{Replay, ReplayQuery};

use crate::operation::*;

pub struct ReplayLog {
    check: bool,
}

impl Operation for ReplayLog {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("log.replay", Method::Post, "/admin/v1/replay", Access::Scope(Scope::LogAdmin))
            .help("Rebuilds the views beside the live ones and swaps them in, while requests go on.");

    type Params = ReplayQuery;
    type Body = ();
    /// Whether only to check.
    type Outcome = bool;
    type Reply = Typed<Replay>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self { check: input.params.check })
    }

    fn decide(self, _: &mut Decision) -> Result<bool, Error> {
        Ok(self.check)
    }

    async fn present(check: bool, reading: Reading) -> Result<Self::Reply, Error> {
        let replay = tokio::task::spawn_blocking(move || reading.store().replay(check));
        Ok(Typed(replay.await.expect("the replay does not panic")?))
    }
}
