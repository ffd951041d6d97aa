use docket_contracts::repo::{CommandQuery, CommandReport, Listing};
use docket_contracts::{Error, Id};
use docket_projections::repo::{command, commands};

use super::rules;
use crate::operation::*;

pub struct ListCommands(CommandQuery);

impl Operation for ListCommands {
    const DESCRIPTOR: Descriptor =
        rules::read("ListCommands", "/repo/v0/commands").help("Lists commands, oldest first.");

    type Params = CommandQuery;
    type Body = ();
    type Outcome = Listing<CommandReport>;
    type Reply = Typed<Listing<CommandReport>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let (views, CommandQuery { repo, state, limit, cursor }) = (decision.views(), self.0);
        let repo = repo.map(|name| rules::find(&name, views)).transpose()?;
        let ids = commands(repo.map(|repo| repo.registered.uuid), state);
        let rows = |after: Option<&Id>, count| ids.page(views, after.map(|id| &**id), count);
        let Listing { items, next } = rules::page((cursor, limit), rows, |id| Ok(id.clone()), |_| true)?;
        Ok(Listing {
            items: items
                .iter()
                .map(|id| command(id).require(views).map(|it| it.report))
                .collect::<Result<_, _>>()?,
            next,
        })
    }

    async fn present(page: Self::Outcome, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(page))
    }
}
