use docket_contracts::repo::{Data, OfUuid, OfWork, WorkRecord};
use docket_contracts::{Code, Error};
use docket_projections::repo::{Indexed, work_by_uuid, work_like};

use super::rules;
use crate::operation::*;

const MOST_ALIKE: usize = 100;

pub struct GetWork(OfWork);

impl Operation for GetWork {
    const DESCRIPTOR: Descriptor = rules::read("GetWorkRecord", "/repo/v0/repos/{repo}/work/{canonical_id}")
        .help("Gives a workplan or task by its id.");

    type Params = OfWork;
    type Body = ();
    type Outcome = rules::Work;
    type Reply = Typed<Data<WorkRecord>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let (views, id) = (decision.views(), self.0.canonical_id.to_lowercase());
        let alike = work_like(&rules::find(&self.0.repo, views)?.registered.slug, &id)
            .page(views, None::<()>, MOST_ALIKE)?;
        let found = alike.into_iter().find(|it| it.entry.canonical_id.to_lowercase() == id);
        only(found, views)
    }

    async fn present(work: rules::Work, reading: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(Data { data: work.records(&reading).await.swap_remove(0) }))
    }
}

pub struct GetWorkByUuid(OfUuid);

impl Operation for GetWorkByUuid {
    const DESCRIPTOR: Descriptor = rules::read("GetWorkRecordByUuid", "/repo/v0/work/{uuid}")
        .help("Gives a workplan or task by its UUID.");

    type Params = OfUuid;
    type Body = ();
    type Outcome = rules::Work;
    type Reply = Typed<Data<WorkRecord>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let found = work_by_uuid(self.0.uuid).first(decision.views())?;
        only(found, decision.views())
    }

    async fn present(work: rules::Work, reading: Reading) -> Result<Self::Reply, Error> {
        Ok(Typed(Data { data: work.records(&reading).await.swap_remove(0) }))
    }
}

fn only(found: Option<Indexed>, views: &dyn Views) -> Result<rules::Work, Error> {
    let found =
        found.ok_or_else(|| Code::NotFound.because("no workplan or task in the index has this id"))?;
    Ok(rules::Work::of(vec![found], views)?)
}
