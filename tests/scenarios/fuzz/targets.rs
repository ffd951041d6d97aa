//! What must hold of each parser for any bytes at all, besides that it does not panic.

use std::path::Path;
use std::sync::LazyLock;

use docket::agents::naming;
use docket::operation::json::Json;
use docket::operation::scrub;
use docket::work::edit;
use docket::work::file::WorkFile;
use docket::work::layout::{Role, Shelf};
use docket_log_format::record::Place;
use docket_log_format::{Checkpoint, Hash, Record, SigningKey, verify};
use docket_projections::repo::Edit;
use docket_projections::views::MemoryViews;
use docket_projections::{Head, Parser};

pub static KEY: LazyLock<SigningKey> = LazyLock::new(|| SigningKey::new("fuzz", &[7; 32]));

pub fn signed() -> Checkpoint {
    Checkpoint { origin: "fuzz".into(), size: 3, root: Hash([9; 32]) }
}

/// An edit that succeeds changes that one field of that one record, and no byte outside its block.
pub fn task_file(bytes: &[u8]) {
    let outline = |file: &WorkFile| {
        let facts = file
            .records
            .iter()
            .map(|it| (it.id.clone(), it.title.clone(), it.depends_on.clone(), it.status.clone()));
        facts.collect::<Vec<_>>()
    };
    for role in [Role::Workplan, Role::Task(Shelf::Open), Role::Settings] {
        let before = WorkFile::parse(role, bytes);
        let Some(last) = before.records.last() else { continue };
        for (field, new) in
            [("status", Some("done")), ("blocking_reason", Some("a: \"b\"\n")), ("blocking_reason", None)]
        {
            let record = Some((last.id.clone(), last.occurrence));
            let edit = Edit { record, field: field.into(), old: None, new: new.map(String::from) };
            let Ok(edited) = edit::apply(role, bytes, &[edit]) else { continue };
            let (after, mut expected) = (WorkFile::parse(role, &edited), outline(&before));
            match field {
                "status" => expected.last_mut().unwrap().3 = "done".into(),
                _ => assert_eq!(
                    after.records.last().and_then(|it| it.blocking_reason.as_deref()).map(str::trim),
                    new.map(str::trim)
                ),
            }
            assert_eq!(outline(&after), expected);
            assert!(
                edited.starts_with(&bytes[..last.block.start]) && edited.ends_with(&bytes[last.block.end..])
            );
        }
    }
}

/// Only what the key has signed opens.
pub fn checkpoint(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    assert!(KEY.verifier().open(&text).ok().is_none_or(|opened| opened == signed()));
    let _ = (text.parse::<docket_log_format::VerifierKey>(), text.parse::<SigningKey>());
}

/// Gives the lines of the records, and apart from them the contents, if it verifies.
pub fn export(bytes: &[u8], key: &docket_log_format::VerifierKey) -> Option<[Vec<Vec<u8>>; 2]> {
    let (mut verifier, mut lines, mut contents) =
        (verify::Verifier::open(bytes, None).ok()?, Vec::new(), Vec::new());
    while let Some(item) = verifier.read().ok()? {
        match item {
            verify::Item::Record(line) => lines.push(line.to_vec()),
            verify::Item::Content(content) => contents.push(content.bytes),
            verify::Item::Gap => {}
        }
    }
    verifier.close(key).ok().map(|_| [lines, contents])
}

/// The quick reader agrees with serde on all that serde takes.
pub fn record(line: &[u8]) {
    if let Ok(expected) = serde_json::from_slice::<Record>(line) {
        assert_eq!(Record::parse(line).ok().as_ref(), str::from_utf8(line).ok().and(Some(&expected)));
        assert!(
            Place::parse(line).is_ok_and(
                |it| (it.position, it.seq, &it.kind) == (expected.position, expected.seq, &expected.kind)
            ) || str::from_utf8(line).is_err()
        );
    }
    if let Ok(step) = Parser::default().parse(line, line.len()) {
        let _ = step(&mut Head::default(), &mut MemoryViews::new());
    }
}

/// Whatever comes after it, a push on the first line is external.
pub fn shell(bytes: &[u8]) {
    let is_external = |command: String| {
        let arguments = Json::object([("command", Json::String(command.into()))]);
        naming::name("Bash", &arguments, Path::new("/"), &[]).unwrap().external
    };
    let text = String::from_utf8_lossy(bytes);
    is_external(text.to_string());
    assert!(is_external(format!("git push\n{text}")));
}

/// A body comes back as it was meant, and scrubbed it is still JSON.
pub fn body(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    scrub::cleaned(&text);
    if let Ok(mut json) = Json::parse(&text) {
        assert_eq!(Json::parse(str::from_utf8(&json.to_bytes()).unwrap()).as_ref().ok(), Some(&json));
        scrub::value(&mut json);
        Json::parse(str::from_utf8(&json.to_bytes()).unwrap()).unwrap();
    }
}
