//! Holds records to their order, and a range of them to being complete.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Fault;
use crate::Record;
use crate::export::Filters;
use crate::record::Place;

#[derive(Default)]
pub(super) struct Order {
    filters: Filters,
    /// Each family's name, its last `seq`, and how many of its records there are.
    families: Vec<(String, u64, u64)>,
    latest: String,
    /// The number of the range's last record: its `seq`, or with no family its position.
    last_of_range: u64,
    has_passed_until: bool,
    /// The position of an export's audit record, and the last `seq` that it gives for the family.
    closing: Option<(u64, u64)>,
}

impl Order {
    pub fn new(filters: &Filters) -> Result<Self, Fault> {
        // Times are compared as text, so one in another form would claim more than is checked.
        let is_a_time = |text: &String| text.len() == "2000-01-01T00:00:00.000Z".len() && text.ends_with('Z');
        let are_sound = filters.since.iter().chain(&filters.until).all(is_a_time)
            && (filters.after.is_none() || filters.pass_a_tail());
        let order =
            Self { filters: filters.clone(), last_of_range: filters.after.unwrap_or(0), ..Self::default() };
        are_sound.then_some(order).ok_or(Fault::BadFilters)
    }

    pub fn follow(&mut self, place: &Place, line: &[u8]) -> Result<(), Fault> {
        let position = place.position;
        let known = self.families.iter().position(|(name, ..)| *name == place.family);
        let index = known.unwrap_or_else(|| {
            self.families.push((place.family.to_string(), 0, 0));
            self.families.len() - 1
        });
        let (_, seq, count) = &mut self.families[index];
        if self.filters == Filters::default() && place.seq != *seq + 1 {
            return Err(Fault::SeqGap { position, expected: *seq + 1, found: place.seq });
        }
        (*seq, *count) = (place.seq, *count + 1);
        if *place.at < *self.latest {
            return Err(Fault::TimeReversed { position });
        }
        place.at.as_ref().clone_into(&mut self.latest);

        match &self.filters.family {
            _ if !self.filters.pass_a_range() => Ok(()),
            None => self.extend_range(place, position),
            Some(family) if *family == place.family => self.extend_range(place, place.seq),
            Some(family) => {
                self.closing = last_seq(line, family).map(|seq| (position, seq));
                Ok(())
            }
        }
    }

    fn extend_range(&mut self, Place { position, at, .. }: &Place, number: u64) -> Result<(), Fault> {
        let (Filters { family, since, until, .. }, expected) =
            (&self.filters, self.last_of_range.saturating_add(1));
        let is_the_one_before = expected == 1 && since.as_deref().is_some_and(|since| **at < *since);
        if number != expected && !is_the_one_before {
            return Err(match family {
                _ if expected == 1 => Fault::OpenEnded("at its start"),
                Some(_) => Fault::SeqGap { position: *position, expected, found: number },
                None => Fault::OutOfPlace { position: expected, found: number },
            });
        }
        (self.last_of_range, self.has_passed_until) =
            (number, until.as_deref().is_some_and(|until| **at > *until));
        self.closing = family.as_ref().filter(|family| *family == AUDIT).map(|_| (*position, number));
        Ok(())
    }

    /// Gives the number of records of each family.
    pub fn close(self, size: u64) -> Result<BTreeMap<String, u64>, Fault> {
        let is_at_the_head = match self.filters.family {
            Some(_) => self.closing == Some((size, self.last_of_range)),
            None => self.last_of_range == size,
        };
        if self.filters.pass_a_range() && !self.has_passed_until && !is_at_the_head {
            return Err(Fault::OpenEnded("at its end"));
        }
        Ok(self.families.into_iter().map(|(name, _, count)| (name, count)).collect())
    }
}

const AUDIT: &str = "audit";

fn last_seq(line: &[u8], family: &str) -> Option<u64> {
    #[derive(Deserialize)]
    struct Data {
        last_seqs: BTreeMap<String, u64>,
    }
    let record = Record::parse(line).ok().filter(|record| record.family == AUDIT)?;
    serde_json::from_str::<Data>(record.data.get()).ok()?.last_seqs.get(family).copied()
}
