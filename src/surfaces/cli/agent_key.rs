//! A key for an agent, kept in a file.

use std::path::Path;

use docket_contracts::access::{IssuedKey, NewKey, OwnKey, Scope};
use docket_contracts::identity::{Surface, Trust};

use super::Global;
use super::client::{Client, Link};
use super::owner::Owner;
use crate::families::access::{AddKey, GetOwnKey};
use crate::operation::Operation;
use crate::store::write_durably;

/// Leaves a worker key for the owner in `file`. One that is there already stays, if it still works and is theirs.
pub async fn ensure(
    file: &Path,
    (name, scopes): (&str, &[Scope]),
    owner: &Owner,
    global: &Global,
) -> anyhow::Result<()> {
    let (tenant_slot, subject) = owner.or_local();
    let (tenant_slot, subject) = (Some(tenant_slot), Some(subject));
    let holder = Global { key_file: Some(file.into()), ..global.clone() };
    let kept = async {
        Client::over(Link::find(global).await?, &holder)?.get::<OwnKey>(GetOwnKey::DESCRIPTOR.path).await
    };
    if file.exists()
        && kept.await.is_ok_and(|it| (&it.key.tenant_slot, &it.key.subject) == (&tenant_slot, &subject))
    {
        return Ok(());
    }
    let (trust, surface, named) =
        (Some(Trust::Worker), Some(Surface::Worker), NewKey::named(name.parse().expect("it is an id")));
    let new = NewKey { trust, surface, tenant_slot, subject, scopes: scopes.into(), ..named };
    let issued: IssuedKey =
        Client::over(Link::find_or_found(global).await?, global)?.post::<AddKey, _>(&[], new).await?;
    Ok(write_durably(file, format!("{}\n", issued.key.unwrap_or_default()).as_bytes())?)
}
