//! A key for an agent, kept in a file.

use std::path::Path;

use docket_contracts::access::{IssuedKey, Key, NewKey, OwnKey, Scope};
use docket_contracts::identity::{Surface, Trust};

use super::Global;
use super::client::{Client, Link};
use super::owner::Owner;
use crate::families::access::{AddKey, GetOwnKey};
use crate::operation::Operation;
use crate::store::write_durably;

/// Leaves a worker key for the owner in `file`: the one that is given, or else the one that is there if it still works
/// and is theirs, or else a new one.
pub async fn ensure(
    file: &Path,
    (name, scopes): (&str, &[Scope]),
    owner: &Owner,
    global: &Global,
) -> anyhow::Result<()> {
    let (tenant_slot, subject) = owner.or_local();
    let (tenant_slot, subject) = (Some(tenant_slot), Some(subject));
    let works = async |holder: &Global| {
        let own = async {
            Client::over(Link::find(global).await?, holder)?.get::<OwnKey>(GetOwnKey::DESCRIPTOR.path).await
        };
        own.await.ok().map(|it| it.key).filter(|key| key.trust == Some(Trust::Worker))
    };
    let is_theirs = |key: &Key| (&key.tenant_slot, &key.subject) == (&tenant_slot, &subject);
    // Whoever holds only a worker key can make no other. One that is bound says itself whose it is.
    if let Some(given) = global.key()?
        && works(global)
            .await
            .is_some_and(|key| is_theirs(&key) || owner.tenant.is_none() && owner.subject.is_none())
    {
        return Ok(write_durably(file, format!("{given}\n").as_bytes())?);
    }
    if file.exists()
        && works(&Global { key_file: Some(file.into()), ..global.clone() })
            .await
            .is_some_and(|key| is_theirs(&key))
    {
        return Ok(());
    }
    let (trust, surface, named) =
        (Some(Trust::Worker), Some(Surface::Worker), NewKey::named(name.parse().expect("it is an id")));
    let new = NewKey { trust, surface, tenant_slot, subject, scopes: scopes.into(), ..named };
    let issued: IssuedKey =
        Client::over(Link::find(global).await?, global)?.post::<AddKey, _>(&[], new).await?;
    Ok(write_durably(file, format!("{}\n", issued.key.unwrap_or_default()).as_bytes())?)
}
