//! A place in the log, or in a list of its positions, to read on from.

use docket_contracts::log::Family;
use docket_contracts::page::Order;
use docket_contracts::{Code, Error};
use docket_projections::index::by_family;
use docket_projections::views::List;

use super::{Decision, PAGE_BYTES};
use crate::store::log::Entry;
use crate::store::{Store, StoreError, Topic};

const STEP_RECORDS: usize = 512;
pub(super) const STEP_BYTES: usize = 256 << 10;

/// Bounds the work for a page whose filter passes little; it may then be short, with a `next`.
const MOST_STEPS: usize = 1000;

pub type Filter = Box<dyn Fn(&Entry) -> Result<bool, StoreError> + Send + Sync>;

/// What a cursor and a frame's id count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Numbering {
    /// The place in the list, from 1.
    Seq,
    /// The record's own `seq`, where the list has only some of that family.
    SeqIn(Family),
    Position,
}

/// Some of the log's records.
pub struct Source {
    /// The whole log if none.
    pub list: Option<List>,
    pub filter: Option<Filter>,
    /// The family of them all, if they have one.
    pub family: Option<Family>,
    pub numbering: Numbering,
}

impl Source {
    pub fn of(family: Family, list: List, numbering: Numbering) -> Self {
        Self { list: Some(list), filter: None, family: Some(family), numbering }
    }
}

/// Where a client says that it has got to.
#[derive(Clone, Copy)]
pub struct Resume {
    pub after: u64,
    pub epoch: Option<u64>,
}

impl Resume {
    /// Refuses a cursor that this log cannot have given out.
    pub fn check(self, head: u64, epoch: u64) -> Result<(), Error> {
        if let Some(theirs) = self.epoch.filter(|theirs| *theirs != epoch) {
            let problem = format!("the cursor is from epoch {theirs}, and the store is in epoch {epoch}");
            return Err(Code::Conflict.at("epoch", problem).with("epoch", epoch));
        }
        if self.after > head {
            let problem = format!("the cursor {} is beyond the head, which is {head}", self.after);
            return Err(Code::Conflict.because(problem).with("head", head));
        }
        Ok(())
    }
}

pub struct Cursor {
    source: Source,
    /// Of the next record in the list; the whole log has position N at index N - 1.
    index: u64,
    /// The id of the last record passed, whether or not the filter let it through.
    passed: u64,
    /// Whether the last step reached its bound.
    caught_up: bool,
    /// Going back, `index` is that of the record after the next.
    order: Order,
}

impl Cursor {
    pub fn open(source: Source, resume: Resume, decision: &Decision) -> Result<Self, Error> {
        let views = decision.views();
        let (head, index) = match (&source.list, source.numbering) {
            (Some(list), Numbering::Seq) => (list.len(views)?, resume.after),
            (Some(list), Numbering::Position) => {
                (decision.position(), list.index_after(views, resume.after)?)
            }
            (Some(list), Numbering::SeqIn(family)) => {
                let passed = by_family(family.as_str())
                    .slice(views, resume.after.saturating_sub(1)..resume.after)?
                    .pop();
                (decision.transaction.head().seq(family), list.index_after(views, passed.unwrap_or(0))?)
            }
            (None, _) => (decision.position(), resume.after),
        };
        resume.check(head, decision.transaction.epoch())?;
        Ok(Self { source, index, passed: resume.after, caught_up: false, order: Order::Ascending })
    }

    /// For a source that is numbered by position.
    pub fn after(source: Source, position: u64, store: &Store) -> Result<Self, StoreError> {
        let index = source
            .list
            .as_ref()
            .map_or(Ok(position), |list| store.peek(|views| list.index_after(views, position)))?;
        Ok(Self { source, index, passed: position, caught_up: false, order: Order::Ascending })
    }

    /// Goes back from the record that it was opened after, or if that is 0 from the newest. It is numbered by position.
    pub fn turned_back(self, decision: &Decision) -> Result<Self, Error> {
        let last = self.passed.checked_sub(1).unwrap_or(decision.position());
        let index =
            self.source.list.as_ref().map_or(Ok(last), |list| list.index_after(decision.views(), last))?;
        Ok(Self { index, order: Order::Descending, ..self })
    }

    /// Where it stands, to go back to.
    pub(super) fn place(&self) -> (u64, u64) {
        (self.index, self.passed)
    }

    pub(super) fn go_back_to(&mut self, place: (u64, u64)) {
        ((self.index, self.passed), self.caught_up) = (place, false);
    }

    pub fn is_caught_up(&self) -> bool {
        self.caught_up
    }

    /// What rings when it may have more to read.
    pub fn topic(&self) -> Topic {
        self.source.list.as_ref().map_or(Topic::ANY_RECORD, Topic::of)
    }

    /// A page of the records up to position `until`, and the id to go on from if there are more.
    pub async fn page(
        mut self,
        store: &Store,
        until: u64,
        limit: usize,
    ) -> Result<(Vec<Entry>, Option<u64>), StoreError> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for _ in 0..MOST_STEPS {
            for (_, entry) in
                self.step(store, until, ((limit - entries.len()).min(STEP_RECORDS), STEP_BYTES)).await?
            {
                bytes += entry.size();
                entries.push(entry);
            }
            if self.caught_up || entries.len() == limit || bytes >= PAGE_BYTES {
                break;
            }
            tokio::task::yield_now().await;
        }
        Ok((entries, (!self.caught_up).then_some(self.passed)))
    }

    /// The next records up to position `until`, which is durable, each with its id.
    pub async fn step(
        &mut self,
        store: &Store,
        until: u64,
        (most, bytes): (usize, usize),
    ) -> Result<Vec<(u64, Entry)>, StoreError> {
        // One more than is wanted shows whether there is more.
        let (count, goes_back) = (most as u64 + 1, self.order == Order::Descending);
        let wanted = if goes_back {
            self.index.saturating_sub(count)..self.index
        } else {
            self.index..self.index + count
        };
        let mut positions = match &self.source.list {
            Some(list) => store.peek(|views| list.slice(views, wanted))?,
            None => wanted.map(|index| index + 1).collect(),
        };
        positions.retain(|position| *position <= until);
        if goes_back {
            positions.reverse();
        }
        let entries = match &positions[..positions.len().min(most)] {
            [] => Vec::new(),
            positions => store.read_up_to_damage(self.source.family, positions, bytes).await?,
        };
        self.caught_up = entries.len() == positions.len();

        let mut found = Vec::with_capacity(entries.len());
        for entry in entries {
            self.index = if goes_back { self.index - 1 } else { self.index + 1 };
            self.passed = match self.source.numbering {
                Numbering::Seq => self.index,
                Numbering::SeqIn(_) => entry.record()?.seq,
                Numbering::Position => entry.position,
            };
            if self.source.filter.as_ref().map_or(Ok(true), |filter| filter(&entry))? {
                found.push((self.passed, entry));
            }
        }
        Ok(found)
    }
}
