use std::marker::PhantomData;

use docket_contracts::kept::{ById, Changes};
use docket_contracts::{Code, Error, Id};
use docket_projections::kept::Stored;

use super::text::{InParts, Opened, scrubbed, without_nulls};
use super::{Document, One, Shelf, records};
use crate::operation::json::Json;
use crate::operation::*;

pub struct Patch<K> {
    pub id: Id,
    changes: Json<'static>,
    text: Opened,
    kind: PhantomData<K>,
}

pub struct Merged<K: Shelf> {
    pub facts: K,
    pub text: K::Text,
    old_text: K::Text,
}

impl<K: Shelf> Patch<K> {
    pub fn new(id: Id, changes: Json) -> Self {
        Self { id, changes: changes.into_owned(), text: Opened::default(), kind: PhantomData }
    }

    pub async fn open(&mut self, caller: &Caller, reading: &Reading) {
        self.text = Opened::of::<K>(caller.identity(), &self.id, reading).await;
    }

    /// The record's facts and text with the changes laid over them, held to the rules for a new one.
    pub fn merged(
        self,
        record: &Stored<K>,
        fixed: &[&str],
        decision: &mut Decision,
    ) -> Result<Merged<K>, Error> {
        decision.require_revision(record.state.revision)?;
        let text = self.text.of_current(record, decision.views())?.unwrap_or("{}".into());
        let facts = serde_json::to_string(&record.state.facts).expect("they have only string keys");
        let (Json::Object(mut members), Json::Object(text), Json::Object(mut changes)) =
            (Json::parse(&facts)?, Json::parse(&text)?, self.changes)
        else {
            unreachable!("all three are objects")
        };
        members.extend(text);
        let before = Json::Object(members.clone());
        let is_moved = |name: &str, new: &Json| {
            let (old, mut as_stored) = (before.get(name).unwrap_or(&Json::Null), new.clone());
            scrub::value(&mut as_stored);
            old != new && *old != as_stored
        };
        if let Some((name, _)) =
            changes.iter().find(|(name, new)| fixed.contains(&&**name) && is_moved(name, new))
        {
            return Err(Code::Unprocessable.at(name, "it cannot be changed"));
        }
        changes.retain(|(name, _)| !fixed.contains(&&**name));
        members.retain(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        members.extend(changes);
        let merged = without_nulls(Json::Object(members));
        Ok(Merged { facts: merged.typed()?, text: merged.typed()?, old_text: before.typed()? })
    }
}

impl<D: Document> Operation for Patch<D> {
    const DESCRIPTOR: Descriptor = D::PATCH.body(BODY_LIMIT).needs_if_match();

    type Params = ById;
    type Body = InParts<Changes<D, D::Text>>;
    /// The position of the new revision.
    type Outcome = u64;
    type Reply = One<D>;

    fn validate(Input { params, json, .. }: Input<Self>) -> Result<Self, Error> {
        Ok(Self::new(params.id, json))
    }

    async fn prepare(&mut self, caller: &Caller, reading: &Reading) {
        self.open(caller, reading).await;
    }

    fn decide(self, decision: &mut Decision) -> Result<u64, Error> {
        let mut record = D::find(decision, &self.id)?;
        let key = records::alive(record.key(), decision.views())?.ok_or_else(records::erased::<D>)?;
        let Merged { facts, text, old_text } = self.merged(&record, D::FIXED, decision)?;
        facts.check(Some(&record.state.facts), decision)?;
        let dedupe_key = facts.dedupe_key(&text);
        if dedupe_key != facts.dedupe_key(&old_text) {
            record.fingerprint = match records::fingerprint::<D>(dedupe_key.as_deref(), key, decision)? {
                (_, Some(other)) if other != record.state.id => {
                    return Err(Code::Conflict
                        .because(format!("that would make it the same {} as {other}", D::NAME))
                        .with("id", &*other));
                }
                (fingerprint, _) => fingerprint,
            };
        }
        record.state.facts = facts;
        records::rewrite(decision, record, &scrubbed(&text)?)
    }

    async fn present(position: u64, reading: Reading) -> Result<Self::Reply, Error> {
        reading.snapshot(position).await
    }
}
