//! Writes an export as it is read.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use bytes::Bytes;
use docket_contracts::log::ExportQuery;
use docket_contracts::{Code, Error};
use docket_log_format::export::{FORMAT_VERSION, Filters, Header, Line, StoreFacts};
use futures_util::{StreamExt, stream};

use crate::operation::{Cursor, Download, Pacer, Reading, Source};
use crate::store::log::Entry;
use crate::store::{Prover, Store, StoreError};

const CHUNK_BYTES: usize = 512 << 10;

pub struct Plan {
    pub query: ExportQuery,
    pub filters: Filters,
    pub source: Source,
    /// The position of the export's own audit record, which it ends with.
    pub size: u64,
    pub has_fingerprint_keys: bool,
}

pub struct Exporter {
    reading: Reading,
    prover: Prover,
    cursor: Pacer,
    /// The positions that were asked for. The record on either side is given without its content.
    asked: RangeInclusive<u64>,
    /// A record to end with once the cursor is through.
    closing: Option<u64>,
    unwritten: VecDeque<Entry>,
    /// The last position that a line has stood for.
    written: u64,
    size: u64,
    is_a_tail: bool,
    /// Whether there is content, and then whether it comes with fingerprint keys.
    content: Option<bool>,
}

impl Exporter {
    pub async fn begin(plan: Plan, reading: Reading) -> Result<Download, Error> {
        let (Plan { query, filters, source, size, has_fingerprint_keys }, store) = (plan, reading.store());
        let before = match query.since {
            Some(since) => store.count_while(size, |at| at < since).await?,
            None => query.after.unwrap_or(0),
        };
        let last = match query.until {
            Some(until) => store.count_while(size, |at| at <= until).await?,
            None => size,
        };
        let (mut unwritten, mut closing) = (VecDeque::new(), None);
        if filters.pass_a_range() && !filters.pass_a_tail() {
            if let Some(position) = around(&source, before, store)?.0 {
                unwritten.extend(store.read(None, &[position], usize::MAX).await?);
            }
            closing = Some(around(&source, last, store)?.1.map_or(size, |next| next.min(size)));
        }

        let manifest = store.manifest();
        let facts = StoreFacts {
            size,
            epoch: manifest.epoch,
            min_reader_contract_version: manifest.min_reader_contract_version.clone(),
            log_key: store.verifier_key().to_string(),
        };
        let (origin, is_a_tail) = (manifest.origin.clone(), filters.pass_a_tail());
        let header = Header {
            format_version: FORMAT_VERSION,
            origin,
            content: query.content,
            filters,
            store: Some(facts),
        };
        let exporter = Self {
            cursor: Pacer::new(Cursor::after(source, before, store)?),
            reading,
            prover: Prover::default(),
            asked: before + 1..=last,
            closing,
            unwritten,
            written: 0,
            size,
            is_a_tail,
            content: query.content.then_some(has_fingerprint_keys),
        };
        // After a failure the last line gives the cause, and the error then breaks the transfer off.
        let chunks = stream::try_unfold(Some(exporter), Self::next_chunk).flat_map(|chunk| {
            let cause = chunk.as_ref().err().map(|error| Ok(line(last_words(error))));
            stream::iter(cause.into_iter().chain([chunk]))
        });
        Ok(Download(stream::iter([Ok(line(Line::Header(header)))]).chain(chunks).boxed()))
    }

    async fn next_chunk(exporter: Option<Self>) -> Result<Option<(Bytes, Option<Self>)>, Error> {
        let Some(mut it) = exporter else { return Ok(None) };
        let (has_more, mut chunk) = (it.fill().await?, Vec::new());
        if !has_more {
            it.prove_up_to(it.size, &mut chunk).await?;
            Line::Checkpoint { note: it.prover.checkpoint(it.reading.store(), it.size).await? }
                .write(&mut chunk);
        }
        chunk.reserve(it.unwritten.iter().map(|entry| entry.size() + 1).sum());
        while chunk.len() < CHUNK_BYTES
            && let Some(entry) = it.unwritten.pop_front()
        {
            it.write(&entry, &mut chunk).await?;
        }
        Ok(Some((chunk.into(), has_more.then_some(it))))
    }

    /// Reads on if all that was read is written, and says whether any record is left.
    async fn fill(&mut self) -> Result<bool, Error> {
        let store = self.reading.store();
        loop {
            if !self.reading.key_is_live()? {
                return Err(Code::Unauthorized.because("the key was revoked or has expired"));
            }
            tokio::task::yield_now().await;
            if !self.unwritten.is_empty() {
                return Ok(true);
            }
            let found = self.cursor.step(&self.reading.services, *self.asked.end()).await?;
            self.unwritten.extend(found.into_iter().map(|(_, entry)| entry));
            if self.unwritten.is_empty() && self.cursor.is_caught_up() {
                let Some(closing) = self.closing.take().filter(|closing| *closing > self.written) else {
                    return Ok(false);
                };
                self.unwritten.extend(store.read(None, &[closing], usize::MAX).await?);
            }
        }
    }

    async fn write(&mut self, entry: &Entry, out: &mut Vec<u8>) -> Result<(), Error> {
        self.prove_up_to(entry.position - 1, out).await?;
        out.extend_from_slice(entry.line());
        out.push(b'\n');
        self.written = entry.position;
        let has_content = !entry.sealed().is_empty() && self.asked.contains(&entry.position);
        let Some(with_fingerprint_key) = self.content.filter(|_| has_content) else { return Ok(()) };
        match self.reading.content_or_erasure(entry).await? {
            Some(Ok(content)) => content.to_line(entry.position, with_fingerprint_key).write(out),
            // It was erased meanwhile, so the export goes on to the record that says so.
            Some(Err(erased_at)) if erased_at > self.size && self.is_a_tail => {
                self.reading.store().look_durably(|_| Ok(())).await?;
                self.size = self.reading.store().durable_position();
                self.asked = *self.asked.start()..=self.size;
            }
            _ => {}
        }
        Ok(())
    }

    async fn prove_up_to(&mut self, through: u64, out: &mut Vec<u8>) -> Result<(), StoreError> {
        if self.written < through {
            let hashes = self.prover.covering(self.reading.store(), self.written..through).await?;
            Line::Proof { through, hashes }.write(out);
        }
        Ok(())
    }
}

/// The source's last position up to this one, and its first after it.
fn around(source: &Source, position: u64, store: &Store) -> Result<(Option<u64>, Option<u64>), StoreError> {
    let Some(list) = &source.list else {
        return Ok((Some(position).filter(|it| *it > 0), Some(position + 1)));
    };
    store.peek(|views| {
        let next = list.index_after(views, position)?;
        Ok((list.slice(views, next.saturating_sub(1)..next)?.pop(), list.slice(views, next..next + 1)?.pop()))
    })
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
