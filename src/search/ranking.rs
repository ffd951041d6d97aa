//! BM25, with Fagin's threshold algorithm: each term's documents are read from the heaviest down, and only
//! until none that is unread could make the page. So a common word costs no more than a rare one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::{HashMap, HashSet};

const K1: f64 = 1.2;
const B: f64 = 0.75;
/// Weights are whole numbers, so that a score and its bound agree in whatever order they are summed.
const WEIGHT_OF_ONE: f64 = 1e12;

/// All that a term's weight in a document depends on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    times: u32,
    length: u32,
}

#[derive(Default)]
pub struct Ranking {
    term_numbers: HashMap<String, u32>,
    /// For each term, its documents in groups of one shape.
    postings: Vec<Vec<(Shape, Vec<u32>)>>,
    /// For each document, its terms in order.
    documents: Vec<Box<[u32]>>,
    total_length: u64,
}

/// A term of the question.
struct Asked<'a> {
    number: u32,
    rarity: f64,
    /// The weight and the documents of each group that is not read to its end, the heaviest last.
    unread: Vec<(u64, &'a [u32])>,
}

impl Asked<'_> {
    /// The weight and the number of its next document.
    fn peek(&self) -> Option<(u64, u32)> {
        self.unread.last().and_then(|(weight, documents)| Some((*weight, *documents.last()?)))
    }

    fn next(&mut self) -> Option<u32> {
        let (_, documents) = self.unread.last_mut()?;
        let next = documents.split_off_last().copied();
        self.unread.pop_if(|(_, documents)| documents.is_empty());
        next
    }
}

impl Ranking {
    /// Documents are numbered from 0, in the order that they are added.
    pub fn add(&mut self, terms: Vec<String>) {
        let number_of = |term| {
            let unused = self.term_numbers.len() as u32;
            *self.term_numbers.entry(term).or_insert(unused)
        };
        let mut terms: Box<[u32]> = terms.into_iter().map(number_of).collect();
        terms.sort_unstable();
        self.postings.resize_with(self.term_numbers.len(), Vec::new);
        for same in terms.chunk_by(PartialEq::eq) {
            let groups = &mut self.postings[same[0] as usize];
            let (shape, document) =
                (Shape { times: same.len() as u32, length: terms.len() as u32 }, self.documents.len() as u32);
            match groups.binary_search_by_key(&shape, |(shape, _)| *shape) {
                Ok(found) => groups[found].1.push(document),
                Err(place) => groups.insert(place, (shape, vec![document])),
            }
        }
        self.total_length += terms.len() as u64;
        self.documents.push(terms);
    }

    /// The best documents that pass, and of equals the newest.
    pub fn best(&self, terms: &[String], most: usize, mut passes: impl FnMut(usize) -> bool) -> Vec<usize> {
        let mut asked = self.ask(terms);
        let (mut seen, mut page) = (HashSet::default(), BinaryHeap::new());
        while let Some(bound) = best_unread(&asked)
            && (page.len() < most || page.peek().is_some_and(|Reverse(worst)| *worst < bound))
            && let Some(document) = asked.iter_mut().max_by_key(|term| term.peek()).and_then(Asked::next)
        {
            if seen.insert(document) && passes(document as usize) {
                page.push(Reverse((self.score(document, &asked), document)));
                if page.len() > most {
                    page.pop();
                }
            }
        }
        page.into_sorted_vec().into_iter().map(|Reverse((_, document))| document as usize).collect()
    }

    /// In the order of their numbers.
    fn ask(&self, terms: &[String]) -> Vec<Asked<'_>> {
        let mut numbers: Vec<u32> =
            terms.iter().filter_map(|term| self.term_numbers.get(term)).copied().collect();
        numbers.sort_unstable();
        numbers.dedup();
        let asked = |number: u32| {
            let groups = &self.postings[number as usize];
            let having = groups.iter().map(|(_, documents)| documents.len()).sum::<usize>() as f64;
            let rarity = ((self.documents.len() as f64 - having + 0.5) / (having + 0.5)).ln_1p();
            let mut unread: Vec<_> = groups
                .iter()
                .map(|(shape, documents)| (self.weight(rarity, *shape), &documents[..]))
                .collect();
            unread.sort_unstable_by_key(|(weight, _)| *weight);
            Asked { number, rarity, unread }
        };
        numbers.into_iter().map(asked).collect()
    }

    fn score(&self, document: u32, asked: &[Asked]) -> u64 {
        let terms = &self.documents[document as usize];
        let weight = |same: &[u32]| {
            let term = &asked[asked.binary_search_by_key(&same[0], |term| term.number).ok()?];
            Some(self.weight(term.rarity, Shape { times: same.len() as u32, length: terms.len() as u32 }))
        };
        terms.chunk_by(PartialEq::eq).filter_map(weight).sum()
    }

    fn weight(&self, rarity: f64, Shape { times, length }: Shape) -> u64 {
        let (times, mean_length) = (f64::from(times), self.total_length as f64 / self.documents.len() as f64);
        let saturated = times * (K1 + 1.0) / (times + K1 * (1.0 - B + B * f64::from(length) / mean_length));
        (WEIGHT_OF_ONE * rarity * saturated) as u64
    }
}

/// The highest score and number that an unread document could have: one that is next for every term.
fn best_unread(asked: &[Asked]) -> Option<(u64, u32)> {
    asked
        .iter()
        .filter_map(Asked::peek)
        .reduce(|(sum, newest), (weight, next)| (sum + weight, newest.min(next)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn text() -> impl Strategy<Value = Vec<String>> {
        prop::collection::vec("[a-f]", 1..7)
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn gives_what_scoring_every_document_would(
            texts in prop::collection::vec(text(), 1..120), question in text(), most in 1..12usize,
        ) {
            let mut ranking = Ranking::default();
            texts.iter().for_each(|text| ranking.add(text.clone()));
            let (asked, passes) = (ranking.ask(&question), |document: usize| document % 5 != 1);
            let mut all: Vec<_> = (0..texts.len()).map(|it| (ranking.score(it as u32, &asked), it)).collect();
            all.retain(|(score, document)| *score > 0 && passes(*document));
            all.sort_unstable_by_key(|scored| Reverse(*scored));
            let expected: Vec<_> = all.into_iter().take(most).map(|(_, document)| document).collect();
            prop_assert_eq!(ranking.best(&question, most, passes), expected);
        }
    }

    #[test]
    fn reads_a_page_of_documents_however_many_match() {
        let words = |text: &str| text.split(' ').map(String::from).collect::<Vec<_>>();
        let mut ranking = Ranking::default();
        (0..50_000).for_each(|n| ranking.add(words(&format!("retry the payment item{}", n % 5000))));
        for question in ["the", "retry the payment", "retry the payment item77"] {
            let mut read = 0;
            let page = ranking.best(&words(question), 10, |_| {
                read += 1;
                true
            });
            assert_eq!((page.len(), read), (10, 10), "{question}");
        }
    }
}
