//! One owner's memories by term and by topic, ranked with BM25.

use docket_contracts::Id;
use docket_contracts::memory::{Memory, MemoryText, fold_topic};
use foldhash::HashMap;

use super::words::{Purpose, terms};

const K1: f32 = 1.2;
const B: f32 = 0.75;
const MOST_TERMS_ASKED: usize = 256;

struct Document {
    id: Id,
    /// None once its content is erased.
    memory: Option<Memory>,
}

#[derive(Default)]
pub struct Index {
    /// In the order of their ids.
    documents: Vec<Document>,
    /// Of each document, in terms.
    lengths: Vec<u32>,
    total_length: u64,
    /// From a term to each document that has it, and how often.
    postings: HashMap<String, Vec<(u32, u32)>>,
    by_topic: HashMap<String, Vec<u32>>,
    erased: usize,
}

impl Index {
    pub(super) fn add(&mut self, id: Id, memory: Memory, text: &MemoryText) {
        let number = self.documents.len() as u32;
        let texts = [&text.content.0].into_iter().chain(&text.topic);
        let mut terms: Vec<_> = texts.flat_map(|text| terms(text, Purpose::Indexing)).collect();
        terms.sort_unstable();
        for same in terms.chunk_by(PartialEq::eq) {
            self.postings.entry(same[0].clone()).or_default().push((number, same.len() as u32));
        }
        if let Some(topic) = &text.topic {
            self.by_topic.entry(fold_topic(topic)).or_default().push(number);
        }
        self.total_length += terms.len() as u64;
        self.lengths.push(terms.len() as u32);
        self.documents.push(Document { id, memory: Some(memory) });
    }

    pub(super) fn update(&mut self, id: &Id, memory: Memory) {
        if let Ok(number) = self.documents.binary_search_by(|document| document.id.cmp(id)) {
            self.erased += usize::from(!memory.status.has_content());
            self.documents[number].memory = Some(memory).filter(|it| it.status.has_content());
        }
    }

    /// Whether so much of it is erased that it is better made anew.
    pub(super) fn is_worn(&self) -> bool {
        2 * self.erased > self.documents.len()
    }

    fn passing(&self, number: usize, passes: impl Fn(&Memory) -> bool) -> Option<Id> {
        let Document { id, memory } = &self.documents[number];
        memory.as_ref().is_some_and(passes).then(|| id.clone())
    }

    /// The oldest first, from after an id.
    pub fn on_topic(
        &self,
        topic: &str,
        after: &str,
        most: usize,
        passes: impl Fn(&Memory) -> bool,
    ) -> Vec<Id> {
        let numbers = self.by_topic.get(&fold_topic(topic)).map_or(&[][..], |numbers| numbers);
        let start = numbers.partition_point(|number| *self.documents[*number as usize].id <= *after);
        numbers[start..]
            .iter()
            .filter_map(|number| self.passing(*number as usize, &passes))
            .take(most)
            .collect()
    }

    pub fn newest(&self, most: usize, passes: impl Fn(&Memory) -> bool) -> Vec<Id> {
        (0..self.documents.len())
            .rev()
            .filter_map(|number| self.passing(number, &passes))
            .take(most)
            .collect()
    }

    /// The best matches first, and of equals the newest.
    pub fn search(&self, question: &str, most: usize, passes: impl Fn(&Memory) -> bool) -> Vec<Id> {
        let mut asked = terms(question, Purpose::Asking);
        asked.truncate(MOST_TERMS_ASKED);
        asked.sort_unstable();
        asked.dedup();

        let (count, mut scores) = (self.documents.len() as f32, HashMap::<u32, f32>::default());
        let mean_length = self.total_length as f32 / count;
        for postings in asked.iter().filter_map(|term| self.postings.get(term)) {
            let having = postings.len() as f32;
            let rarity = ((count - having + 0.5) / (having + 0.5)).ln_1p();
            scores.reserve(postings.len().saturating_sub(scores.len()));
            for (number, times) in postings {
                let (times, length) = (*times as f32, self.lengths[*number as usize] as f32 / mean_length);
                *scores.entry(*number).or_default() +=
                    rarity * times * (K1 + 1.0) / (times + K1 * (1.0 - B + B * length));
            }
        }
        // The bits of positive floats sort as the floats do.
        let mut ranked: std::collections::BinaryHeap<_> =
            scores.into_iter().map(|(number, score)| (score.to_bits(), number)).collect();
        std::iter::from_fn(|| ranked.pop())
            .filter_map(|(_, number)| self.passing(number as usize, &passes))
            .take(most)
            .collect()
    }
}
