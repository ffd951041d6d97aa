//! The log, in stretches of a commit's records. Each family's part of one is a compressed row, as in a closed segment:
//! a row for each record would take the database more than twice the bytes.

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;

use super::connection::parameters;
use super::{Postgres, signed};
use crate::store::StoreError;
use crate::store::log::{Batch, Entry, Filed, Log, row};

/// Reading one record takes its whole row, so a stretch ends once it has this much.
const STRETCH_BYTES: usize = 32 << 10;
/// How many times its own size a record usually takes to fetch, if its neighbours are not wanted.
const SPREAD: usize = 16;
const MOST_FETCHED: usize = 4 << 20;

macro_rules! append {
    ($also:literal) => {
        concat!(
            "with fenced as (
                update docket.head set position = ($6::bigint[])[cardinality($6)], root = $5
                where term = $1 and holder = $2 and position = $3 and root = $4
                    and current_setting('fsync') <> 'off' and current_setting('synchronous_commit') <> 'off'
                returning position
            ), appended as (
                insert into docket.records select unnest($6), unnest($7::text[]), unnest($8::bytea[]) from fenced
            )",
            $also,
            " select pg_notify('docket', '') from fenced"
        )
    };
}

const APPEND: &str = append!("");
const APPEND_AND_ERASE: &str = append!(
    ", erased as (update docket.keys set slot = null from fenced where id = any($9)),
    removed as (delete from docket.blobs using fenced where id = any($9))"
);

/// The rows that would hold some positions, as far as they come within a size.
const READ: &str = "
    select frames from (
        select frames, sum(octet_length(frames)) over (order by first range between unbounded preceding and 1 preceding) as before
        from (
            select (select min(last) from docket.records where last >= position) as stretch, min(n) as first
            from unnest($1::bigint[]) with ordinality as wanted (position, n) group by 1
        ) as stretches,
        lateral (select frames from docket.records where last = stretch and family = coalesce($2, family) offset 0) as found
    ) as sized where coalesce(before, 0) < $3::bigint";

/// The last position of each row's stretch, its family, and its frames.
fn rows(records: &[Filed]) -> (Vec<i64>, Vec<String>, Vec<Vec<u8>>) {
    let (mut rows, mut stretch) = (<(Vec<_>, Vec<_>, Vec<_>)>::default(), BTreeMap::<&str, Vec<u8>>::new());
    let mut size = 0;
    for (index, (family, entry)) in records.iter().enumerate() {
        row::write_frame(entry, stretch.entry(family).or_insert_with(|| Vec::with_capacity(STRETCH_BYTES)));
        size += entry.size();
        if index + 1 == records.len() || size >= STRETCH_BYTES {
            size = 0;
            rows.extend(std::mem::take(&mut stretch).into_iter().map(|(family, frames)| {
                (entry.position.cast_signed(), family.to_owned(), row::compressed(&frames))
            }));
        }
    }
    rows
}

impl Postgres {
    /// The sound records among the first of `positions`.
    async fn fetch(
        &self,
        family: Option<&str>,
        positions: &[u64],
        budget: usize,
    ) -> Result<HashMap<u64, Option<Entry>>, StoreError> {
        let most = budget.saturating_mul(SPREAD).clamp(1, MOST_FETCHED) as i64;
        let rows = self
            .0
            .for_reads
            .query(READ, parameters![signed(positions), family.map(str::to_owned), most])
            .await?;
        let mut wanted: HashMap<_, _> = positions.iter().map(|position| (*position, None)).collect();
        for stored in rows {
            for frame in row::frames(&row::unpacked(stored.get(0))) {
                wanted.entry(frame.position).and_modify(|entry| *entry = frame.checked().or(entry.take()));
            }
        }
        Ok(wanted)
    }
}

#[async_trait]
impl Log for Postgres {
    async fn recover(&self) -> Result<u64, StoreError> {
        let rows = self.0.for_appends.query("select position from docket.head", Vec::new()).await?;
        Ok(rows.first().map_or(0, |row| row.get::<_, i64>(0).cast_unsigned()))
    }

    async fn append(&self, Batch { records, roots, erases }: Batch<'_>) -> Result<(), StoreError> {
        let Some((_, first)) = records.first() else { return Ok(()) };
        let (lasts, families, frames) = rows(records);
        let (after, [before, root]) = (first.position.cast_signed() - 1, roots.map(|root| root.0.to_vec()));
        let mut rest = parameters![after, before, root, lasts, families, frames];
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
        family: Option<&str>,
        positions: &[u64],
        mut budget: usize,
    ) -> Result<Vec<Entry>, StoreError> {
        let (mut found, mut fetched) = (Vec::new(), HashMap::<_, Option<Entry>>::new());
        for (index, position) in positions.iter().enumerate() {
            if fetched.get(position).is_none_or(Option::is_none) {
                fetched = self.fetch(family, &positions[index..], budget).await?;
            }
            let entry = fetched[position]
                .clone()
                .ok_or_else(|| StoreError::damaged(*position, "it is missing or fails its checksum"))?;
            budget = budget.saturating_sub(found.push_mut(entry).size());
            if budget == 0 {
                break;
            }
        }
        Ok(found)
    }

    async fn pack(&self) -> Result<bool, StoreError> {
        Ok(false)
    }

    async fn close(&self) {}
}
