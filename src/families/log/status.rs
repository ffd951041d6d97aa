use docket_contracts::access::Scope;
use docket_contracts::log::{Disk, Family, FamilySize, Status};
use docket_contracts::{Error, Time};
use docket_projections::Head;

use crate::operation::*;
use crate::store::{Store, StoreError};

const DAY_MILLIS: i64 = 86_400_000;
const WINDOW_MILLIS: i64 = 7 * DAY_MILLIS;
/// The first minutes of a store say little about its days.
const LEAST_SPAN_MILLIS: i64 = DAY_MILLIS / 24;

pub struct GetStatus;

impl Operation for GetStatus {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("log.status", Method::Get, "/admin/v1/status", Access::Scope(Scope::LogRead))
            .help("Gives the log's position, its size by family, and how long the disk will last.");

    type Params = NoParams;
    type Body = ();
    type Outcome = Head;
    type Reply = Typed<Status>;

    fn validate(_: Input<Self>) -> Result<Self, Error> {
        Ok(Self)
    }

    fn decide(self, decision: &mut Decision) -> Result<Head, Error> {
        Ok(decision.transaction.head().clone())
    }

    async fn present(head: Head, reading: Reading) -> Result<Self::Reply, Error> {
        let (store, reserve) = (reading.store(), reading.services.reserve.bytes);
        let folder = store.folder().clone();
        let looked = tokio::task::spawn_blocking(move || {
            Ok::<_, StoreError>((folder.sizes()?, folder.free_and_total()?))
        });
        let ([log, blobs, views], (free, _)) = looked.await.expect("looking does not panic")?;

        let size = |family: &Family| FamilySize { records: head.seq(*family), bytes: head.bytes(*family) };
        // A small store's files are mostly room that is made ahead, which its growth must not be judged by.
        let stored =
            (log + views).min(2 * Family::ALL.iter().map(|family| head.bytes(*family)).sum::<u64>()) + blobs;
        let growth_per_day = (stored as f64 * share_per_day(store, head.position).await?) as u64;
        let days_until_full = free.saturating_sub(reserve).checked_div(growth_per_day);
        Ok(Typed(Status {
            origin: store.manifest().origin.clone(),
            epoch: store.manifest().epoch,
            position: head.position,
            lag: head.position.saturating_sub(store.flushed_position()),
            families: Family::ALL.iter().map(|family| (family.to_string(), size(family))).collect(),
            disk: Disk { log, blobs, views, free, reserve, growth_per_day, days_until_full },
        }))
    }
}

/// The records that have lately come in a day, as a share of all.
async fn share_per_day(store: &Store, size: u64) -> Result<f64, StoreError> {
    let now = store.now().millis;
    let older = store.count_while(size, |at| at < Time { millis: now - WINDOW_MILLIS }).await?;
    let span = (now - store.time_of(1).await?.millis).clamp(LEAST_SPAN_MILLIS, WINDOW_MILLIS);
    Ok((size - older) as f64 / size as f64 * DAY_MILLIS as f64 / span as f64)
}
