use docket_contracts::Error;
use docket_contracts::activity::InConversation;
use docket_contracts::kept::Changes;
use docket_contracts::projects::{Conversation, ConversationText};

use super::rules::{self, Glimpse, OneConversation};
use crate::families::kept::text::{InParts, scrubbed};
use crate::families::kept::{Merged, Patch, Shelf, records};
use crate::operation::*;

pub struct PatchConversation(Patch<Conversation>);

impl Operation for PatchConversation {
    const DESCRIPTOR: Descriptor =
        rules::route("conversations.patch", Method::Patch, "/hux/v1/conversations/{id}", Reach::Conversation)
            .body(BODY_LIMIT)
            .needs_if_match()
            .help("Changes a conversation. Only a human moves it between projects.");

    type Params = InConversation;
    type Body = InParts<Changes<Conversation, ConversationText>>;
    type Outcome = Glimpse;
    type Reply = OneConversation;

    fn validate(Input { params, json, .. }: Input<Self>) -> Result<Self, Error> {
        Ok(Self(Patch::new(params.id, json)))
    }

    async fn prepare(&mut self, caller: &Caller, reading: &Reading) {
        self.0.open(caller, reading).await;
    }

    fn decide(self, decision: &mut Decision) -> Result<Glimpse, Error> {
        let mut record = Conversation::find(decision, &self.0.id)?;
        let (id, Merged { facts, text, .. }) =
            (record.state.id.clone(), self.0.merged(&record, &["branch"], decision)?);
        if facts.project_id != record.state.facts.project_id {
            rules::check_move(facts.project_id.as_ref(), true, decision)?;
        }
        record.state.facts = facts;
        records::rewrite(decision, record, &rules::check_size(scrubbed(&text)?)?)?;
        Glimpse::of(&id, decision)
    }

    async fn present(glimpse: Glimpse, reading: Reading) -> Result<Self::Reply, Error> {
        glimpse.reply(&reading).await
    }
}
