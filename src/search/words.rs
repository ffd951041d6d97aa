//! From a text to the terms that it is found by.

use std::sync::LazyLock;

use regex::Regex;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Indexing,
    Asking,
}

/// Scripts that put no space between words, or none before their particles.
fn is_unspaced(letter: char) -> bool {
    matches!(letter as u32, 0x0E00..=0x0EFF | 0x3005 | 0x3041..=0x30FA | 0x30FC | 0x3400..=0x9FFF | 0xAC00..=0xD7AF | 0x20000..=0x323AF)
}

/// A soft hyphen counts too. From Devanagari on, a mark is part of a word's spelling.
fn is_accent(letter: char) -> bool {
    letter == '\u{ad}' || letter < '\u{900}' && is_combining_mark(letter)
}

/// Topics that differ only in case, accents or the space around them are one.
pub fn fold_topic(topic: &str) -> String {
    folded(topic.trim())
}

/// Without case, accents or variants of width.
fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let bare: String = text.nfkd().filter(|letter| !is_accent(*letter)).nfc().collect();
    // These letters do not come apart into a base and an accent.
    let plain = [
        ("ß", "ss"),
        ("ø", "o"),
        ("ł", "l"),
        ("đ", "d"),
        ("æ", "ae"),
        ("œ", "oe"),
        ("ı", "i"),
        ("ς", "σ"),
        ("’", "'"),
    ];
    plain.iter().fold(bare.to_lowercase(), |text, (letter, plain)| text.replace(letter, plain))
}

/// Any punctuation parts words, as in `config.yaml`. A lone letter at an apostrophe is none, as in `l'école` or `Ann's`.
fn words(text: &str) -> impl Iterator<Item = &str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[a-z](?:\+\+|#)|[\pL\pN][\pL\pN\pM]*(?:'\pL+)*|\p{Extended_Pictographic}")
            .expect("it is valid")
    });
    let found = WORD.find_iter(text).map(|found| found.as_str());
    found.flat_map(|word| word.split('\'').filter(move |part| *part == word || part.chars().nth(1).is_some()))
}

/// Words by their English stems, and unspaced text by its pairs of letters.
pub fn terms(text: &str, purpose: Purpose) -> Vec<String> {
    let (text, stemmer) = (folded(text), Stemmer::create(Algorithm::English));
    let spaced = text.split(is_unspaced).flat_map(words);
    let mut terms: Vec<String> = spaced.map(|word| stemmer.stem(word).into()).collect();
    for run in text.split(|letter| !is_unspaced(letter)).filter(|run| !run.is_empty()) {
        let letters: Vec<char> = run.chars().collect();
        terms.extend(letters.windows(2).map(String::from_iter));
        // A word may be one letter, but a longer question is not answered by one letter of it.
        if purpose == Purpose::Indexing || letters.len() == 1 {
            terms.extend(letters.into_iter().map(String::from));
        }
    }
    terms
}
