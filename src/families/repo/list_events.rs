use std::io::Write;

use docket_contracts::Error;
use docket_contracts::log::Family;
use docket_contracts::repo::{Listing, RepoEvent, RepoEventQuery};
use docket_log_format::record::write_string;
use docket_projections::{index, repo};
use serde_json::json;

use super::rules;
use crate::operation::render::splice;
use crate::operation::*;

pub struct ListRepoEvents(RepoEventQuery);

impl Operation for ListRepoEvents {
    const DESCRIPTOR: Descriptor = rules::read("ListEvents", "/repo/v0/events")
        .help("Gives a page of events. `next` is the `after_seq` of the next page.");

    type Params = RepoEventQuery;
    type Body = ();
    type Outcome = (Cursor, usize, u64);
    type Reply = Rendered<Listing<RepoEvent, u64>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let limit = self.0.limit.get();
        Ok((open(self.0, decision)?, limit, decision.position()))
    }

    async fn present(
        (cursor, limit, position): Self::Outcome,
        reading: Reading,
    ) -> Result<Self::Reply, Error> {
        let (entries, next) = cursor.page(reading.store(), position, limit).await?;
        reading.list(&entries, RENDER, json!({"next": next})).await
    }
}

pub struct StreamRepoEvents(RepoEventQuery);

impl Operation for StreamRepoEvents {
    const DESCRIPTOR: Descriptor = rules::read("StreamEvents", "/repo/v0/events/stream")
        .help("Streams events, past and then live. A frame's id is the event's `seq`.");

    type Params = RepoEventQuery;
    type Body = ();
    type Outcome = Cursor;
    type Reply = Events<RepoEvent>;

    fn validate(Input { params, last_event_id, .. }: Input<Self>) -> Result<Self, Error> {
        Ok(Self(RepoEventQuery { after_seq: last_event_id.unwrap_or(params.after_seq), ..params }))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        open(self.0, decision)
    }

    async fn present(cursor: Cursor, reading: Reading) -> Result<Self::Reply, Error> {
        Ok(Feed::open(cursor, RENDER, reading).await?.into())
    }
}

fn open(
    RepoEventQuery { repo, after_seq, epoch, .. }: RepoEventQuery,
    decision: &Decision,
) -> Result<Cursor, Error> {
    let only = repo.map(|name| rules::find(&name, decision.views())).transpose()?;
    let source = match only {
        Some(only) => {
            Source::of(Family::Repo, repo::events(only.registered.uuid), Numbering::SeqIn(Family::Repo))
        }
        None => Source::of(Family::Repo, index::by_family(Family::Repo.as_str()), Numbering::Seq),
    };
    Cursor::open(source, Resume { after: after_seq, epoch }, decision)
}

const RENDER: Render = Render::With(|_, entry, out| {
    let record = entry.record()?;
    write!(
        out,
        r#"{{"api_version":"0.1","seq":{},"type":"{}","at":"{}","actor":{},"correlation_id":"#,
        record.seq,
        record.kind,
        record.at,
        record.actor.get()
    )
    .expect("a vector takes any write");
    write_string(&record.correlation_id, out);
    splice(record.data.get().as_bytes(), out);
    out.push(b'}');
    Ok(())
});
