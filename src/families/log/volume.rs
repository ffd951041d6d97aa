use docket_contracts::access::Scope;
use docket_contracts::log::{
    Family, MAX_VOLUME_STEP_SECONDS, MAX_VOLUME_STEPS, Volume, VolumeQuery, VolumeStep,
};
use docket_contracts::{Code, Error, Time};
use docket_projections::index::by_family;

use crate::operation::*;

pub struct GetVolume(VolumeQuery);

impl Operation for GetVolume {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("log.volume", Method::Get, "/admin/v1/volume", Access::Scope(Scope::LogRead))
            .help("Counts each family's records in equal steps of time, up to now.");

    type Params = VolumeQuery;
    type Body = ();
    /// The times between the steps, the latest first, and the size of the log.
    type Outcome = (Vec<Time>, u64);
    type Reply = Typed<Volume>;

    fn validate(Input { params, .. }: Input<Self>) -> Result<Self, Error> {
        for (field, value, most) in [
            ("steps", params.steps, MAX_VOLUME_STEPS),
            ("step_seconds", params.step_seconds, MAX_VOLUME_STEP_SECONDS),
        ] {
            if !(1..=most).contains(&value) {
                return Err(Code::Invalid.at(field, format!("must be from 1 to {most}")));
            }
        }
        Ok(Self(params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let step = 1000 * i64::from(self.0.step_seconds);
        let end = (decision.transaction.at().millis.div_euclid(step) + 1) * step;
        Ok((
            (0..=self.0.steps.into()).map(|back: i64| Time { millis: end - back * step }).collect(),
            decision.position(),
        ))
    }

    async fn present((edges, mut last): Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        let (store, mut items) = (reading.store(), Vec::new());
        for start in edges.into_iter().skip(1) {
            let before = store.count_while(last, |at| at < start).await?;
            let count = |family: &Family, views: &dyn Views| {
                let list = by_family(family.as_str());
                Ok((family.to_string(), list.index_after(views, last)? - list.index_after(views, before)?))
            };
            let counted = Family::ALL.iter().filter(|_| before < last);
            items.insert(
                0,
                VolumeStep {
                    start,
                    families: store.peek(|views| counted.map(|it| count(it, views)).collect())?,
                },
            );
            last = before;
            tokio::task::yield_now().await;
        }
        Ok(Typed(Volume { items }))
    }
}
