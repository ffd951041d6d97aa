//! One owner's memories by term, by scope and by topic.

use docket_contracts::autonomy::PolicyScope;
use docket_contracts::memory::{Memory, MemoryStatus, MemoryText};
use docket_contracts::{Id, Time};
use foldhash::HashMap;
use smallvec::SmallVec;

use super::ranking::{Ranking, Term};
use super::words::{Purpose, fold_topic, terms};

/// Of a longer question, the rarest count.
const MOST_TERMS_ASKED: usize = 64;
const MOST_SPELLINGS: usize = 1 << 15;
const LONGEST_SPELLING: usize = 32;

struct Document {
    id: Id,
    status: MemoryStatus,
    retrievable_until: Option<Time>,
}

impl Document {
    fn new(id: Id, memory: &Memory) -> Self {
        Self { id, status: memory.status, retrievable_until: memory.retrievable_until() }
    }
}

/// The memories of one scope, or of all.
struct Shelf {
    mark: Term,
    documents: Vec<u32>,
}

/// Which memories a search may give.
pub struct Within<'a> {
    /// None stands for every scope.
    pub scopes: &'a [Option<PolicyScope>],
    pub now: Time,
}

#[derive(Default)]
pub struct Index {
    /// In the order of their ids.
    documents: Vec<Document>,
    ranking: Ranking,
    terms: HashMap<String, Term>,
    /// The terms of what has stood between two spaces. Most of it comes again, and is then not folded and stemmed anew.
    spellings: HashMap<Box<str>, SmallVec<[Term; 4]>>,
    shelves: HashMap<Option<PolicyScope>, Shelf>,
    by_topic: HashMap<String, Vec<u32>>,
    erased: usize,
}

impl Index {
    pub(super) fn add(&mut self, id: Id, memory: &Memory, text: &MemoryText) {
        let (number, mut terms) = (self.documents.len() as u32, Vec::new());
        for spelling in
            [&text.content.0].into_iter().chain(&text.topic).flat_map(|text| text.split_ascii_whitespace())
        {
            self.spell(spelling, &mut terms);
        }
        let marks = [None, Some(memory.scope.clone())].map(|scope| {
            let new = || Shelf { mark: self.ranking.new_term(), documents: Vec::new() };
            let shelf = self.shelves.entry(scope).or_insert_with(new);
            shelf.documents.push(number);
            shelf.mark
        });
        self.ranking.add(terms, &marks);
        if let Some(topic) = &text.topic {
            self.by_topic.entry(fold_topic(topic)).or_default().push(number);
        }
        self.documents.push(Document::new(id, memory));
    }

    fn spell(&mut self, spelling: &str, out: &mut Vec<Term>) {
        if let Some(known) = self.spellings.get(spelling) {
            return out.extend_from_slice(known);
        }
        let (start, number) =
            (out.len(), |term| *self.terms.entry(term).or_insert_with(|| self.ranking.new_term()));
        out.extend(terms(spelling, Purpose::Indexing).into_iter().map(number));
        if spelling.len() <= LONGEST_SPELLING && self.spellings.len() < MOST_SPELLINGS {
            self.spellings.insert(spelling.into(), out[start..].into());
        }
    }

    pub(super) fn update(&mut self, id: Id, memory: &Memory) {
        if let Ok(number) = self.documents.binary_search_by(|document| document.id.cmp(&id)) {
            self.erased += usize::from(!memory.status.has_content());
            self.documents[number] = Document::new(id, memory);
        }
    }

    /// How many memories it has.
    pub fn size(&self) -> u64 {
        self.documents.len() as u64
    }

    /// Whether so much of it is erased that it is better made anew.
    pub(super) fn is_worn(&self) -> bool {
        2 * self.erased > self.documents.len()
    }

    /// The oldest first, from after an id.
    pub fn on_topic(&self, topic: &str, status: Option<MemoryStatus>, after: &str, most: usize) -> Vec<Id> {
        let numbers = self.by_topic.get(&fold_topic(topic)).map_or(&[][..], |numbers| numbers);
        let start = numbers.partition_point(|number| *self.document(*number).id <= *after);
        let passes = |its: MemoryStatus| its.has_content() && status.is_none_or(|status| status == its);
        self.ids(
            numbers[start..]
                .iter()
                .copied()
                .filter(|number| passes(self.document(*number).status))
                .take(most),
        )
    }

    pub fn newest(&self, within: &Within, most: usize) -> Vec<Id> {
        let mut numbers = Vec::new();
        for shelf in self.shelves(within) {
            numbers.extend(
                shelf
                    .documents
                    .iter()
                    .rev()
                    .filter(|number| self.is_retrievable(**number, within))
                    .take(most),
            );
        }
        numbers.sort_unstable();
        self.ids(numbers.into_iter().rev().take(most))
    }

    /// The best matches first, and of equals the newest.
    pub fn search(&self, question: &str, within: &Within, most: usize) -> Vec<Id> {
        let mut asked: Vec<Term> = terms(question, Purpose::Asking)
            .iter()
            .filter_map(|term| self.terms.get(term))
            .copied()
            .collect();
        asked.sort_unstable_by_key(|term| (self.ranking.documents_with(*term), *term));
        asked.dedup();
        asked.truncate(MOST_TERMS_ASKED);
        let marks: Vec<Term> = self.shelves(within).map(|shelf| shelf.mark).collect();
        self.ids(self.ranking.best(&asked, &marks, most, |number| self.is_retrievable(number, within)))
    }

    fn shelves(&self, within: &Within) -> impl Iterator<Item = &Shelf> {
        within.scopes.iter().filter_map(|scope| self.shelves.get(scope))
    }

    fn is_retrievable(&self, number: u32, within: &Within) -> bool {
        self.document(number).retrievable_until > Some(within.now)
    }

    fn document(&self, number: u32) -> &Document {
        &self.documents[number as usize]
    }

    fn ids(&self, numbers: impl IntoIterator<Item = u32>) -> Vec<Id> {
        numbers.into_iter().map(|number| self.document(number).id.clone()).collect()
    }
}
