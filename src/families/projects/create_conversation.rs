use docket_contracts::projects::{Conversation, ConversationText, NewConversation};
use docket_contracts::{Code, Error, Id};
use docket_projections::conversations::seen;
use docket_projections::kept::stored;

use super::rules::{self, Glimpse, OneConversation};
use crate::families::kept::text::scrubbed;
use crate::operation::*;

pub struct CreateConversation {
    id: Option<Id>,
    facts: Conversation,
    text: Vec<u8>,
}

impl Operation for CreateConversation {
    const DESCRIPTOR: Descriptor =
        rules::route("conversations.create", Method::Post, "/hux/v1/conversations", Reach::Owner)
            .body(BODY_LIMIT)
            .creates()
            .help("Gives a conversation a title and a project. It may have events already.");

    type Params = NoParams;
    type Body = NewConversation;
    type Outcome = Glimpse;
    type Reply = OneConversation;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        let NewConversation { id, title, project_id, tags, archived } = input.body;
        let facts =
            Conversation { project_id, archived: archived.unwrap_or_default(), ..Conversation::default() };
        let text = ConversationText { title: Some(title), tags: tags.unwrap_or_default() };
        Ok(Self { id, facts, text: rules::check_size(scrubbed(&text)?)? })
    }

    fn decide(self, decision: &mut Decision) -> Result<Glimpse, Error> {
        let (owner, id) =
            (decision.caller.identity(), self.id.unwrap_or_else(|| decision.transaction.new_id("conv")));
        if stored::<Conversation>(owner, &id).get(decision.views())?.is_some() {
            return Err(Code::Conflict.at("id", "a conversation has it already"));
        }
        if let Some(project) = &self.facts.project_id {
            rules::check_move(Some(project), seen(owner, &id).get(decision.views())?.is_some(), decision)?;
        }
        rules::add(id, self.facts, &self.text, decision)
    }

    async fn present(glimpse: Glimpse, reading: Reading) -> Result<Self::Reply, Error> {
        glimpse.reply(&reading).await
    }
}
