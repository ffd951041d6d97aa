use std::time::Duration;

use anyhow::{bail, ensure};
use clap::{Args, Subcommand};
use docket_contracts::access::{IssuedKey, Key, NewKey, OwnKey, RotatedKey, Scope};
use docket_contracts::identity::{Actor, ActorType, Subject, Surface, TenantSlot, Trust};
use docket_contracts::{Id, Time};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::client::{Client, Link, with_query};
use super::{Global, Usage, output, read_text, time};
use crate::families::access::{AddKey, GetOwnKey, ListKeys, RevokeKey, RotateKey, hash_secret, recovery};
use crate::operation::{Method, Operation};
use crate::store::{FIRST_KEYS, write_durably};

/// Add, list, rotate and revoke the keys that callers hold
#[derive(Subcommand)]
pub enum KeyCommand {
    /// Make a key and print its secret, which is shown this once
    Add(Box<Add>),
    /// List the keys, revoked ones included
    List,
    /// Revoke a key at once, and end its streams
    Revoke {
        /// The key's id, as `docket key list` shows it
        id: Id,
    },
    /// Make a key that may do all that another may, and end that one after an overlap
    Rotate {
        /// The key's id, or its name if no other key has that
        key: Id,
        /// How long the old key goes on working: seconds, or a span such as 90m or 7d [default: 1d]
        #[arg(long, value_name = "SPAN", value_parser = time::seconds)]
        overlap: Option<u32>,
    },
    /// Make a new keys/operator.key from access to the data folder alone. It is logged
    Recover,
}

#[derive(Args)]
pub struct Add {
    /// What to call it
    name: Id,
    /// The HUX hop that holds it: router, relay or worker
    #[arg(long)]
    trust: Option<Trust>,
    /// What it may do beyond HUX, such as log:read; repeat it, or give a list
    #[arg(long = "scope", alias = "scopes", value_name = "SCOPE", value_delimiter = ',')]
    scopes: Vec<Scope>,
    /// Bind it to a tenant
    #[arg(long = "tenant", alias = "tenant-slot", value_name = "SLOT")]
    tenant_slot: Option<TenantSlot>,
    /// Bind it to a subject
    #[arg(long)]
    subject: Option<Subject>,
    /// Bind it to a surface: chat, worker, telegram or voice
    #[arg(long)]
    surface: Option<Surface>,
    /// Confine it to one conversation
    #[arg(long = "conversation", alias = "conversation-id", value_name = "ID")]
    conversation_id: Option<Id>,
    /// End it at a time such as 2030-01-31T00:00:00Z
    #[arg(long, value_name = "TIME")]
    expires_at: Option<Time>,
    /// Who records name as its holder: user-…, agt-… or svc-…
    #[arg(long, value_name = "ID", value_parser = actor)]
    actor: Option<Actor>,
    /// The lane of an agent
    #[arg(long)]
    lane: Option<Id>,
}

fn actor(id: &str) -> Result<Actor, &'static str> {
    let kind = ActorType::ALL.iter().find(|kind| id.starts_with(kind.id_prefix()));
    Ok(Actor { kind: *kind.ok_or("must begin with user-, agt- or svc-")?, id: id.parse()? })
}

impl KeyCommand {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        match self {
            Self::Add(add) => add.run(global).await,
            Self::List => list(global).await,
            Self::Rotate { key, overlap } => rotate(&key, overlap, global).await,
            Self::Recover => recover(global).await,
            Self::Revoke { id } => {
                let path = RevokeKey::DESCRIPTOR.fill([&*id]);
                let key: Key = Client::connect(global).await?.call(Method::Delete, &path, Vec::new()).await?;
                if global.json {
                    output::json(&key)
                } else {
                    output::line(format_args!("revoked {id} ({})", key.name))
                }
            }
        }
    }
}

impl Add {
    async fn run(self, global: &Global) -> anyhow::Result<()> {
        let Self {
            name,
            trust,
            scopes,
            tenant_slot,
            subject,
            surface,
            conversation_id,
            expires_at,
            actor,
            lane,
        } = self;
        let new = NewKey {
            trust,
            scopes,
            tenant_slot,
            subject,
            surface,
            conversation_id,
            expires_at,
            actor,
            lane,
            ..NewKey::named(name)
        };
        // Keys are often made before the first start.
        let client = Client::over(Link::find_or_found(global).await?, global)?;
        let issued: IssuedKey =
            client.call(Method::Post, AddKey::DESCRIPTOR.path, serde_json::to_vec(&new)?).await?;
        if global.json {
            return output::json(&issued);
        }
        output::hint(format_args!("added {}; its secret is shown this once", issued.record.id));
        output::line(issued.key.unwrap_or_default())
    }
}

async fn rotate(named: &Id, overlap: Option<u32>, global: &Global) -> anyhow::Result<()> {
    let mut client = Client::connect(global).await?;
    let keys: Vec<Key> = client.all(ListKeys::DESCRIPTOR.path, ()).await?;
    let mut alike: Vec<_> =
        keys.iter().filter(|key| key.name == *named && key.is_live(jiff::Timestamp::now().into())).collect();
    // Those that an earlier rotation is ending do not count against their successor.
    let latest_end = alike.iter().map(|key| key.expires_at.unwrap_or(Time { millis: i64::MAX })).max();
    alike.retain(|key| key.expires_at.is_none() || key.expires_at == latest_end);
    if alike.len() > 1 && FIRST_KEYS.contains(&&**named) && global.url().is_none() {
        // A restore or a recovery has added one, which is the one in the folder.
        let holder = Global { key_file: Some(global.folder().bearer_key(named)), ..global.clone() };
        let operators = std::mem::replace(&mut client.headers, Client::headers_of(&holder, named)?);
        let own: OwnKey = client.get(GetOwnKey::DESCRIPTOR.path).await?;
        client.headers = operators;
        alike.retain(|key| key.id == own.key.id);
    }
    ensure!(alike.len() < 2, "{} keys are named {named}; give an id from `docket key list`", alike.len());

    global.url().is_none().then(|| global.folder().check_owner()).transpose()?;
    let path = RotateKey::DESCRIPTOR.fill([&**alike.first().map_or(named, |key| &key.id)]);
    let rotated: RotatedKey =
        client.call(Method::Post, &with_query(&path, [("overlap_seconds", overlap)]), Vec::new()).await?;
    let RotatedKey { issued: IssuedKey { record, key: secret }, replaces, replaces_hash } = &rotated;
    let secret = secret.as_deref().unwrap_or_default();
    for file in FIRST_KEYS.map(|name| global.folder().bearer_key(name)) {
        if read_text(&file).is_ok_and(|old| hash_secret(&old).to_string() == *replaces_hash) {
            write_durably(&file, format!("{secret}\n").as_bytes())?;
            output::hint(format_args!("{} now has the new key", file.display()));
        }
    }
    if global.json {
        return output::json(&rotated);
    }
    output::hint(format_args!(
        "added {}; {} ends at {}",
        record.id,
        replaces.id,
        replaces.expires_at.unwrap_or_default()
    ));
    output::line(secret)
}

async fn recover(global: &Global) -> anyhow::Result<()> {
    if global.url().is_some_and(|url| Some(url) != global.folder().server_url()) {
        return Err(Usage("a key is recovered on the store's own machine, with --data".into()).into());
    }
    let (link, folder) = (Link::find(global).await?, global.folder());
    folder.check_owner()?;
    recovery::ask(&folder)?;
    if let Link::InProcess(instance) = &link {
        recovery::grant(instance.pipeline.store())
            .await
            .inspect_err(|_| drop(std::fs::remove_file(folder.recovery_key())))?;
    }
    let granted = async {
        while folder.recovery_key().exists() {
            sleep(Duration::from_millis(20)).await;
        }
    };
    if timeout(Duration::from_secs(10), granted).await.is_err() {
        std::fs::remove_file(folder.recovery_key())?;
        bail!(
            "the server has not taken a new key; if it is one of several nodes, run this on the one that leads"
        );
    }
    let file = folder.bearer_key("operator");
    if global.json {
        return output::json(&json!({"file": file.to_string_lossy(), "key": read_text(&file)?}));
    }
    output::hint("if the key before may be in other hands, find it with `docket key list` and revoke it");
    output::line(format_args!("the new operator key is in {}", file.display()))
}

async fn list(global: &Global) -> anyhow::Result<()> {
    let keys: Vec<Key> = Client::connect(global).await?.all(ListKeys::DESCRIPTOR.path, ()).await?;
    if global.json {
        return output::items(&keys);
    }
    output::table(["ID", "NAME", "TRUST", "SCOPES", "BOUND TO", "STATE"], keys.iter().map(row))
}

fn row(key: &Key) -> [String; 6] {
    let joined = |parts: Vec<&str>| if parts.is_empty() { "-".into() } else { parts.join(",") };
    let bound = [
        key.tenant_slot.as_deref(),
        key.subject.as_deref(),
        key.surface.map(Surface::as_str),
        key.conversation_id.as_deref(),
    ];
    let state = match (key.revoked_at, key.expires_at) {
        (Some(at), _) => format!("revoked {at}"),
        (None, Some(at)) if key.is_live(jiff::Timestamp::now().into()) => format!("until {at}"),
        (None, Some(at)) => format!("expired {at}"),
        (None, None) => "live".into(),
    };
    [
        key.id.to_string(),
        key.name.to_string(),
        key.trust.map_or("-", Trust::as_str).into(),
        joined(key.scopes.iter().map(|scope| scope.as_str()).collect()),
        joined(bound.into_iter().flatten().collect()),
        state,
    ]
}
