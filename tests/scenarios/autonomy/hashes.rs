//! The hash that ties an approval to a call.

use std::collections::BTreeMap;

use docket::operation::canonical::{OutOfRange, argument_hash, canonical};
use docket::operation::json::Json;

use super::*;

fn canonical_text(text: &str) -> String {
    String::from_utf8(canonical(&Json::parse(text).unwrap()).unwrap()).unwrap()
}

#[test]
#[ignore = "needs the folder of outside test data in DOCKET_CORPUS"]
fn corpus_of_rfc_8785_documents() {
    let folder = std::env::var("DOCKET_CORPUS").expect("DOCKET_CORPUS is set");
    let archive = std::fs::File::open(std::path::Path::new(&folder).join("rfc8785.tar.gz")).unwrap();
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(archive));
    let read = |entry: tar::Entry<_>| {
        (entry.path().unwrap().display().to_string(), std::io::read_to_string(entry).unwrap())
    };
    let files: BTreeMap<_, _> = archive.entries().unwrap().map(Result::unwrap).map(read).collect();
    let inputs: Vec<_> =
        files.iter().filter(|(path, _)| path.contains("/input/") && path.ends_with(".json")).collect();
    assert_eq!(inputs.len(), 6);
    for (path, input) in inputs {
        assert_eq!(canonical_text(input), files[&path.replace("/input/", "/output/")], "{path}");
    }
}

#[test]
fn numbers_take_one_form_and_large_integers_keep_every_digit() {
    let sent = "[1.0, -0, 1e2, 1E21, 0.0000001, 9007199254740992, 9007199254740993, -123456789012345678901234567890]";
    assert_eq!(
        canonical_text(sent),
        "[1,0,100,1e+21,1e-7,9007199254740992,9007199254740993,-123456789012345678901234567890]"
    );
    assert_eq!(canonical(&Json::parse("1e400").unwrap()), Err(OutOfRange));
}

#[test]
fn an_approval_for_one_large_id_does_not_release_its_neighbour() {
    let site = Site::new();
    let server = site.serve();
    let [approved, neighbour] = [9007199254740993u64, 9007199254740992].map(|id| {
        let hash = argument_hash("shell", &Json::parse(&format!(r#"{{"id": {id}}}"#)).unwrap()).unwrap();
        Call::external("r1", "").with("argument_hash", &*hash)
    });
    let mut body = approved.approval_body();
    body["request"]["arguments"] = json!({"id": 9007199254740992u64});
    server.worker().post("/hux/v1/approvals", &body).refused(
        422,
        "unprocessable",
        "not that of the tool and arguments",
    );
    body["request"]["arguments"] = json!({"id": 9007199254740993u64});
    assert_eq!(server.alice().choose(&server.worker().ask_with(&body), "once").expect(200)["verified"], true);
    assert_eq!(
        [&neighbour, &approved].map(|call| server.worker().gate(call)),
        ["approval_required", "approved"]
    );
}
