//! BM25, for 64 documents at a time.
//!
//! Documents of one length share a block, where a term has a bit mask for each number of times that it occurs. So a few
//! operations on masks rule out all of a block that cannot make the page, and only what is left is scored.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

const K1: f64 = 1.2;
const B: f64 = 0.75;
/// Weights are whole numbers, so that a score and its bound agree in whatever order they are summed.
const WEIGHT_OF_ONE: f64 = 1e12;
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

/// A term's postings, which are read from the newest block back.
struct Reader<'a> {
    rarity: f64,
    unread: &'a [Posting],
    here: &'a [Posting],
}

impl Reader<'_> {
    fn next_block(readers: &[Self]) -> Option<u32> {
        readers.iter().filter_map(|reader| reader.unread.last()).map(|posting| posting.block).max()
    }

    fn go_to(&mut self, block: u32) {
        if self.unread.last().is_some_and(|posting| posting.block > block) {
            self.unread = &self.unread[..self.unread.partition_point(|posting| posting.block <= block)];
        }
        let count = self.unread.iter().rev().take_while(|posting| posting.block == block).count();
        (self.unread, self.here) = self.unread.split_at(self.unread.len() - count);
    }

    fn weight(&self, posting: &Posting, damping: f64) -> u64 {
        let times = f64::from(posting.times);
        (self.rarity * times / (times + damping)) as u64
    }

    fn heaviest(&self, damping: f64) -> u64 {
        self.here.last().map_or(0, |posting| self.weight(posting, damping))
    }
}

/// The best so far, as scores with documents.
struct Page {
    most: usize,
    best: BinaryHeap<Reverse<(u64, u32)>>,
}

impl Page {
    /// The least score that puts a document on it.
    fn needs(&self, document: u32) -> u64 {
        let worst = self.best.peek().filter(|_| self.best.len() == self.most);
        worst.map_or(1, |Reverse((score, its))| score + u64::from(document < *its))
    }

    fn add(&mut self, score: u64, document: u32) {
        self.best.push(Reverse((score, document)));
        if self.best.len() > self.most {
            self.best.pop();
        }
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
        let [mut asked, mut marked] =
            [terms, marks].map(|terms| Vec::from_iter(terms.iter().map(|term| self.read(*term))));
        let mut page = Page { most, best: BinaryHeap::new() };
        while let Some(block) = Reader::next_block(&asked).min(Reader::next_block(&marked)) {
            asked.iter_mut().chain(&mut marked).for_each(|reader| reader.go_to(block));
            let Block { length, documents } = &self.blocks[block as usize];
            let (damping, needed) = (self.damping(*length), page.needs(documents[documents.len() - 1]));
            let rivals =
                members(marked.iter().flat_map(|reader| reader.here)) & could_reach(needed, &asked, damping);
            if rivals == 0 {
                continue;
            }
            let mut scores = [0; BLOCK];
            for reader in &asked {
                for posting in reader.here {
                    let weight = reader.weight(posting, damping);
                    places(posting.members & rivals).for_each(|place| scores[place] += weight);
                }
            }
            for place in places(rivals) {
                if scores[place] >= page.needs(documents[place]) && passes(documents[place]) {
                    page.add(scores[place], documents[place]);
                }
            }
        }
        page.best.into_sorted_vec().into_iter().map(|Reverse((_, document))| document).collect()
    }

    fn read(&self, term: Term) -> Reader<'_> {
        let Occurrences { documents, postings } = &self.terms[term as usize];
        let rarity = ((f64::from(self.documents - documents) + 0.5) / (f64::from(*documents) + 0.5)).ln_1p();
        Reader { rarity: WEIGHT_OF_ONE * (K1 + 1.0) * rarity, unread: postings, here: &[] }
    }

    fn damping(&self, length: u32) -> f64 {
        K1 * (1.0 - B + B * f64::from(length) * f64::from(self.documents) / self.total_length as f64)
    }
}

/// Those of a block that no one term keeps from a score, however well they do on the others.
fn could_reach(score: u64, asked: &[Reader], damping: f64) -> u64 {
    let bound: u64 = asked.iter().map(|reader| reader.heaviest(damping)).sum();
    let Some(to_spare) = bound.checked_sub(score) else { return 0 };
    let heavy_enough = |reader: &Reader| match reader.heaviest(damping).saturating_sub(to_spare) {
        0 => u64::MAX,
        least => members(reader.here.iter().filter(|posting| reader.weight(posting, damping) >= least)),
    };
    asked.iter().map(heavy_enough).fold(u64::MAX, |left, enough| left & enough)
}

fn members<'a>(postings: impl Iterator<Item = &'a Posting>) -> u64 {
    postings.fold(0, |all, posting| all | posting.members)
}

/// The newest first.
fn places(mut members: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        members.checked_ilog2().inspect(|place| members ^= 1 << place).map(|place| place as usize)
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
            texts in prop::collection::vec(prop::collection::vec(3..12u32, 1..5).prop_union(prop::collection::vec(3..12u32, 16..20)), 1..700),
            question in prop::sample::subsequence(Vec::from_iter(3..12), 1..6),
            marks in prop::sample::subsequence(&MARKS, 1..4),
            most in 1..12usize,
        ) {
            let (ranking, passes) = (ranking(12, texts.iter().cloned()), |document: u32| document % 5 != 1);
            let scored = |document: u32| score(&texts[document as usize], &question, &ranking);
            let mut all = Vec::from_iter((0..texts.len() as u32).rev());
            all.retain(|it| scored(*it) > 0.0 && passes(*it) && marks.contains(&(it % 3)));
            all.sort_by_cached_key(|it| Reverse((scored(*it) * 1e9).round() as u64));
            all.truncate(most);
            prop_assert_eq!(ranking.best(&question, &marks, most, passes), all);
        }
    }

    #[test]
    fn looks_at_a_page_of_documents_however_many_match() {
        let ranking = ranking(5006, (0..50_000).map(|n| vec![3, 4, 5, 6 + n % 5000]));
        for (question, most_seen) in [(&[3][..], 10), (&[3, 4, 5], 10), (&[3, 4, 5, 77], 20)] {
            let mut seen = 0;
            let page = ranking.best(question, &MARKS, 10, |_| {
                seen += 1;
                true
            });
            assert_eq!((page.len(), seen), (10, most_seen), "{question:?}");
        }
    }
}
