//! A store's first three keys.

use docket_contracts::Error;
use docket_contracts::access::NewKey;
use docket_contracts::identity::Trust;
use docket_contracts::log::Family;

use super::rules;
use crate::operation::system_author;
use crate::store::Store;

/// Does nothing unless this process leads a store that has never had a key. Their secrets go in its folder.
pub fn issue_first_keys(store: &Store) -> Result<(), Error> {
    let with_trust = |trust: Trust| NewKey {
        trust: Some(trust),
        ..NewKey::named(trust.as_str().parse().expect("it is an id"))
    };
    let (is_new, commit) = store.decide(|transaction| {
        let is_new = store.term().is_some() && transaction.head().seq(Family::Access) == 0;
        if is_new {
            let (author, folder) = (system_author(transaction.new_uuid(), None), store.folder());
            for key in [rules::operator(), with_trust(Trust::Router), with_trust(Trust::Worker)] {
                let issued = rules::issue(transaction, &author, key)?;
                let secret = format!("{}\n", issued.secret.expect("a new key has its secret"));
                // Before the commit, so that no store has keys that nobody holds.
                folder.disk.write_durably(&folder.bearer_key(&issued.record.name), secret.as_bytes())?;
            }
        }
        Ok::<_, Error>(is_new)
    })?;
    if is_new {
        store.commit_queued();
        pollster::block_on(tokio::task::unconstrained(commit.durable()))?;
    }
    Ok(())
}
