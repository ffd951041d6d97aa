use docket_contracts::Error;
use docket_contracts::activity::StreamQuery;
use docket_contracts::autonomy::Approval;
use docket_contracts::cards::Card;
use docket_contracts::log::Family;
use docket_projections::autonomy::approvals::{owner_changes, tenant_changes};

use crate::operation::*;

pub struct StreamApprovals(Resume);

impl Operation for StreamApprovals {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "approvals.stream",
        Method::Get,
        "/hux/v1/approvals/stream",
        Access::TrustedHop(Reach::Owner),
    )
    .card(Card::Autonomy)
    .watchable()
    .help(
        "Streams each change to an approval, as the approval then stood. A frame's id is the log position.",
    );

    type Params = StreamQuery;
    type Body = ();
    type Outcome = Cursor;
    type Reply = Events<Approval>;

    fn validate(Input { params, last_event_id, .. }: Input<Self>) -> Result<Self, Error> {
        Ok(Self(Resume { after: last_event_id.unwrap_or(params.after), epoch: params.epoch }))
    }

    fn decide(self, decision: &mut Decision) -> Result<Cursor, Error> {
        let caller = decision.caller;
        let list =
            caller.watched_tenant.as_deref().map_or_else(|| owner_changes(caller.identity()), tenant_changes);
        Cursor::open(Source::of(Family::Autonomy, list, Numbering::Position), self.0, decision)
    }

    async fn present(cursor: Cursor, reading: Reading) -> Result<Self::Reply, Error> {
        Ok(Feed::open(cursor, Render::Snapshot, reading).await?.into())
    }
}
