//! Projects, which are plain documents, and conversations, which may be known by their events alone.

use docket_contracts::cards::Card;
use docket_contracts::kept::{Kept, Shown};
use docket_contracts::projects::*;
use docket_contracts::{Code, Error, Id, Time};
use docket_projections::conversations::{Seen, seen};
use docket_projections::kept::{Stored, stored};
use serde::{Deserialize, Serialize};

use crate::families::kept::{Document, Shelf, records};
use crate::operation::{Access, Decision, Descriptor, Method, Reach, Reading, Revised, Typed};

pub const fn route(action: &'static str, method: Method, path: &'static str, reach: Reach) -> Descriptor {
    Descriptor::new(action, method, path, Access::TrustedHop(reach)).card(Card::Projects)
}

impl Shelf for Project {
    type Text = ProjectText;
    const NAME: &str = "project";
    const GET: Descriptor =
        route("projects.get", Method::Get, "/hux/v1/projects/{id}", Reach::Owner).help("Gives a project.");
    const LIST: Descriptor = route("projects.list", Method::Get, "/hux/v1/projects", Reach::Owner)
        .help("Lists projects, oldest first.");
}

impl Document for Project {
    const ID_PREFIX: &str = "prj";
    const CREATE: Descriptor =
        route("projects.create", Method::Post, "/hux/v1/projects", Reach::Owner).help("Makes a project.");
    const PATCH: Descriptor = route("projects.patch", Method::Patch, "/hux/v1/projects/{id}", Reach::Owner)
        .help("Changes a project.");
}

impl Shelf for Conversation {
    type Text = ConversationText;
    const NAME: &str = "conversation";
    const GET: Descriptor =
        route("conversations.get", Method::Get, "/hux/v1/conversations/{id}", Reach::Conversation)
            .help("Gives a conversation. One that is known only by its events is at revision 0.");
    const LIST: Descriptor = route("conversations.list", Method::Get, "/hux/v1/conversations", Reach::Owner)
        .help("Lists conversations, the latest activity first.");

    fn find(decision: &mut Decision, id: &str) -> Result<Stored<Self>, Error> {
        let owner = decision.caller.identity();
        decision.caller.admit(id)?;
        if let Some(found) = stored(owner, id).get(decision.views())? {
            return Ok(found);
        }
        let at = seen(owner, id).get(decision.views())?.ok_or_else(Self::not_found)?.first_at;
        let id = id.parse().expect("what was seen is an id");
        let state = Kept {
            facts: Self::default(),
            id,
            revision: 0,
            identity: owner.clone(),
            created_at: at,
            updated_at: at,
        };
        Ok(Stored { state, position: 0, text: None, fingerprint: None })
    }
}

/// A conversation as a decision saw it, which is all of a reply but its text.
#[derive(Serialize, Deserialize)]
pub struct Glimpse {
    pub state: Kept<Conversation>,
    text_at: Option<u64>,
    last_activity_at: Time,
    /// For one that never had a title, whose erasure would show it.
    #[serde(skip)]
    is_forgotten: bool,
}

pub type OneConversation = Revised<Typed<ShownConversation>>;

impl Glimpse {
    pub fn of(id: &str, decision: &mut Decision) -> Result<Self, Error> {
        let Stored { state, text, .. } = Conversation::find(decision, id)?;
        let Seen { latest, content_key, .. } = seen(&state.identity, id).require(decision.views())?;
        let is_forgotten = content_key.is_some() && records::alive(content_key, decision.views())?.is_none();
        Ok(Self {
            state,
            text_at: text.map(|(position, _)| position),
            last_activity_at: latest.at,
            is_forgotten,
        })
    }

    pub async fn shown(self, reading: &Reading) -> Result<ShownConversation, Error> {
        let text = match self.text_at {
            Some(position) => reading.text(position).await?,
            None if self.is_forgotten => None,
            None => Some(ConversationText { title: None, tags: Vec::new() }),
        };
        let record = Shown { state: self.state, erased: text.is_none().then_some(true), text };
        Ok(ShownConversation { record, last_activity_at: self.last_activity_at })
    }

    pub async fn reply(self, reading: &Reading) -> Result<OneConversation, Error> {
        Ok(Revised(self.state.revision, Typed(self.shown(reading).await?)))
    }

    pub async fn all_shown(all: Vec<Self>, reading: &Reading) -> Result<Vec<ShownConversation>, Error> {
        let mut shown = Vec::with_capacity(all.len());
        for glimpse in all {
            shown.push(glimpse.shown(reading).await?);
        }
        Ok(shown)
    }
}

/// A project's policy comes and goes with it, so only a human moves a conversation that is under way.
pub fn check_move(to: Option<&Id>, is_under_way: bool, decision: &Decision) -> Result<(), Error> {
    if is_under_way && !decision.caller.identity().is_human() {
        return Err(Code::Forbidden.at("project_id", "only a human may move a conversation between projects"));
    }
    to.map_or(Ok(()), |id| records::check_reference::<Project>("project_id", id, decision))
}

/// Bounds a page of them, and a lineage.
pub fn check_size(text: Vec<u8>) -> Result<Vec<u8>, Error> {
    const MOST_BYTES: usize = 8 << 10;
    if text.len() > MOST_BYTES {
        let problem = format!("with the tags it is over the limit of {MOST_BYTES} bytes");
        return Err(Code::Unprocessable.at("title", problem).with("limit", MOST_BYTES));
    }
    Ok(text)
}

pub fn add(id: Id, facts: Conversation, text: &[u8], decision: &mut Decision) -> Result<Glimpse, Error> {
    let record = records::first(decision.transaction, &decision.caller.author, id, facts);
    let key = records::content_key(decision, &record.state, None)?;
    decision.append(&record, records::with_text(key, text))?;
    Glimpse::of(&record.state.id, decision)
}
