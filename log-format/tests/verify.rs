//! The verifier against exports that were tampered with.

use docket_log_format::export::{Filters, Header, Line};
use docket_log_format::record::commitment;
use docket_log_format::verify::{Fault, Verified, verify};
use docket_log_format::{Checkpoint, ContentRef, Record, SigningKey, Tree};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::value::RawValue;

const ORIGIN: &str = "docket/example";

fn key() -> SigningKey {
    SigningKey::new(ORIGIN, &[7; 32])
}

/// Four records: two with content, under keys 1 and 2, then one that erases key 1, then one more.
fn export(with_content: bool, word: &str) -> (Vec<String>, Tree) {
    let actor = RawValue::from_string(r#"{"type":"service","id":"svc-example"}"#.into()).unwrap();
    let (mut out, mut tree) = (Vec::new(), Tree::default());
    Line::Header(Header {
        format_version: 1,
        origin: ORIGIN.into(),
        content: with_content,
        filters: Filters::default(),
        store: None,
    })
    .write(&mut out);
    for (position, family, seq) in
        [(1, "activity", 1), (2, "activity", 2), (3, "privacy", 1), (4, "audit", 1)]
    {
        let salt = [position as u8; 32];
        let record = Record::<_> {
            position,
            family: family.into(),
            seq,
            kind: "example".into(),
            at: format!("2027-01-01T00:00:0{position}.000Z").into(),
            correlation_id: "c1".into(),
            actor: docket_log_format::record::Raw(actor.get()),
            identity: None,
            data: serde_json::json!({"word": word}),
            content: (position <= 2)
                .then(|| ContentRef { key: position, commitment: commitment(&salt, b"hello") }),
            erases: if position == 3 { vec![1] } else { vec![] },
        };
        let mut line = Vec::new();
        record.write(&mut line);
        tree.push(&line);
        out.extend(line.iter().chain(b"\n"));
        if with_content && position == 2 {
            Line::content(position, &salt, b"hello", None).write(&mut out);
        }
    }
    Line::Checkpoint { note: key().sign(&Checkpoint::of(ORIGIN, &tree)) }.write(&mut out);
    (String::from_utf8(out).unwrap().lines().map(String::from).collect(), tree)
}

fn check(lines: &[String]) -> Result<Verified, Fault> {
    verify(lines.join("\n").as_bytes(), key().verifier(), None).map_err(|failure| failure.fault)
}

#[test]
fn the_format_is_pinned() {
    let (lines, tree) = export(true, "one");
    insta::assert_snapshot!(format!("{}\n\n{}", key().verifier(), lines.join("\n")));
    let verified = check(&lines).unwrap();
    assert_eq!((verified.checkpoint, verified.contents), (Checkpoint::of(ORIGIN, &tree), Some(1)));
    assert_eq!(verified.families["activity"], 2);
}

#[test]
fn a_bom_crlf_and_empty_lines_change_nothing() {
    let (lines, _) = export(true, "one");
    let saved = format!("\u{feff}{}\r\n\r\n", lines.join("\r\n"));
    assert_eq!(verify(saved.as_bytes(), key().verifier(), None).unwrap(), check(&lines).unwrap());
}

#[test]
fn a_removed_moved_or_doubled_record_is_named() {
    let (lines, _) = export(false, "one");
    for position in 1..=4 {
        let mut removed = lines.clone();
        removed.remove(position);
        assert_eq!(check(&removed).unwrap_err().position(), Some(position as u64));

        let mut doubled = lines.clone();
        doubled.insert(position, lines[position].clone());
        assert_eq!(check(&doubled).unwrap_err().position(), Some(position as u64 + 1));

        let mut moved = lines.clone();
        moved.swap(position, position + 1);
        assert_eq!(check(&moved).unwrap_err().position(), Some(position as u64));
    }
}

#[test]
fn every_cut_is_rejected() {
    let whole = export(true, "one").0.join("\n");
    for length in 0..whole.len() {
        assert!(verify(&whole.as_bytes()[..length], key().verifier(), None).is_err(), "cut at {length}");
    }
}

#[test]
fn content_must_match_or_be_erased() {
    let (mut lines, _) = export(true, "one");
    lines[3] = lines[3].replace("aGVsbG8=", "aGVsbGE=");
    assert!(matches!(check(&lines), Err(Fault::ContentChanged { position: 2 })));
    lines.remove(3);
    assert!(matches!(check(&lines), Err(Fault::ContentMissing { position: 2 })));
}

#[test]
fn an_earlier_checkpoint_exposes_a_history_that_was_signed_again() {
    let (honest, _) = export(false, "one");
    let mut prefix = Tree::default();
    honest[1..3].iter().for_each(|line| prefix.push(line.as_bytes()));
    let earlier = Checkpoint::of(ORIGIN, &prefix);
    let against = |lines: &[String]| verify(lines.join("\n").as_bytes(), key().verifier(), Some(&earlier));

    assert!(against(&honest).is_ok());
    let (rewritten, _) = export(false, "two");
    assert!(check(&rewritten).is_ok());
    assert!(matches!(against(&rewritten).unwrap_err().fault, Fault::Rewritten { size: 2 }));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_changed_byte_of_a_record_is_rejected(line in 1..=4usize, at: prop::sample::Index, flip in 1..=255u8) {
        let mut lines: Vec<Vec<u8>> = export(false, "one").0.into_iter().map(String::into_bytes).collect();
        *at.get_mut(&mut lines[line]) ^= flip;
        prop_assert!(verify(&lines.join(&b'\n')[..], key().verifier(), None).is_err());
    }
}
