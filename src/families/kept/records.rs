//! Appending the revisions of kept records.

use docket_contracts::kept::Kept;
use docket_contracts::{Code, Error, Id};
use docket_log_format::Hash;
use docket_projections::index::erasure;
use docket_projections::kept::{Change, Holder, Kind, Stored, by_fingerprint, owner_key, stored};

use super::Shelf;
use crate::families::activity;
use crate::operation::{Decision, Views};
use crate::store::{Author, Extras, Transaction};

/// A record at its first revision, which is yet to be appended.
pub fn first<K: Kind>(transaction: &Transaction, author: &Author, id: Id, facts: K) -> Change<K> {
    let (identity, at) = (author.identity().expect("a kept record has an owner").clone(), transaction.at());
    let state = Kept { facts, id, revision: 1, identity, created_at: at, updated_at: at };
    Change { state, content_at: None, fingerprint: None }
}

/// Appends the next revision, and gives its position. It keeps its text unless `extras` has new content.
pub fn revise<K: Kind>(
    transaction: &mut Transaction,
    author: &Author,
    Stored { mut state, text, fingerprint, .. }: Stored<K>,
    extras: Extras,
) -> Result<u64, Error> {
    (state.revision, state.updated_at) = (state.revision + 1, transaction.at());
    let content_at = text.map(|(position, _)| position).filter(|_| extras.content.is_none());
    Ok(transaction.append(author, &Change { state, content_at, fingerprint }, extras)?)
}

/// The same in the caller's name, with new text.
pub fn rewrite<K: Kind>(decision: &mut Decision, record: Stored<K>, text: &[u8]) -> Result<u64, Error> {
    let key = content_key(decision, &record.state, record.key())?;
    revise(decision.transaction, &decision.caller.author, record, with_text(key, text))
}

pub fn with_text(key: u64, text: &[u8]) -> Extras<'_> {
    Extras { content: Some((key, text)), ..Extras::default() }
}

/// The key to encrypt a record's text under. `own` is the one that it has had so far.
pub fn content_key<K: Kind>(
    decision: &mut Decision,
    record: &Kept<K>,
    own: Option<u64>,
) -> Result<u64, Error> {
    match record.facts.holder(&record.id) {
        Holder::Itself => decision.content_key(own),
        Holder::Conversation(id) => activity::content_key(decision, id),
        Holder::Owner => decision.content_key(owner_key(&record.identity).get(decision.views())?),
    }
}

/// The fingerprint of a dedupe key under a content key, and the record that has it already.
pub fn fingerprint<K: Kind>(
    dedupe_key: Option<&str>,
    key: u64,
    decision: &Decision,
) -> Result<(Option<Hash>, Option<Id>), Error> {
    let digest = dedupe_key.map(|text| Hash::of(&[text.as_bytes()]));
    let fingerprint = digest.map(|it| decision.transaction.fingerprint(key, &it)).transpose()?.flatten();
    let holder =
        fingerprint.map(|it| by_fingerprint::<K>(decision.caller.identity(), &it).get(decision.views()));
    Ok((fingerprint, holder.transpose()?.flatten()))
}

/// The key, unless there is none or it is erased.
pub fn alive(key: Option<u64>, views: &dyn Views) -> Result<Option<u64>, Error> {
    let erased_at = key.map(|key| erasure(key).get(views)).transpose()?.flatten();
    Ok(key.filter(|_| erased_at.is_none()))
}

pub fn erased<K: Shelf>() -> Error {
    Code::Conflict.because(format!("this {} has been erased", K::NAME))
}

/// Refuses a field that names a record which the caller does not have, or has had erased.
pub fn check_reference<K: Shelf>(field: &str, id: &str, decision: &Decision) -> Result<(), Error> {
    let found = stored::<K>(decision.caller.identity(), id).get(decision.views())?;
    match alive(found.and_then(|it| it.key()), decision.views())? {
        Some(_) => Ok(()),
        None => Err(Code::Unprocessable.at(field, format!("no {} has the id {id}", K::NAME))),
    }
}
