//! Pins the bytes on the wire and on the disk. A change to a snapshot here is a change of format.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use docket_log_format::Hash;

use crate::support::embedded::Embedded;
use crate::support::*;

/// Blanks out what differs from run to run.
pub fn steady() -> insta::Settings {
    let mut settings = insta::Settings::clone_current();
    for (pattern, blank) in [
        (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", "[time]"),
        (r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}", "[uuid]"),
        (r"_[0-9A-Z]{26}\b", "_[ulid]"),
        (r"[A-Za-z0-9+/]{91}=", "[signature]"),
        (r"(\\n|\b|[+/])[A-Za-z0-9+/]{42,43}=", "[hash]"),
        (r"docket/[0-9a-f]{16}", "docket/[id]"),
        (r#"fingerprint":"[0-9a-f]{32}"#, r#"fingerprint":"[keyed hash]"#),
        (r"\b[0-9a-f]{64}\b", "[digest]"),
        (r"dkt_[0-9a-f]{48}", "dkt_[secret]"),
    ] {
        settings.add_filter(pattern, blank);
    }
    settings
}

fn example(name: &str) -> String {
    std::fs::read_to_string(format!("{}/contracts/examples/{name}.json", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn wire() {
    let site = Site::new();
    let server = site.serve();
    let (alice, operator) = (server.alice(), server.operator());
    let exchanges = [
        (&alice, "POST", events("c1"), example("hux.new_event.v1")),
        (&alice, "POST", events("c1") + "/batch", example("hux.new_events.v1")),
        (&alice, "GET", events("c1") + "?after_seq=1&limit=1", String::new()),
        (&alice.with("If-Match", 1), "POST", events("c1"), message("stale").to_string()),
        (&alice, "GET", "/hux/v1/manifest".into(), String::new()),
        (&alice, "GET", "/hux/v1/audit?limit=1".into(), String::new()),
        (&operator, "POST", "/admin/v1/keys".into(), r#"{"name":"auditor","scopes":["log:read"]}"#.into()),
        (&operator, "GET", "/admin/v1/log?after=3&limit=1".into(), String::new()),
        (&operator, "GET", "/admin/v1/checkpoint".into(), String::new()),
    ];
    let transcript = exchanges.map(|(caller, method, path, body)| {
        let reply = caller.send(method, &path, body);
        format!("{method} {path}\n{} {}\n{}\n", reply.status, reply.header("content-type"), reply.text)
    });
    steady().bind(|| insta::assert_snapshot!(transcript.join("\n")));
}

#[test]
fn autonomy() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    let (alice, worker, mut transcript) = (server.alice(), server.worker(), String::new());
    let mut send = |caller: &Caller, method: &str, path: &str, name: &str| {
        let reply = caller.send(method, &format!("/hux/v1/{path}"), example(&format!("hux.new_{name}.v1")));
        transcript += &format!("{method} {path}\n{}\n{}\n\n", reply.status, reply.text);
        reply.json
    };
    send(&alice, "PUT", "policies/global", "policy");
    let approval = send(&worker, "POST", "approvals", "approval");
    send(&alice, "POST", &format!("approvals/{}/decision", approval["id"].as_str().unwrap()), "decision");
    send(&worker, "POST", "runs/run-7/gate", "call");
    send(&worker, "POST", "runs/run-7/usage", "usage");
    send(&worker, "POST", "runs/run-7/stop", "stop");
    drop(server);

    let records =
        stored::records(&site).into_iter().filter(|record| record.position > 3 && record.family != "audit");
    let data = records.map(|record| {
        let record = docket_log_format::Record::parse(record.line.as_bytes()).unwrap();
        format!("{} {}\n", record.kind, record.data.get())
    });
    steady().bind(|| insta::assert_snapshot!(transcript + &data.collect::<String>()));
}

#[test]
fn stored() {
    let site = Site::new();
    let server = site.serve();
    server.alice().send("POST", &events("c1"), example("hux.new_event.v1")).expect(201);
    let (id, _) = server.add_key(json!({"name": "auditor", "scopes": ["log:read"]}));
    server.operator().send("DELETE", &format!("/admin/v1/keys/{id}"), "").expect(200);
    server.stranger().get("/admin/v1/log").expect(401);
    server.stop();

    let records = stored::records(&site);
    let (event, keys) = (&records[3], std::fs::read(site.data("keys/content.bin")).unwrap());
    let cipher = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &keys[..32]).unwrap());
    let (nonce, mut sealed) =
        (Nonce::try_assume_unique_for_key(&event.sealed[..12]).unwrap(), event.sealed[12..].to_vec());
    let opened = cipher.open_in_place(nonce, Aad::from(event.position.to_be_bytes()), &mut sealed).unwrap();
    assert!(
        event.line.contains(&Hash::of(&[opened]).to_string()),
        "the commitment is the hash of salt and content"
    );

    let names: Vec<_> = site
        .files()
        .iter()
        .map(|(path, _)| path.strip_prefix(site.data("")).unwrap().display().to_string())
        .collect();
    let lines: Vec<_> = records.iter().map(|record| format!("{}: {}", record.family, record.line)).collect();
    let manifest = std::fs::read_to_string(site.data("manifest.json")).unwrap();
    let parts =
        [names.join("\n"), manifest, lines.join("\n"), String::from_utf8(opened[32..].to_vec()).unwrap()];
    steady().bind(|| insta::assert_snapshot!(parts.join("\n\n")));
}
