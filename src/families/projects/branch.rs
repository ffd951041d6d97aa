use docket_contracts::activity::InConversation;
use docket_contracts::projects::{Branch, Conversation, ConversationText, NewBranch};
use docket_contracts::{Code, Error};
use docket_projections::activity::conversation_events;
use docket_projections::kept::{Label, listed};

use super::rules::{self, Glimpse, OneConversation};
use crate::families::kept::Shelf;
use crate::families::kept::text::scrubbed;
use crate::operation::*;

/// So that a lineage fits in a reply.
const MOST_CHILDREN: usize = 1000;

pub struct BranchConversation {
    branch: Branch,
    text: Vec<u8>,
}

impl Operation for BranchConversation {
    const DESCRIPTOR: Descriptor =
        rules::route("conversations.branch", Method::Post, "/hux/v1/conversations/{id}/branch", Reach::Owner)
            .body(BODY_LIMIT)
            .creates()
            .help("Makes a conversation in the same project that follows on from one of this one's events.");

    type Params = InConversation;
    type Body = NewBranch;
    type Outcome = Glimpse;
    type Reply = OneConversation;

    fn validate(Input { params, body, .. }: Input<Self>) -> Result<Self, Error> {
        // The parent's title is not copied, since forgetting the parent would not reach it.
        let text = rules::check_size(scrubbed(&ConversationText { title: body.title, tags: Vec::new() })?)?;
        Ok(Self { branch: Branch { parent_conversation_id: params.id, at_seq: body.at_seq }, text })
    }

    fn decide(self, decision: &mut Decision) -> Result<Glimpse, Error> {
        let (owner, parent_id) = (decision.caller.identity(), &self.branch.parent_conversation_id);
        let project_id = Conversation::find(decision, parent_id)?.state.facts.project_id;
        let head_seq = conversation_events(owner, parent_id).len(decision.views())?;
        if self.branch.at_seq > head_seq {
            return Err(Code::Unprocessable.at("at_seq", format!("the conversation has {head_seq} events")));
        }
        let children = listed::<Conversation>(owner, Label::From(parent_id)).all(decision.views())?;
        if children.len() >= MOST_CHILDREN {
            let problem = format!("the conversation is at its limit of {MOST_CHILDREN} branches");
            return Err(Code::Unprocessable.because(problem).with("limit", MOST_CHILDREN));
        }
        let facts = Conversation { project_id, branch: Some(self.branch), ..Conversation::default() };
        rules::add(decision.transaction.new_id("conv"), facts, &self.text, decision)
    }

    async fn present(glimpse: Glimpse, reading: Reading) -> Result<Self::Reply, Error> {
        glimpse.reply(&reading).await
    }
}
