//! How a posted event becomes a record, and a record an event.

use docket_contracts::activity::{Evidence, NewEvent, PostedKind};
use docket_contracts::identity::Token;
use docket_contracts::{Code, Error, Id};
use docket_projections::activity::{self, Appended};
use docket_projections::conversations;

use crate::operation::json::{Json, write_string};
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
        let [summary, detail, evidence, dropped] = written;
        let redaction =
            Json::object([("dropped", dropped), ("scrubbed", Json::Number(scrubbed.to_string().into()))]);

        let content = Json::object([
            ("summary", summary),
            ("detail", detail),
            ("evidence", evidence),
            ("redaction", redaction),
        ])
        .to_bytes();
        let correlation_id = event.correlation_id.filter(|_| !caller.correlated_by_header);
        Ok(Self { kind: event.kind, turn: event.turn, run_id: event.run_id, correlation_id, content })
    }

    /// Appends it to the conversation, and gives its position.
    pub fn append(self, conversation: &Id, decision: &mut Decision) -> Result<u64, Error> {
        let owner = decision.caller.identity();
        let head_seq = activity::conversation_events(owner, conversation).len(decision.views())?;
        decision.check_revision(head_seq)?;
        let key = content_key(decision, conversation)?;
        let event = Appended {
            id: decision.transaction.new_id("evt"),
            conversation_id: conversation.clone(),
            seq: head_seq + 1,
            kind: self.kind.as_str().into(),
            turn: self.turn,
            run_id: self.run_id,
            summary: None,
            detail: None,
        };
        let extras = Extras {
            content: Some((key, &self.content)),
            correlation_id: self.correlation_id.as_deref(),
            erases: Vec::new(),
        };
        decision.append(&event, extras)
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
