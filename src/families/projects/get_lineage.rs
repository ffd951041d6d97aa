use docket_contracts::activity::InConversation;
use docket_contracts::projects::{Conversation, Lineage};
use docket_contracts::{Error, Id};
use docket_projections::kept::{Label, listed};

use super::rules::{self, Glimpse};
use crate::operation::*;

/// The lineage of the last one goes on from there.
const MOST_ANCESTORS: usize = 1000;

pub struct GetLineage(Id);

impl Operation for GetLineage {
    const DESCRIPTOR: Descriptor = rules::route(
        "conversations.lineage",
        Method::Get,
        "/hux/v1/conversations/{id}/lineage",
        Reach::Owner,
    )
    .help("Gives the conversations that this one branched from, and its own branches.");

    type Params = InConversation;
    type Body = ();
    /// Its id, its ancestors and its children.
    type Outcome = (Id, Vec<Glimpse>, Vec<Glimpse>);
    type Reply = Typed<Lineage>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params.id))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let (mut ancestors, mut branch) = (Vec::new(), Glimpse::of(&self.0, decision)?.state.facts.branch);
        while let Some(from) = branch.filter(|_| ancestors.len() < MOST_ANCESTORS) {
            let parent = Glimpse::of(&from.parent_conversation_id, decision)?;
            branch = parent.state.facts.branch.clone();
            ancestors.push(parent);
        }
        let children =
            listed::<Conversation>(decision.caller.identity(), Label::From(&self.0)).all(decision.views())?;
        let children = children.iter().map(|id| Glimpse::of(id, decision)).collect::<Result<_, _>>()?;
        Ok((self.0, ancestors, children))
    }

    async fn present(
        (conversation_id, ancestors, children): Self::Outcome,
        reading: Reading,
    ) -> Result<Self::Reply, Error> {
        Ok(Typed(Lineage {
            schema: Default::default(),
            conversation_id,
            ancestors: Glimpse::all_shown(ancestors, &reading).await?,
            children: Glimpse::all_shown(children, &reading).await?,
        }))
    }
}
