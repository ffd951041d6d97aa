use std::sync::atomic::Ordering::SeqCst;

use pollster::block_on;

use super::connection::parameters;
use super::{Postgres, signed};
use crate::store::StoreError;
use crate::store::vault::{BLANK, Slot, Vault};

macro_rules! fenced {
    ($writes:literal) => {
        concat!(
            "with fenced as (select from docket.head where term = $1 and holder = $2 for share), ",
            $writes
        )
    };
}

const PUT_SLOTS: &str = fenced!(
    "put as (
        insert into docket.keys select $3::bigint + n - 1, slot from fenced, unnest($4::bytea[]) with ordinality as slots (slot, n)
        on conflict (id) do nothing
    ) select from fenced"
);
const DESTROY: &str = fenced!(
    "erased as (update docket.keys set slot = null from fenced where id = any($3) and slot is not null returning 1),
    removed as (delete from docket.blobs using fenced where id = any($3))
    select from erased limit 1"
);
/// It is not fenced, since that would hold appends up. A blob that no record comes to refer to is swept away.
const PUT_BLOB: &str = "insert into docket.blobs values ($1, $2)";

impl Vault for Postgres {
    fn recover(&self) -> Result<u64, StoreError> {
        let rows =
            block_on(self.0.for_keys.query("select coalesce(max(id), 0) from docket.keys", Vec::new()))?;
        Ok(rows[0].get::<_, i64>(0).cast_unsigned())
    }

    fn slot(&self, id: u64) -> Result<Slot, StoreError> {
        let rows = block_on(
            self.0
                .for_keys
                .query("select slot from docket.keys where id = $1", parameters![id.cast_signed()]),
        )?;
        Ok(rows.first().and_then(|row| row.get::<_, Option<&[u8]>>(0)?.try_into().ok()).unwrap_or(BLANK))
    }

    fn put_slots(&self, first: u64, slots: &[Slot]) -> Result<(), StoreError> {
        let slots: Vec<_> = slots.iter().map(|slot| (*slot != BLANK).then(|| slot.to_vec())).collect();
        let put =
            block_on(self.0.fenced(&self.0.for_keys, PUT_SLOTS, parameters![first.cast_signed(), slots]))?;
        put.map(drop).ok_or(StoreError::NotLeading)
    }

    fn sync(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// A follower has nothing to do: what a record erases went in that record's own transaction.
    fn destroy(&self, ids: &[u64]) -> Result<bool, StoreError> {
        Ok(self.0.term.load(SeqCst) > 0
            && block_on(self.0.fenced(&self.0.for_keys, DESTROY, parameters![signed(ids)]))?.is_some())
    }

    fn put_blob(&self, id: u64, sealed: &[u8]) -> Result<(), StoreError> {
        block_on(self.0.for_blobs.query(PUT_BLOB, parameters![id.cast_signed(), sealed.to_vec()])).map(drop)
    }

    fn blob(&self, id: u64) -> Result<Option<Vec<u8>>, StoreError> {
        let rows = block_on(
            self.0
                .for_blobs
                .query("select sealed from docket.blobs where id = $1", parameters![id.cast_signed()]),
        )?;
        Ok(rows.first().map(|row| row.get(0)))
    }

    fn blob_ids(&self) -> Result<Vec<u64>, StoreError> {
        let rows = block_on(self.0.for_reads.query("select id from docket.blobs", Vec::new()))?;
        Ok(rows.iter().map(|row| row.get::<_, i64>(0).cast_unsigned()).collect())
    }
}
