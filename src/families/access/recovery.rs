//! A new operator's key for whoever can write in the data folder, which is all the proof that there can be.
//!
//! The secret is left in a file, and the process that holds the store records it and puts the file in place.

use std::borrow::Cow;
use std::fs;

use docket_contracts::Error;
use docket_contracts::foundation::Outcome;
use docket_projections::access::{self, KeyAdded};
use docket_projections::audit::Audited;

use super::rules;
use crate::operation::system_author;
use crate::store::{Extras, Folder, Store, StoreError, write_durably};

pub fn ask(folder: &Folder) -> Result<(), StoreError> {
    write_durably(&folder.recovery_key(), format!("{}\n", rules::secret_of(rand::random())).as_bytes())
}

/// Does nothing unless it was asked for. Cut short, it can be done again.
pub async fn grant(store: &Store) -> Result<(), Error> {
    let asked = store.folder().recovery_key();
    let secret = fs::read_to_string(&asked).unwrap_or_default();
    if secret.trim().len() != rules::secret_of(Default::default()).len() {
        return Ok(());
    }
    let hash = rules::hash_secret(secret.trim());
    let ((), commit) = store.decide(|transaction| {
        if access::key_by_hash(&hash).get(transaction.views())?.is_none() {
            let (added, author) = (
                KeyAdded { hash, key: rules::checked(transaction, rules::operator())? },
                system_author(transaction.new_uuid(), None),
            );
            transaction.append(&author, &added, Extras::default())?;
            let audited = Audited {
                action: "keys.recover".into(),
                resource: "keys/operator.key".into(),
                outcome: Outcome::Allow,
                key_id: Cow::Borrowed(&added.key.id),
                claims: Vec::new(),
                last_seqs: None,
            };
            transaction.append(&author, &audited, Extras::default())?;
        }
        Ok::<_, Error>(())
    })?;
    commit.durable().await?;
    Ok(store.folder().disk.rename_durably(&asked, &store.folder().bearer_key("operator"))?)
}
