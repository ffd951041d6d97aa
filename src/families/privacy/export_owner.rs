//! All that is held about an owner, for them or for an operator: one JSON document, made as it is read.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use docket_contracts::access::Scope;
use docket_contracts::cards::Card;
use docket_contracts::identity::Identity;
use docket_contracts::privacy::{OfSubject, OwnerExport};
use docket_contracts::{Code, Error};
use docket_log_format::record::write_string;
use docket_projections::Event;
use docket_projections::artifacts::BytesStored;
use docket_projections::index::by_tenant;
use futures_util::{StreamExt, stream};

use crate::operation::*;
use crate::store::log::Entry;

const CHUNK_RECORDS: u64 = 1024;
const CHUNK_BYTES: usize = 512 << 10;

pub struct ExportOwner(OfSubject);

impl Operation for ExportOwner {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("privacy.export", Method::Get, "/hux/v1/privacy/export", Access::Human(Reach::Owner))
            .card(Card::Privacy)
            .waits()
            .help("Gives every record about the owner, with its content.");

    type Params = NoParams;
    type Body = ();
    /// Whose records, and how many of the tenant's there are to look through.
    type Outcome = (OfSubject, u64);
    type Reply = Streamed<OwnerExport>;

    fn validate(Input { caller, .. }: Input<Self>) -> Result<Self, Error> {
        Ok(Self(OfSubject {
            slot: caller.identity().tenant_slot.clone(),
            subject: caller.identity().subject.clone(),
        }))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let count = by_tenant(&self.0.slot).len(decision.views())?;
        Ok((self.0, count))
    }

    async fn present((owner, count): Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        let OfSubject { slot, subject } = &owner;
        let head = format!(
            r#"{{"schema":"hux.privacy_export.v1","tenant_slot":"{slot}","subject":"{subject}","records":["#
        );
        let records = stream::try_unfold(
            Exporter { reading, owner, count, passed: 0, separator: "\n" },
            Exporter::next_chunk,
        );
        Ok(stream::iter([Ok(head.into())])
            .chain(records)
            .chain(stream::iter([Ok("\n]}\n".into())]))
            .boxed()
            .into())
    }
}

pub struct ExportSubject(ExportOwner);

impl Operation for ExportSubject {
    const DESCRIPTOR: Descriptor = Descriptor::new(
        "subjects.export",
        Method::Get,
        "/admin/v1/subjects/{slot}/{subject}/export",
        Access::Scope(Scope::LogAdmin),
    )
    .waits()
    .help("Gives every record about an owner, with its content, on their behalf.");

    type Params = OfSubject;
    type Body = ();
    type Outcome = <ExportOwner as Operation>::Outcome;
    type Reply = <ExportOwner as Operation>::Reply;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(ExportOwner(input.params)))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        self.0.decide(decision)
    }

    async fn present(outcome: Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        ExportOwner::present(outcome, reading).await
    }
}

struct Exporter {
    reading: Reading,
    owner: OfSubject,
    count: u64,
    passed: u64,
    separator: &'static str,
}

impl Exporter {
    async fn next_chunk(mut self) -> Result<Option<(Bytes, Self)>, Error> {
        let mut chunk = Vec::new();
        while chunk.is_empty() && self.passed < self.count {
            if !self.reading.key_is_live()? {
                return Err(Code::Unauthorized.because("the key was revoked or has expired"));
            }
            tokio::task::yield_now().await;
            let (store, wanted) =
                (self.reading.store(), self.passed..self.count.min(self.passed + CHUNK_RECORDS));
            let positions = store.peek(|views| by_tenant(&self.owner.slot).slice(views, wanted))?;
            for entry in store.read(None, &positions, CHUNK_BYTES).await? {
                self.write(&entry, &mut chunk).await?;
                self.passed += 1;
                if chunk.len() >= CHUNK_BYTES {
                    break;
                }
            }
        }
        Ok((!chunk.is_empty()).then(|| (chunk.into(), self)))
    }

    async fn write(&mut self, entry: &Entry, out: &mut Vec<u8>) -> Result<(), Error> {
        let record = entry.record()?;
        let identity: Option<Identity> = record.identity.map(|json| entry.parse(json.get())).transpose()?;
        if identity.is_none_or(|identity| identity.subject != self.owner.subject) {
            return Ok(());
        }
        let separator = std::mem::replace(&mut self.separator, ",\n");
        write!(out, r#"{separator}{{"position":{},"at":"{}","type":"#, record.position, record.at)
            .expect("a vector takes any write");
        write_string(&record.kind, out);
        out.extend([br#","data":"#, record.data.get().as_bytes()].concat());
        if record.content.is_some() {
            match self.reading.content_of(entry).await? {
                Some(bytes) if record.kind == BytesStored::TYPE => {
                    write!(out, r#","content_base64":"{}""#, BASE64_STANDARD.encode(bytes.bytes()))
                        .expect("a vector takes any write");
                }
                Some(text) => out.extend([br#","content":"#, text.bytes()].concat()),
                None => out.extend(br#","erased":true"#),
            }
        }
        out.push(b'}');
        Ok(())
    }
}
