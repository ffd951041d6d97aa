//! How a posted event becomes a record, and a record an event.

use docket_contracts::activity::{Evidence, NewEvent, PostedKind};
use docket_contracts::identity::Token;
use docket_contracts::{Code, Error, Id};
use docket_log_format::record::write_string;
use docket_projections::activity::{self, Appended};
use docket_projections::conversations;

use crate::operation::json::Json;
use crate::operation::render::{splice, splice_content};
use crate::operation::{Caller, Decision, Render, scrub};
use crate::store::log::Entry;
use crate::store::{Extras, Store, StoreError};

pub const IF_MATCH: &str = "The last `seq` that the caller saw; 0 for none.";

/// An event that is checked and scrubbed, and has yet to get its place.
pub struct Draft {
    kind: PostedKind,
    turn: Option<u64>,
    run_id: Option<Id>,
    correlation_id: Option<Token>,
    /// A JSON object of all that a person or a model wrote.
    content: Vec<u8>,
}

impl Draft {
    /// `json` is the event as it was sent.
    pub fn new(caller: &Caller, event: NewEvent, mut json: Json) -> Result<Self, Error> {
        if event.summary.is_empty() {
            return Err(Code::Unprocessable.at("summary", "must not be empty"));
        }
        let mut kept = match json.take("detail") {
            Json::Null => Vec::new(),
            Json::Object(members) => members,
            _ => return Err(Code::Unprocessable.at("detail", "must be an object")),
        };
        let unknown = kept.extract_if(.., |(key, _)| !event.kind.detail_keys().contains(&&**key));
        let dropped = unknown.map(|(key, _)| Json::String(key)).collect();
        let mut written = [
            Json::String(event.summary.as_str().into()),
            Json::Object(kept),
            evidence_json(event.evidence.as_deref())?,
            Json::Array(dropped),
        ];
        let scrubbed: u64 = written.iter_mut().map(scrub::value).sum();

        let mut content = Vec::with_capacity(640);
        let names = [r#"{"summary":"#, r#","detail":"#, r#","evidence":"#, r#","redaction":{"dropped":"#];
        for (before, value) in names.iter().zip(&written) {
            content.extend_from_slice(before.as_bytes());
            value.write(&mut content);
        }
        [r#","scrubbed":"#, itoa::Buffer::new().format(scrubbed), "}}"]
            .iter()
            .for_each(|it| content.extend_from_slice(it.as_bytes()));
        let correlation_id = event.correlation_id.filter(|_| !caller.correlated_by_header);
        Ok(Self { kind: event.kind, turn: event.turn, run_id: event.run_id, correlation_id, content })
    }
}

/// Events on their way to the end of a conversation.
pub struct Tail<'a> {
    conversation: &'a Id,
    head_seq: u64,
    content_key: u64,
    events: Vec<(Appended, Option<Token>, Vec<u8>)>,
}

impl<'a> Tail<'a> {
    pub fn of(conversation: &'a Id, room: usize, decision: &mut Decision) -> Result<Self, Error> {
        let head_seq =
            activity::conversation_events(decision.caller.identity(), conversation).len(decision.views())?;
        decision.check_revision(head_seq)?;
        Ok(Self {
            conversation,
            head_seq,
            content_key: content_key(decision, conversation)?,
            events: Vec::with_capacity(room),
        })
    }

    /// Gives the position that it will have, if nothing else is appended before [`Tail::append`].
    pub fn push(
        &mut self,
        Draft { kind, turn, run_id, correlation_id, content }: Draft,
        decision: &mut Decision,
    ) -> u64 {
        let (before, position) = (self.events.len() as u64, decision.position());
        let event = Appended {
            id: decision.transaction.id_after(position + before, "evt"),
            conversation_id: self.conversation.clone(),
            seq: self.head_seq + before + 1,
            kind: kind.as_str().into(),
            turn,
            run_id,
            summary: None,
            detail: None,
        };
        decision.holds_content_under(self.content_key);
        self.events.push((event, correlation_id, content));
        position + before + 1
    }

    pub fn append(self, decision: &mut Decision) -> Result<u64, Error> {
        let events = self.events.iter().map(|(event, correlation_id, content)| {
            let (content, correlation_id) =
                (Some((self.content_key, &content[..])), correlation_id.as_deref());
            (event, Extras { content, correlation_id, ..Extras::default() })
        });
        Ok(decision.transaction.append_all(&decision.caller.author, events)?)
    }
}

/// The key to encrypt a conversation's content under.
pub fn content_key(decision: &mut Decision, conversation: &str) -> Result<u64, Error> {
    decision.content_key(conversations::content_key(
        decision.caller.identity(),
        conversation,
        decision.views(),
    )?)
}

pub fn evidence_json<'a>(evidence: Option<&'a [Evidence]>) -> Result<Json<'a>, Error> {
    let reference = |(index, Evidence { kind, id, hash }): (usize, &'a Evidence)| {
        if id.is_empty() {
            return Err(Code::Unprocessable.at(&format!("evidence[{index}].id"), "must not be empty"));
        }
        let members = [("kind", Some(kind.as_str())), ("id", Some(id)), ("hash", hash.as_deref())];
        Ok(Json::object_of_present(
            members.map(|(key, text)| (key, text.map(|text| Json::String(text.into())))),
        ))
    };
    evidence.unwrap_or_default().iter().enumerate().map(reference).collect::<Result<_, _>>().map(Json::Array)
}

pub const RENDER: Render = Render::With(render);

/// Writes a `hux.event.v1`: the envelope's public part, then the record's data, then its content.
fn render(store: &Store, entry: &Entry, out: &mut Vec<u8>) -> Result<(), StoreError> {
    let record = entry.record()?;
    let mut digits = itoa::Buffer::new();
    [
        r#"{"schema":"hux.event.v1","position":"#,
        digits.format(record.position),
        r#","at":""#,
        &record.at,
        r#"","correlation_id":"#,
    ]
    .iter()
    .for_each(|part| out.extend_from_slice(part.as_bytes()));
    write_string(&record.correlation_id, out);
    out.extend_from_slice(br#","identity":"#);
    out.extend_from_slice(record.identity.map_or("null", |identity| identity.get()).as_bytes());
    splice(record.data.get().as_bytes(), out);
    splice_content(store, entry, &record, out)?;
    out.push(b'}');
    Ok(())
}
