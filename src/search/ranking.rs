//! BM25, for 64 documents at a time.
//!
//! Documents of one length share a block, where a term has a bit mask for each number of times that it occurs. Terms are
//! weighed from the rarest on. Before a common one, the documents that can no longer make the page are dropped, as in
//! MaxScore, and then cost it nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

const K1: f64 = 1.2;
const B: f64 = 0.75;
/// What the terms of a question are worth together.
const FULL_SCORE: u32 = u32::MAX / 2;
const BLOCK: usize = u64::BITS as usize;
/// Lengths are rounded to this many bits, so that documents of like lengths share blocks.
const LENGTH_BITS: u32 = 4;

pub type Term = u32;

struct Block {
    length: u32,
    documents: Vec<u32>,
}

/// The documents of a block that have a term that many times.
#[derive(Clone, Copy)]
struct Posting {
    block: u32,
    times: u32,
    members: u64,
}

#[derive(Default)]
struct Occurrences {
    documents: u32,
    /// By block, and then by times.
    postings: Vec<Posting>,
}

#[derive(Default)]
pub struct Ranking {
    terms: Vec<Occurrences>,
    blocks: Vec<Block>,
    /// The newest block of each length.
    open: HashMap<u32, u32>,
    documents: u32,
    total_length: u64,
}

/// One block's part in a search. Scores are whole numbers, so that they and their bounds add up exactly.
struct Race {
    /// Those that can still make the page.
    rivals: u64,
    damping: f64,
    best: u32,
    scores: [u32; BLOCK],
}

impl Race {
    fn weigh(&mut self, posting: &Posting, rarity: u32) {
        let (members, times) = (posting.members & self.rivals, f64::from(posting.times));
        if members != 0 {
            let weight = (f64::from(rarity) * times / (times + self.damping)) as u32 + 1;
            for place in places(members) {
                self.scores[place] += weight;
                self.best = self.best.max(self.scores[place]);
            }
        }
    }

    fn reaching(&self, least: u32) -> u64 {
        if self.rivals == 0 || self.best < least {
            return 0;
        }
        self.rivals & self.scores.iter().rev().fold(0, |all, score| all << 1 | u64::from(*score >= least))
    }
}

impl Ranking {
    pub fn new_term(&mut self) -> Term {
        self.terms.push(Occurrences::default());
        self.terms.len() as Term - 1
    }

    pub fn documents_with(&self, term: Term) -> u32 {
        self.terms[term as usize].documents
    }

    /// Documents are numbered from 0, in the order that they are added. `marks` are terms that only select them.
    pub fn add(&mut self, mut terms: Vec<Term>, marks: &[Term]) {
        let length = rounded(terms.len() as u32);
        let open =
            self.open.get(&length).filter(|block| self.blocks[**block as usize].documents.len() < BLOCK);
        let block = open.copied().unwrap_or(self.blocks.len() as u32);
        if open.is_none() {
            self.open.insert(length, block);
            self.blocks.push(Block { length, documents: Vec::new() });
        }
        let documents = &mut self.blocks[block as usize].documents;
        let members = 1 << documents.len();
        documents.push(self.documents);
        self.documents += 1;
        self.total_length += terms.len() as u64;

        terms.extend(marks);
        terms.sort_unstable();
        for same in terms.chunk_by(PartialEq::eq) {
            let (Occurrences { documents, postings }, times) =
                (&mut self.terms[same[0] as usize], same.len() as u32);
            *documents += 1;
            match postings.binary_search_by_key(&(block, times), |posting| (posting.block, posting.times)) {
                Ok(found) => postings[found].members |= members,
                Err(place) => postings.insert(place, Posting { block, times, members }),
            }
        }
    }

    /// The best documents that have one of the marks and that pass, and of equals the newest.
    pub fn best(
        &self,
        terms: &[Term],
        marks: &[Term],
        most: usize,
        mut passes: impl FnMut(u32) -> bool,
    ) -> Vec<u32> {
        let race = |block: &Block| Race {
            rivals: 0,
            damping: self.damping(block.length),
            best: 0,
            scores: [0; BLOCK],
        };
        let mut races = Vec::from_iter(self.blocks.iter().map(race));
        for posting in marks.iter().flat_map(|mark| &self.terms[*mark as usize].postings) {
            races[posting.block as usize].rivals |= posting.members;
        }
        let scale = f64::from(FULL_SCORE) / terms.iter().map(|term| self.rarity(*term)).sum::<f64>();
        let scaled = |term: &Term| ((scale * self.rarity(*term)).ceil() as u32, &self.terms[*term as usize]);
        let mut asked = Vec::from_iter(terms.iter().map(scaled));
        asked.sort_by_key(|(rarity, _)| Reverse(*rarity));
        // No weight is above its term's rarity.
        let (mut to_come, mut work): (u32, u32) = (asked.iter().map(|(rarity, _)| rarity).sum(), 0);
        for (rarity, term) in asked {
            work += term.documents;
            // Dropping has a cost of its own, and none can be dropped while most of a score is still to come.
            if work > self.documents / 4 && to_come < FULL_SCORE / 2 {
                work = 0;
                if let Some((worst, _)) = self.page(&races, most, to_come + 1, &mut passes).get(most - 1) {
                    races.iter_mut().for_each(|race| race.rivals = race.reaching(worst - to_come));
                }
            }
            term.postings.iter().for_each(|posting| races[posting.block as usize].weigh(posting, rarity));
            to_come -= rarity;
        }
        self.page(&races, most, 1, &mut passes).into_iter().map(|(_, document)| document).collect()
    }

    /// The best so far of those that have `least`, with their scores.
    fn page(
        &self,
        races: &[Race],
        most: usize,
        mut least: u32,
        mut passes: impl FnMut(u32) -> bool,
    ) -> Vec<(u32, u32)> {
        let mut page = BinaryHeap::new();
        for (race, block) in races.iter().zip(&self.blocks).rev() {
            for place in places(race.reaching(least)) {
                let scored = (race.scores[place], block.documents[place]);
                if (page.len() < most || page.peek().is_some_and(|Reverse(worst)| *worst < scored))
                    && passes(scored.1)
                {
                    page.push(Reverse(scored));
                    if page.len() > most {
                        page.pop();
                    }
                    least = page
                        .peek()
                        .filter(|_| page.len() == most)
                        .map_or(least, |Reverse((score, _))| *score);
                }
            }
        }
        page.into_sorted_vec().into_iter().map(|Reverse(scored)| scored).collect()
    }

    fn rarity(&self, term: Term) -> f64 {
        let having = self.documents_with(term);
        ((f64::from(self.documents - having) + 0.5) / (f64::from(having) + 0.5)).ln_1p()
    }

    fn damping(&self, length: u32) -> f64 {
        K1 * (1.0 - B + B * f64::from(length) * f64::from(self.documents) / self.total_length as f64)
    }
}

fn places(mut members: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (members != 0).then(|| members.trailing_zeros() as usize);
        members &= members.wrapping_sub(1);
        place
    })
}

fn rounded(length: u32) -> u32 {
    let dropped = (u32::BITS - length.leading_zeros()).saturating_sub(LENGTH_BITS);
    length >> dropped << dropped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const MARKS: [Term; 3] = [0, 1, 2];

    fn ranking(terms: usize, texts: impl Iterator<Item = Vec<Term>>) -> Ranking {
        let mut ranking = Ranking::default();
        ranking.terms.resize_with(terms, Occurrences::default);
        texts.zip(MARKS.iter().cycle()).for_each(|(text, mark)| ranking.add(text, &[*mark]));
        ranking
    }

    /// Some are in most documents, and some in few.
    fn term() -> impl Strategy<Value = Term> {
        (1..400u32).prop_map(|n| 3 + 2 * (400 / n).ilog2() + n % 2).prop_map(|term| term.min(19))
    }

    /// The formula, as textbooks give it.
    fn score(text: &[Term], question: &[Term], ranking: &Ranking) -> f64 {
        let (count, length) = (f64::from(ranking.documents), f64::from(rounded(text.len() as u32)));
        let weight = |term: &Term| {
            let (times, having) = (
                text.iter().filter(|it| *it == term).count() as f64,
                f64::from(ranking.documents_with(*term)),
            );
            let damping = K1 * (1.0 - B + B * length / (ranking.total_length as f64 / count));
            (1.0 + (count - having + 0.5) / (having + 0.5)).ln() * times * (K1 + 1.0) / (times + damping)
        };
        question.iter().map(weight).sum()
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Config::default() })]

        #[test]
        fn gives_what_scoring_every_document_would(
            texts in prop::collection::vec(prop::collection::vec(term(), 1..5).prop_union(prop::collection::vec(term(), 16..20)), 1..700),
            question in prop::sample::subsequence(Vec::from_iter(3..20), 1..9),
            marks in prop::sample::subsequence(&MARKS, 1..4),
            most in 1..12usize,
        ) {
            let (ranking, passes) = (ranking(20, texts.iter().cloned()), |document: u32| document % 5 != 1);
            let scored = |document: u32| score(&texts[document as usize], &question, &ranking);
            let mut all = Vec::from_iter((0..texts.len() as u32).rev());
            all.retain(|it| scored(*it) > 0.0 && passes(*it) && marks.contains(&(it % 3)));
            all.sort_by_cached_key(|it| Reverse((scored(*it) * 1e9).round() as u64));
            all.truncate(most);
            prop_assert_eq!(ranking.best(&question, &marks, most, passes), all);
        }
    }

    #[test]
    fn looks_at_few_documents_however_many_match() {
        let ranking = ranking(5006, (0..50_000).map(|n| vec![3, 4, 5, 6 + n % 5000]));
        for question in [&[3][..], &[3, 4, 5], &[3, 4, 5, 77]] {
            let mut seen = 0;
            let page = ranking.best(question, &MARKS, 10, |_| {
                seen += 1;
                true
            });
            assert!(page.len() == 10 && seen <= 2 * BLOCK, "{question:?}: {seen}");
        }
    }
}
