use docket_contracts::Error;
use docket_contracts::autonomy::{Run, RunsQuery};
use docket_contracts::cards::Card;
use docket_contracts::page::{Page, PageQuery};
use docket_projections::autonomy::runs::{listed, run};

use crate::operation::*;

pub struct ListRuns(RunsQuery);

impl Operation for ListRuns {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("runs.list", Method::Get, "/hux/v1/runs", Access::TrustedHop(Reach::Owner))
            .card(Card::Autonomy)
            .help("Lists the owner's runs, in the order that they were first seen.");

    type Params = RunsQuery;
    type Body = ();
    type Outcome = Page<Run>;
    type Reply = Typed<Page<Run>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Page<Run>, Error> {
        let (owner, views, RunsQuery { status, order, limit, cursor }) =
            (decision.caller.identity(), decision.views(), self.0);
        let after =
            cursor.map(|id| run(owner, &id).get(views)?.ok_or_else(PageQuery::not_a_cursor)).transpose()?;
        let ids =
            listed(owner, status).page_in(order, views, after.map(|run| run.position), limit.get() + 1)?;
        let runs =
            ids.iter().map(|id| run(owner, id).require(views).map(Run::from)).collect::<Result<_, _>>()?;
        Ok(Page::cut(runs, limit, decision.position(), |run| run.id.to_string()))
    }

    async fn present(page: Page<Run>, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(page))
    }
}
