//! An edit changes the named field alone, whatever is around it.

use docket::work::edit;
use docket::work::file::WorkFile;
use docket::work::layout::{Role, Shelf};
use docket_projections::repo::Edit;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};

const NEIGHBOURS: &[&str] = &[
    "title: Größe: prüfen 設定\n",
    "# status: a comment\n",
    "\n",
    "assignee: @sam\n",
    "created: 2026-01-02\n",
    "labels:\n- a\n- 'b: c'\n",
    "nested:\n  blocking_reason: not this one\n",
    "notes: |\n  blocking_reason: nor this\n\n  # nor a comment\n",
    "list: [1,\n  2]   # why\n",
];

/// What stands before the value, the value, and what stands after it.
const SPELLINGS: &[(&str, &str, &str)] = &[
    ("blocking_reason: ", "old", "\n"),
    ("blocking_reason:   ", "old: é", "   # comment\n"),
    ("\"blocking_reason\": ", "\"old \\\" # é\"", " # comment\n"),
    ("blocking_reason : ", "'it''s'", "\n"),
    ("blocking_reason: ", "~", "\n"),
    ("blocking_reason: ", ">-\n  folded\n  lines", "\n"),
    ("blocking_reason: ", "runs\n  on", "\n"),
    ("blocking_reason: # comment\n  ", "below", "\n"),
];

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..Config::default() })]

    #[test]
    fn an_edit_changes_the_named_field_alone(
        (neighbours, split) in (subsequence(NEIGHBOURS, 0..NEIGHBOURS.len()).prop_shuffle(), any::<prop::sample::Index>()),
        (lead, old, trail) in select(SPELLINGS),
        (newline, mark, in_workplan) in (select(&["\n", "\r\n"][..]), select(&["", "\u{feff}"][..]), any::<bool>()),
        new in prop_oneof!["[a-z]\\PC{0,12}[a-z]", "x[ -~\n\r\t\u{85}\u{2028}]{0,20}x", "yes|null|~|12|- a|```|---"],
    ) {
        let (above, below) = neighbours.split_at(split.index(neighbours.len() + 1));
        let (role, id, opening, closing) = match in_workplan {
            true => (Role::Workplan, "W-1-T1", "---\nid: W-1\n---\n# é\n```task\nid: T1\n", "```\nblocking_reason: prose"),
            false => (Role::Task(Shelf::Open), "T-1", "---\nid: T-1\n", "---\nblocking_reason: prose\n"),
        };
        let before = [mark, opening, &above.concat(), lead].concat().replace('\n', newline);
        let after = [trail, &below.concat(), closing].concat().replace('\n', newline);
        let file = [&*before, &old.replace('\n', newline), &after].concat();

        let edit = Edit { record: Some((id.into(), 0)), field: "blocking_reason".into(), old: None, new: Some(new.clone()) };
        let edited = String::from_utf8(edit::apply(role, file.as_bytes(), &[edit]).unwrap()).unwrap();
        let value = edited.strip_prefix(&before).and_then(|rest| rest.strip_suffix(&after));
        prop_assert!(value.is_some_and(|value| !value.contains(['\n', '\r'])), "{edited:?}");
        prop_assert_eq!(WorkFile::parse(role, edited.as_bytes()).records.pop().unwrap().blocking_reason, Some(new));
    }
}
