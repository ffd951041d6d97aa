use base64::prelude::{BASE64_STANDARD, Engine};
use docket_contracts::artifacts::MAX_ARTIFACT_BYTES;
use docket_log_format::Hash;
use rand::{Rng, RngExt, SeedableRng};

use super::*;

fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    rand::rngs::StdRng::seed_from_u64(1).fill_bytes(&mut noise);
    noise
}

fn upload(bytes: &[u8]) -> String {
    format!(r#"{{"title":"large","content_base64":"{}"}}"#, BASE64_STANDARD.encode(bytes))
}

fn download(caller: &Caller, artifact: &Value, version: u64) -> Vec<u8> {
    let path = format!("{}/versions/{version}/content", path_of(artifact));
    caller.open("GET", &path, b"").unwrap().into_body().with_config().limit(u64::MAX).read_to_vec().unwrap()
}

fn blobs(site: &Site) -> usize {
    std::fs::read_dir(site.data("blobs")).unwrap().count()
}

#[test]
fn the_most_bytes_come_back_as_sent_and_one_more_is_refused() {
    let site = Site::new();
    let server = site.serve();
    let bytes = noise(MAX_ARTIFACT_BYTES + 1);
    let refused = server.worker().send("POST", "/hux/v1/artifacts", upload(&bytes)).refused(
        413,
        "too_large",
        "content_base64",
    );
    assert_eq!((&refused["limit"], blobs(&site)), (&json!(MAX_ARTIFACT_BYTES), 0));

    let bytes = &bytes[1..];
    let artifact = server.worker().send("POST", "/hux/v1/artifacts", upload(bytes)).expect(201);
    let hash = format!("sha256:{}", hex::encode(Hash::of(&[bytes]).0));
    assert_eq!(
        artifact["versions"][0]["content_ref"],
        json!({"hash": hash, "bytes": bytes.len(), "mime": "application/octet-stream"})
    );
    server.kill();
    let server = site.serve();
    assert!(download(&server.alice(), &artifact, 1) == bytes);
    site.docket("export --content --out log.jsonl").ok();
    assert_eq!(
        site.docket("verify log.jsonl --log-key docket-data/keys/log.pub --json").json()["contents"],
        2
    );
}

#[test]
fn uploads_that_stall_hold_up_no_other_command_under_the_same_key() {
    use std::io::Read;
    let site = Site::new();
    let server = site.serve();
    let head = server.worker().with("Content-Length", 34 << 20).head("POST", "/hux/v1/artifacts");
    let _stalled: Vec<_> = (0..16).map(|_| crate::limits::begin(&server, head.clone())).collect();
    eventually("they are all under way", || {
        server.stranger().get("/metrics").text.contains("docket_waiting_requests 256").then_some(())
    });
    server.worker().say("c1", "s");
    server.worker().make("artifacts", json!({"title": "t", "content": "large".repeat(1 << 20)}));
    let unsized_head = server.worker().with("Transfer-Encoding", "chunked").head("POST", "/hux/v1/artifacts");
    let mut socket = crate::limits::begin(
        &server,
        unsized_head + "1b\r\n{\"title\":\"t\",\"content\":\"c\"}\r\n0\r\n\r\n",
    );
    let mut status = [0; 12];
    socket.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 201");
}

#[test]
fn versions_never_change_and_are_compared_line_by_line() {
    let site = Site::new();
    let server = site.serve();
    let (alice, text) = (server.alice(), "one\r\ntoken: ghp_0123456789abcdefghijklmnopqrstuvwxyz\nGröße\n");
    let first = server.worker().make(
        "artifacts",
        json!({"title": "t", "mime": "text/markdown", "content": text, "conversation_id": "c1"}),
    );
    let second = server
        .worker()
        .act("POST", &first, "/versions", json!({"content": text.replace("Größe", "size")}))
        .expect(201);
    let third = alice
        .act("POST", &second, "/versions", json!({"content_base64": "AP8=\n", "diff_from": 1}))
        .expect(201);
    let versions = third["versions"].as_array().unwrap();
    assert_eq!((&versions[0], column(versions, "/diff_from")), (&first["versions"][0], json!([null, 1, 1])));
    assert_eq!((download(&alice, &first, 1), download(&alice, &first, 3)), (text.into(), vec![0, 255]));

    let diff = |query: &str| alice.get(&format!("{}/diff?{query}", path_of(&first)));
    let unified = diff("from=1&to=2").expect(200)["unified"].as_str().unwrap().to_owned();
    assert!(
        unified.starts_with("--- v1\n+++ v2\n@@ -1,3 +1,3 @@\n") && unified.ends_with("\n-Größe\n+size\n"),
        "{unified}"
    );
    let of_binary = diff("").expect(200);
    assert_eq!(
        (of_binary.get("unified"), &of_binary["from"]["version"], &of_binary["to"]["bytes"]),
        (None, &json!(2), &json!(2))
    );
    diff("to=9").refused(404, "not_found", "no version 9");
    assert_eq!(alice.kinds_in("c1"), json!(["artifact.created", "artifact.versioned", "artifact.versioned"]));

    let project = alice.make("projects", json!({"name": "p"}));
    alice.act("POST", &third, "/promote", json!({"project_id": project["id"], "version": 1})).expect(200);
    assert_eq!(alice.history("c1")[3]["detail"], json!({"artifact_id": first["id"], "version": 1}));
}

#[test]
fn a_diff_that_would_take_hours_to_shorten_is_answered_and_is_right() {
    let mut random = rand::rngs::StdRng::seed_from_u64(2);
    let [old, new] = [(); 2]
        .map(|()| (0..150_000).map(|_| format!("{}\n", random.random_range(0..500))).collect::<String>());
    assert_diff_applies(&old, &new);
}

#[test]
fn only_a_line_feed_ends_a_line_of_a_diff() {
    assert_diff_applies("a\r\n10%\r50%\nb\nend\r", "a\r\n10%\r99%\nb\nend");
}

fn assert_diff_applies(old: &str, new: &str) {
    let site = Site::new();
    let server = site.serve();
    let first = server.alice().make("artifacts", json!({"title": "t", "content": old}));
    server.alice().act("POST", &first, "/versions", json!({"content": new})).expect(201);
    let diff = server.alice().get(&(path_of(&first) + "/diff")).expect(200);
    std::fs::write(site.path("text"), old).unwrap();
    std::fs::write(
        site.path("patch"),
        diff["unified"].as_str().unwrap().replace("--- v1\n+++ v2", "--- a/text\n+++ b/text"),
    )
    .unwrap();
    Ran::of(std::process::Command::new("git").args(["apply", "patch"]).current_dir(site.path(""))).ok();
    assert!(std::fs::read_to_string(site.path("text")).unwrap() == new);
}

#[test]
fn a_page_is_sent_as_a_download_whatever_its_type_says() {
    let site = Site::new();
    let server = site.serve();
    let page = server.worker().make(
        "artifacts",
        json!({"title": "a\r\nX: y.html", "mime": "text/html", "content": "<script>alert(1)</script>"}),
    );
    let reply = server.alice().get(&(path_of(&page) + "/versions/1/content"));
    assert_eq!(
        ["content-type", "content-disposition", "x-content-type-options", "content-security-policy"]
            .map(|name| reply.header(name)),
        ["application/octet-stream", "attachment", "nosniff", "sandbox; default-src 'none'"]
    );
}

#[test]
fn sharing_is_for_reading_within_the_tenant_and_closes_the_artifact_to_workers() {
    let site = Site::new();
    let server = site.serve();
    let (alice, bob) = (server.alice(), server.alice().with("X-Hux-Subject", BOB));
    let (third, abroad) =
        (alice.with("X-Hux-Subject", "usr_cccccccccccccccc"), bob.with("X-Hermes-Tenant-Identity", "slot-2"));
    let mut artifact = alice.make("artifacts", json!({"title": "t", "content": "c"}));
    let derived =
        json!({"title": "d", "content": "d", "lineage": {"artifact_id": artifact["id"], "version": 1}});
    for (access, readers) in [
        (json!({"mode": "subjects", "subjects": [BOB]}), [true, false, false]),
        (json!({"mode": "owner"}), [false, false, false]),
        (json!({"mode": "tenant"}), [true, true, false]),
    ] {
        artifact = alice.change(&artifact, json!({"access": access})).expect(200);
        for (caller, reads) in [&bob, &third, &abroad].into_iter().zip(readers) {
            let statuses = ["", "/diff", "/versions/1/content"]
                .map(|rest| caller.get(&(path_of(&artifact) + rest)).status);
            assert_eq!(statuses, [if reads { 200 } else { 404 }; 3], "{access}");
            assert_eq!(caller.post("/hux/v1/artifacts", &derived).status, if reads { 201 } else { 422 });
        }
    }
    for (method, action) in [("PATCH", ""), ("POST", "/versions"), ("POST", "/forget")] {
        bob.act(method, &artifact, action, json!({"content": "c"})).refused(403, "forbidden", "reading only");
    }
    server.worker().act("POST", &artifact, "/versions", json!({"content": "c"})).refused(
        403,
        "forbidden",
        "promoted or shared",
    );
    alice.act("POST", &artifact, "/forget", json!({})).expect(200);
    bob.get(&path_of(&artifact)).expect(404);
    alice.get(&(path_of(&artifact) + "/versions/1/content")).refused(404, "not_found", "erased");
}

#[test]
fn bytes_that_no_record_refers_to_are_destroyed_and_missing_ones_are_damage() {
    let site = Site::new();
    let server = site.serve();
    let body = json!({"title": "t", "content": "c".repeat(40_000)});
    let artifact = server.alice().keyed("k").make("artifacts", body.clone());
    server.alice().keyed("k").post("/hux/v1/artifacts", &body).expect(200);
    server.alice().with("If-Match", 9).post(&(path_of(&artifact) + "/versions"), &body).expect(409);
    eventually("only the first is left", || (blobs(&site) == 1).then_some(()));
    server.kill();

    // As a crash between the write and its record leaves one.
    std::fs::rename(site.data("blobs/1"), site.data("blobs/200")).unwrap();
    let server = site.serve();
    assert_eq!(blobs(&site), 0);
    server.alice().get(&(path_of(&artifact) + "/versions/1/content")).refused(
        500,
        "internal",
        "blob is missing",
    );
    assert_eq!(site.docket("verify").code, Some(1));
}
