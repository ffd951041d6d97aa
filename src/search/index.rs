//! One owner's memories by term and by topic.

use docket_contracts::Id;
use docket_contracts::memory::{Memory, MemoryText};
use foldhash::HashMap;

use super::ranking::Ranking;
use super::words::{Purpose, fold_topic, terms};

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
    ranking: Ranking,
    by_topic: HashMap<String, Vec<u32>>,
    erased: usize,
}

impl Index {
    pub(super) fn add(&mut self, id: Id, memory: Memory, text: &MemoryText) {
        let number = self.documents.len() as u32;
        let texts = [&text.content.0].into_iter().chain(&text.topic);
        self.ranking.add(texts.flat_map(|text| terms(text, Purpose::Indexing)).collect());
        if let Some(topic) = &text.topic {
            self.by_topic.entry(fold_topic(topic)).or_default().push(number);
        }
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
        let best = self
            .ranking
            .best(&asked, most, |number| self.documents[number].memory.as_ref().is_some_and(&passes));
        best.into_iter().map(|number| self.documents[number].id.clone()).collect()
    }
}
