use bytes::Bytes;
use docket_contracts::access::Scope;
use docket_contracts::log::ExportQuery;
use docket_contracts::{Code, Error};
use docket_log_format::export::Line;
use futures_util::{StreamExt, stream};

use crate::operation::*;
use crate::store::log::Entry;

const CHUNK_RECORDS: usize = 1024;
const CHUNK_BYTES: usize = 512 << 10;

pub struct Export {
    content: bool,
}

impl Operation for Export {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("log.export", Method::Get, "/admin/v1/export", Access::Scope(Scope::LogRead))
            .help("Streams the whole log as JSON Lines, closed by a signed checkpoint.");

    type Params = ExportQuery;
    type Body = ();
    type Outcome = Self;
    type Reply = Download;

    fn validate(Input { caller, params, .. }: Input<Self>) -> Result<Self, Error> {
        if params.content {
            caller.require(Scope::LogContent)?;
        }
        Ok(Self { content: params.content })
    }

    fn decide(self, decision: &mut Decision) -> Result<Self, Error> {
        if self.content {
            decision.audit_as("log.export_content");
        }
        Ok(self)
    }

    async fn present(Self { content }: Self, reading: Reading) -> Result<Download, Error> {
        let (size, note) = reading.store().checkpoint();
        let header = line(Line::header(&reading.store().manifest().origin, content));
        let records = stream::try_unfold(Exporter { reading, content, size, done: 0 }, Exporter::next_chunk);
        // After a failure the last line gives the cause, and the error then breaks the transfer off.
        let rest = records.chain(stream::iter([Ok(line(Line::Checkpoint { note }))])).flat_map(|chunk| {
            let cause = chunk.as_ref().err().map(|error| Ok(line(last_words(error))));
            stream::iter(cause.into_iter().chain([chunk]))
        });
        Ok(Download(stream::iter([Ok(header)]).chain(rest).boxed()))
    }
}

fn last_words(error: &Error) -> Line {
    Line::Error {
        position: error.details.get("position").and_then(|it| it.as_u64()),
        message: error.to_string(),
    }
}

fn line(line: Line) -> Bytes {
    let mut bytes = Vec::new();
    line.write(&mut bytes);
    bytes.into()
}

struct Exporter {
    reading: Reading,
    content: bool,
    size: u64,
    done: u64,
}

impl Exporter {
    async fn next_chunk(mut self) -> Result<Option<(Bytes, Self)>, Error> {
        if self.done == self.size {
            return Ok(None);
        }
        if !self.reading.key_is_live()? {
            return Err(Code::Unauthorized.because("the key was revoked or has expired"));
        }
        tokio::task::yield_now().await;
        let positions: Vec<u64> = (self.done + 1..=self.size).take(CHUNK_RECORDS).collect();
        let entries = self.reading.store().read_up_to_damage(None, &positions, CHUNK_BYTES).await?;
        let mut chunk = Vec::with_capacity(entries.iter().map(Entry::size).sum::<usize>() + entries.len());
        for entry in &entries {
            chunk.extend_from_slice(entry.line());
            chunk.push(b'\n');
            if self.content && !entry.sealed().is_empty() {
                self.write_content(entry, &mut chunk).await?;
            }
            self.done += 1;
            if entry.has_blob() && chunk.len() >= CHUNK_BYTES {
                break;
            }
        }
        Ok(Some((chunk.into(), self)))
    }

    async fn write_content(&self, entry: &Entry, out: &mut Vec<u8>) -> Result<(), Error> {
        match self.reading.content_or_erasure(entry).await? {
            Some(Ok(content)) => Line::content(entry.position, content.salt(), content.bytes()).write(out),
            // A verifier would find content missing that no record in this export erases.
            Some(Err(erased_at)) if erased_at > self.size => {
                return Err(Code::Conflict.because("content was erased while the export ran; export again"));
            }
            _ => {}
        }
        Ok(())
    }
}
