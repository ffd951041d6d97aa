//! How a database comes to hold a store: new, or by a restore.

use std::path::Path;

use docket_log_format::record::Place;
use docket_log_format::{SigningKey, Tree};
use pollster::block_on;

use super::Postgres;
use super::connection::parameters;
use crate::store::log::{Batch, Entry, Log};
use crate::store::{Lease, Manifest, Random, StoreError, Vault, new_log_key};

const COPIED_RECORDS: u64 = 4096;
const COPIED_BYTES: usize = 8 << 20;

/// What a database holds.
enum Holding {
    Nothing,
    PartOfARestore,
    /// Its manifest and its signing key.
    Store(String, String),
}

/// What to do about a database that holds no store.
enum Founding {
    No,
    /// With this manifest and signing key.
    IfEmpty([String; 2]),
    ForARestore,
}

impl Postgres {
    /// Gives the store's manifest and its log key. With `may_found`, a database that is empty gets a new store.
    pub fn store(&self, may_found: bool) -> Result<(Manifest, SigningKey), StoreError> {
        let key = new_log_key(&Random::system());
        let new = as_row(&Manifest::new(key.verifier().name().into(), 1), &key);
        let unfit = |problem: &str| Err(StoreError::Unfit(problem.into()));
        match self.holding(if may_found { Founding::IfEmpty(new) } else { Founding::No })? {
            Holding::Nothing => unfit("it holds no store, and this folder is a node of one"),
            Holding::PartOfARestore => {
                unfit("a restore into it has not finished; if none is running, run `docket restore` again")
            }
            Holding::Store(manifest, key) => {
                let table = Path::new("docket.store");
                Ok((
                    Manifest::parse(&manifest, table)?,
                    key.parse().map_err(|error| StoreError::file(table, error))?,
                ))
            }
        }
    }

    pub fn check_vacant(&self) -> Result<(), StoreError> {
        self.holding(Founding::No)?.check_vacant()
    }

    /// Copies a whole store in. It counts as one only once all of it is there.
    pub(in crate::store) fn fill(
        &self,
        log: &dyn Log,
        vault: &dyn Vault,
        (manifest, key): (&Manifest, &SigningKey),
    ) -> Result<(), StoreError> {
        self.holding(Founding::ForARestore)?.check_vacant()?;
        block_on(self.take())?;
        for slots in (1..=vault.recover()?).collect::<Vec<_>>().chunks(COPIED_RECORDS as usize) {
            self.put_slots(
                slots[0],
                &slots.iter().map(|id| vault.slot(*id)).collect::<Result<Vec<_>, _>>()?,
            )?;
        }
        for id in vault.blob_ids()? {
            vault.blob(id)?.map(|sealed| self.put_blob(id, &sealed)).transpose()?;
        }
        let (size, mut tree) = (block_on(log.recover())?, Tree::default());
        while tree.size() < size {
            let positions: Vec<u64> = (tree.size() + 1..=size.min(tree.size() + COPIED_RECORDS)).collect();
            let (entries, before) = (block_on(log.read(None, &positions, COPIED_BYTES))?, tree.root());
            entries.iter().for_each(|entry| tree.push(entry.line()));
            let place = |entry: &Entry| {
                Place::parse(entry.line())
                    .map(|it| it.family.into_owned())
                    .map_err(|error| StoreError::damaged(entry.position, error))
            };
            let families = entries.iter().map(place).collect::<Result<Vec<_>, _>>()?;
            let records = &families.iter().map(String::as_str).zip(entries).collect::<Vec<_>>();
            block_on(self.append(Batch { records, roots: [before, tree.root()], erases: &[] }))?;
        }
        let (publish, [manifest, key]) = (
            "insert into docket.store select $3, $4 from docket.head where term = $1 and holder = $2 returning 1",
            as_row(manifest, key),
        );
        block_on(self.0.fenced(&self.0.for_appends, publish, parameters![manifest, key]))?
            .ok_or(StoreError::NotLeading)?;
        block_on(self.resign());
        Ok(())
    }

    fn holding(&self, founding: Founding) -> Result<Holding, StoreError> {
        let holding = self.0.for_reads.run(move |session| async move {
            // Nodes may start at once. The number is the name's letters.
            let client = &session.client;
            client.batch_execute("begin; select pg_advisory_xact_lock(x'646f636b6574'::bigint)").await?;
            let has_tables =
                client.query_one("select to_regclass('docket.store') is not null", &[]).await?.get(0);
            let row = if has_tables {
                client.query_opt("select manifest, signing_key from docket.store", &[]).await?
            } else {
                None
            };
            let mut holding = match row {
                Some(row) => Holding::Store(row.get(0), row.get(1)),
                None if has_tables => Holding::PartOfARestore,
                None => Holding::Nothing,
            };
            match (founding, &holding) {
                (Founding::IfEmpty([manifest, key]), Holding::Nothing) => {
                    client.batch_execute(include_str!("schema.sql")).await?;
                    client.execute("insert into docket.store values ($1, $2)", &[&manifest, &key]).await?;
                    holding = Holding::Store(manifest, key);
                }
                (Founding::ForARestore, Holding::Nothing) => {
                    client.batch_execute(include_str!("schema.sql")).await?
                }
                (Founding::ForARestore, Holding::PartOfARestore) => {
                    client
                        .batch_execute(concat!("drop schema docket cascade;", include_str!("schema.sql")))
                        .await?;
                }
                _ => {}
            }
            client.batch_execute("commit").await.map(|()| holding)
        });
        block_on(holding)
    }
}

impl Holding {
    fn check_vacant(&self) -> Result<(), StoreError> {
        match self {
            Self::Store(..) => {
                Err(StoreError::Unfit("it holds a store already, and a restore overwrites nothing".into()))
            }
            _ => Ok(()),
        }
    }
}

fn as_row(manifest: &Manifest, key: &SigningKey) -> [String; 2] {
    [serde_json::to_string(manifest).expect("a manifest has only string keys"), key.to_secret_text()]
}
