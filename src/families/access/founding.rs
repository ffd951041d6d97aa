//! A store's first three keys.

use docket_contracts::Error;
use docket_contracts::access::NewKey;
use docket_contracts::identity::Trust;
use docket_contracts::log::Family;
use docket_projections::access::key_by_hash;

use super::rules;
use crate::operation::system_author;
use crate::store::{Store, Transaction};

/// Does nothing unless this process leads a store that has never had a key.
pub fn issue_first_keys(store: &Store) -> Result<(), Error> {
    issue(store, |transaction, _| Ok(store.term().is_some() && transaction.head().seq(Family::Access) == 0))
        .map(drop)
}

/// Replaces those whose file is missing, or holds a key that is unknown or has an end. Gives their names.
pub fn renew_first_keys(store: &Store) -> Result<Vec<String>, Error> {
    issue(store, |transaction, name| {
        let secret = std::fs::read_to_string(store.folder().bearer_key(name)).unwrap_or_default();
        let key = key_by_hash(&rules::hash_secret(secret.trim())).get(transaction.views())?;
        Ok(key.is_none_or(|key| key.revoked_at.is_some() || key.expires_at.is_some()))
    })
}

/// Their secrets go in the store's folder.
fn issue(
    store: &Store,
    is_wanted: impl Fn(&Transaction, &str) -> Result<bool, Error>,
) -> Result<Vec<String>, Error> {
    let with_trust = |trust: Trust| NewKey {
        trust: Some(trust),
        ..NewKey::named(trust.as_str().parse().expect("it is an id"))
    };
    let (names, commit) = store.decide(|transaction| {
        let mut wanted = Vec::new();
        for key in [rules::operator(), with_trust(Trust::Router), with_trust(Trust::Worker)] {
            wanted.extend(is_wanted(transaction, &key.name)?.then_some(key));
        }
        let (names, folder) = (Vec::from_iter(wanted.iter().map(|key| key.name.to_string())), store.folder());
        let mut author = None;
        for key in wanted {
            let author = author.get_or_insert_with(|| system_author(transaction.new_uuid(), None));
            let issued = rules::issue(transaction, author, key)?;
            let secret = format!("{}\n", issued.secret.expect("a new key has its secret"));
            // Before the commit, so that no store has keys that nobody holds.
            folder.disk.write_durably(&folder.bearer_key(&issued.record.name), secret.as_bytes())?;
        }
        Ok::<_, Error>(names)
    })?;
    if !names.is_empty() {
        store.commit_queued();
        pollster::block_on(tokio::task::unconstrained(commit.durable()))?;
    }
    Ok(names)
}
