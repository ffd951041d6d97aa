use docket_contracts::Error;
use docket_contracts::autonomy::{Approval, ApprovalsQuery};
use docket_contracts::cards::Card;
use docket_contracts::log::Family;
use docket_contracts::page::{Page, PageQuery};
use docket_projections::autonomy::approvals::{approval, listed};

use super::rules::approvals;
use crate::operation::*;

pub struct ListApprovals(ApprovalsQuery);

impl Operation for ListApprovals {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("approvals.list", Method::Get, "/hux/v1/approvals", Access::TrustedHop(Reach::Owner))
            .card(Card::Autonomy)
            .help("Lists the owner's approvals, oldest first.");

    type Params = ApprovalsQuery;
    type Body = ();
    /// The id and position of each.
    type Outcome = Page<(String, u64)>;
    type Reply = Rendered<Page<Approval>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let (owner, ApprovalsQuery { status, order, limit, cursor }) = (decision.caller.identity(), self.0);
        if let Some(cursor) = &cursor {
            approval(owner, cursor).get(decision.views())?.ok_or_else(PageQuery::not_a_cursor)?;
        }
        approvals::expire_due(decision.transaction)?;
        let ids =
            listed(owner, status).page_in(order, decision.views(), cursor.as_deref(), limit.get() + 1)?;
        let Page { items: ids, next, .. } = Page::cut(ids, limit, 0, |id| id.to_string());

        let mut items = Vec::new();
        for id in ids {
            // Behind a long backlog of expiries, one may turn out to be due only now.
            let found = approvals::find(decision, &id)?;
            items.extend(
                status
                    .is_none_or(|status| found.state.status == status)
                    .then(|| (id.to_string(), found.position)),
            );
        }
        Ok(Page { items, next, position: decision.position() })
    }

    async fn present(page: Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshots(Family::Autonomy, page).await
    }
}
