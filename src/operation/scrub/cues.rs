//! The quick look that clears most text. Every secret has a cue, and every cue opens with one of a few dozen spellings.

use std::sync::LazyLock;

use regex::bytes::Regex;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::literal::Extractor;

use super::{compile, names, shapes};

/// How many bytes of a cue's opening are compared.
const PLACES: usize = 4;
/// Openings are looked for in this many groups, each with a bit for each place.
const GROUPS: usize = u64::BITS as usize / PLACES;

pub static CUES: LazyLock<Cues> =
    LazyLock::new(|| Cues::new(&format!("{}|{}", shapes::cues(), names::cue())));

pub struct Cues {
    at_the_start: Regex,
    /// For each byte, the places of each group where no opening has it.
    misfits: [u64; 256],
}

impl Cues {
    fn new(pattern: &str) -> Self {
        let syntax =
            ParserBuilder::new().unicode(false).utf8(false).build().parse(pattern).expect("it is valid");
        let found = Extractor::new().limit_literal_len(PLACES).limit_total(usize::MAX).extract(&syntax);
        let found = found.literals().expect("every cue opens with a literal");
        let mut openings: Vec<_> = found.iter().map(|it| it.as_bytes().to_ascii_lowercase()).collect();
        openings.sort_unstable();
        openings.dedup();

        let mut misfits = [u64::MAX; 256];
        for (index, opening) in openings.iter().enumerate() {
            for (place, byte) in (0..PLACES).flat_map(|place| (0..=u8::MAX).map(move |byte| (place, byte))) {
                if opening.get(place).is_none_or(|its| its.eq_ignore_ascii_case(&byte)) {
                    misfits[usize::from(byte)] &= !(1 << (place * GROUPS + index * GROUPS / openings.len()));
                }
            }
        }
        Self { at_the_start: compile(&format!("^(?:{pattern})")), misfits }
    }

    /// By the shift-or algorithm, which is several times as quick as a regex that has so many openings.
    pub fn any_in(&self, text: &[u8]) -> bool {
        let mut state = u64::MAX;
        let mut ends_an_opening = |byte: &u8| {
            state = state << GROUPS | self.misfits[usize::from(*byte)];
            state < u64::MAX << (GROUPS * (PLACES - 1))
        };
        let mut unread = text.iter();
        while unread.any(&mut ends_an_opening) {
            if self.at_the_start.is_match(&text[text.len() - unread.len() - PLACES..]) {
                return true;
            }
        }
        // The shortest cue may end the text.
        ends_an_opening(&0) && self.at_the_start.is_match(&text[text.len() + 1 - PLACES..])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::super::SUSPECT;
    use super::*;

    #[test]
    fn whatever_a_pattern_matches_has_a_cue() {
        for pattern in SUSPECT.patterns().iter().map(String::as_str).chain([names::ANY.as_str()]) {
            let mut runner = TestRunner::new(Config {
                rng_seed: RngSeed::Fixed(1),
                failure_persistence: None,
                cases: 600,
                ..Config::default()
            });
            // Samples cannot be made for anchors, so some do not match.
            let unanchored = pattern.trim_end_matches('$').replace(r"\b", "").replace("(?m:^|", "(?:");
            let (samples, regex, matched) = (
                prop::string::bytes_regex(&format!("(?-u){unanchored}")).unwrap(),
                compile(pattern),
                std::cell::Cell::new(0),
            );
            let check = |sample: Vec<u8>| {
                matched.update(|count| count + u32::from(regex.is_match(&sample)));
                prop_assert!(CUES.any_in(&sample) || !regex.is_match(&sample), "{}", sample.escape_ascii());
                Ok(())
            };
            runner.run(&samples, check).unwrap();
            assert!(matched.get() > 50, "{pattern}");
        }
    }

    #[test]
    fn ordinary_text_has_none() {
        for text in [
            "",
            "ke",
            "the build passed, and task-1234 is designed at https://example.com/docs",
            "tool_call_id",
        ] {
            assert!(!CUES.any_in(text.as_bytes()), "{text}");
        }
    }
}
