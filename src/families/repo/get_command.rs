use docket_contracts::repo::{CommandRead, CommandReport, OfCommand};
use docket_contracts::{Code, Error};
use docket_projections::repo::command;

use super::rules;
use crate::operation::*;

pub struct GetCommand(OfCommand);

impl Operation for GetCommand {
    const DESCRIPTOR: Descriptor =
        rules::read("GetCommand", "/repo/v0/commands/{id}").help("Gives how a command stands.");

    type Params = OfCommand;
    type Body = ();
    type Outcome = CommandReport;
    type Reply = Typed<CommandRead>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let found = command(&self.0.id).get(decision.views())?;
        Ok(found.ok_or_else(|| Code::NotFound.because("no command has this id"))?.report)
    }

    async fn present(report: CommandReport, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(CommandRead { data: report.clone(), report }))
    }
}
