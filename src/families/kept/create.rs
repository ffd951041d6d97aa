use docket_contracts::Error;
use docket_contracts::kept::New;
use docket_projections::kept::Holder;

use super::text::{InParts, scrubbed, without_nulls};
use super::{Document, One, records};
use crate::operation::*;

pub struct Create<D> {
    facts: D,
    text: Vec<u8>,
    dedupe_key: Option<String>,
}

impl<D: Document> Operation for Create<D> {
    const DESCRIPTOR: Descriptor = D::CREATE.body(BODY_LIMIT).creates();

    type Params = NoParams;
    type Body = InParts<New<D, D::Text>>;
    /// The record's position.
    type Outcome = u64;
    type Reply = One<D>;

    fn validate(Input { json, .. }: Input<Self>) -> Result<Self, Error> {
        let json = without_nulls(json);
        let (facts, text): (D, D::Text) = (json.typed()?, json.typed()?);
        let dedupe_key = facts.dedupe_key(&text);
        Ok(Self { facts, text: scrubbed(&text)?, dedupe_key })
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        let id = decision.transaction.new_id(D::ID_PREFIX);
        let mut record = records::first(decision.transaction, &decision.caller.author, id, self.facts);
        decision.caller.admit(match record.state.facts.holder(&record.state.id) {
            Holder::Conversation(id) => id,
            Holder::Itself | Holder::Owner => "",
        })?;
        record.state.facts.check(None, decision)?;

        let key = records::content_key(decision, &record.state, None)?;
        let (fingerprint, same) = records::fingerprint::<D>(self.dedupe_key.as_deref(), key, decision)?;
        if let Some(id) = same {
            return Ok(D::find(decision, &id)?.position);
        }
        record.fingerprint = fingerprint;
        let position = decision.append(&record, records::with_text(key, &self.text))?;
        D::created(&record.state, decision).map(|()| position)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
