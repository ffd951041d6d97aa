use async_trait::async_trait;

use super::connection::parameters;
use super::{Postgres, signed};
use crate::store::StoreError;
use crate::store::log::{Batch, Entry, Log};

macro_rules! append {
    ($also:literal) => {
        concat!(
            "with fenced as (
                update docket.head set position = $3 + cardinality($6::text[]), root = $5
                where term = $1 and holder = $2 and position = $3 and root = $4
                    and current_setting('fsync') <> 'off' and current_setting('synchronous_commit') <> 'off'
                returning position
            ), appended as (
                insert into docket.records
                select generate_series($3 + 1, position), unnest($6), unnest($7::bytea[]), unnest($8::bytea[]), unnest($9::bigint[])
                from fenced
            )",
            $also,
            " select pg_notify('docket', '') from fenced"
        )
    };
}

const APPEND: &str = append!("");
const APPEND_AND_ERASE: &str = append!(
    ", erased as (update docket.keys set slot = null from fenced where id = any($10)),
    removed as (delete from docket.blobs using fenced where id = any($10))"
);

/// A record that is missing comes as nulls.
const READ: &str = "
    select line, sealed, checksum from (
        select n, line, sealed, checksum,
            sum(octet_length(line) + octet_length(sealed)) over (order by n rows between unbounded preceding and 1 preceding) as before
        from unnest($1::bigint[]) with ordinality as wanted (position, n)
        left join lateral (select * from docket.records where position = wanted.position limit 1) as found on true
    ) as sized where coalesce(before, 0) < $2::bigint order by n";

#[async_trait]
impl Log for Postgres {
    async fn recover(&self) -> Result<u64, StoreError> {
        let rows = self.0.for_appends.query("select position from docket.head", Vec::new()).await?;
        Ok(rows.first().map_or(0, |row| row.get::<_, i64>(0).cast_unsigned()))
    }

    async fn append(&self, Batch { records, roots, erases }: Batch<'_>) -> Result<(), StoreError> {
        let Some((_, first)) = records.first() else { return Ok(()) };
        let (families, lines, sealed, checksums): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = records
            .iter()
            .map(|(family, it)| {
                (family.to_string(), it.line().to_vec(), it.sealed().to_vec(), i64::from(it.checksum()))
            })
            .collect();
        let (after, [before, root]) = (first.position.cast_signed() - 1, roots.map(|root| root.0.to_vec()));
        let mut rest = parameters![after, before, root, families, lines, sealed, checksums];
        let sql = if erases.is_empty() {
            APPEND
        } else {
            rest.push(Box::new(signed(erases)));
            APPEND_AND_ERASE
        };
        self.0.fenced(&self.0.for_appends, sql, rest).await?.map(drop).ok_or(StoreError::NotLeading)
    }

    async fn read(
        &self,
        _: Option<&str>,
        positions: &[u64],
        budget: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let rows = self
            .0
            .for_reads
            .query(READ, parameters![signed(positions), i64::try_from(budget).unwrap_or(i64::MAX).max(1)])
            .await?;
        let checked = |(row, position): (&tokio_postgres::Row, &u64)| {
            let entry = row.get::<_, Option<Vec<u8>>>(0).map(|line| Entry::new(*position, line, row.get(1)));
            let sound = entry.filter(|entry| i64::from(entry.checksum()) == row.get::<_, i64>(2));
            sound.ok_or_else(|| StoreError::damaged(*position, "it is missing or fails its checksum"))
        };
        rows.iter().zip(positions).map(checked).collect()
    }

    async fn pack(&self) -> Result<bool, StoreError> {
        Ok(false)
    }

    async fn close(&self) {}
}
