//! `docket export` and `docket verify`.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

const VERIFY: &str = "verify log.jsonl --log-key docket-data/keys/log.pub";

fn site_with_events() -> (Site, Server) {
    let site = Site::new();
    let server = site.serve();
    server.alice().say("c1", "private words");
    server.alice().say_many("c2", 4);
    (site, server)
}

#[test]
fn an_export_verifies_with_a_server_and_without_one() {
    let (site, server) = site_with_events();
    let check = |records: u64| {
        assert_eq!(site.docket("export --out log.jsonl --json").json()["records"], records);
        let verified = site.docket(&format!("{VERIFY} --json")).json();
        assert_eq!(
            (&verified["ok"], &verified["records"], &verified["contents"]),
            (&json!(true), &json!(records), &Value::Null)
        );
        assert_eq!(site.docket("verify --json").json()["contents"], 5);
        fs::read_to_string(site.path("log.jsonl")).unwrap()
    };
    let online = check(11);
    server.stop();
    let offline = check(13);
    assert!(online.lines().skip(1).take(11).eq(offline.lines().skip(1).take(11)));
    assert!(offline.lines().nth(13).unwrap().contains("log.export"), "an export holds its own audit record");
    assert!(!offline.contains("private"));
}

#[test]
fn verify_rejects_any_record_changed_removed_or_moved_and_a_tail_cut_off() {
    let (site, _server) = site_with_events();
    let whole: Vec<String> = site.docket("export --out -").ok().lines().map(String::from).collect();
    let rejects = |change: &dyn Fn(&mut Vec<String>), saying: &str| {
        let mut lines = whole.clone();
        change(&mut lines);
        fs::write(site.path("log.jsonl"), lines.join("\n") + "\n").unwrap();
        let report: Value =
            serde_json::from_str(&site.docket(&format!("{VERIFY} --json")).fails(1, saying)).unwrap();
        assert_eq!(report["ok"], false);
        report["position"].as_u64().map(|position| position as usize)
    };
    let last = whole.len() - 2;
    for position in 1..=last {
        rejects(
            &|lines| lines[position] = lines[position].replace("svc-", "agt-"),
            "at least one was changed",
        );
        assert_eq!(rejects(&|lines| drop(lines.remove(position)), "verification failed"), Some(position));
        assert_eq!(
            rejects(&|lines| lines.swap(position, position + 1), "verification failed"),
            Some(position)
        );
        assert_eq!(rejects(&|lines| lines.truncate(position), "cut off"), Some(position));
    }
    rejects(&|lines| drop(lines.pop()), "cut off");
    rejects(&|lines| drop(lines.drain(last - 2..=last)), "covers 11 records, and the export has 8");
    rejects(&|lines| lines.push(lines[1].clone()), "does not belong");
    rejects(&|lines| lines.clear(), "not a Docket export");
}

#[test]
fn an_export_needs_the_right_key() {
    let (site, _server) = site_with_events();
    site.docket("export --out log.jsonl").ok();
    site.docket("verify log.jsonl").fails(2, "--log-key");
    let other = Site::new();
    other.docket("key add anything").ok();
    site.docket(&format!("verify log.jsonl --log-key {}", other.data("keys/log.pub").display()))
        .fails(1, "not signed by the key");
    site.docket("verify log.jsonl --log-key docket-data/keys/log.key").fails(1, "it is a private key");
    site.docket("verify log.jsonl --log-key docket-data/keys/router.key").fails(1, "name+hash+base64");
}

#[test]
fn files_that_windows_saved_verify_alike() {
    let (site, server) = site_with_events();
    let save = |name: &str, text: &str| {
        fs::write(site.path(name), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap()
    };
    save("earlier.txt", &server.operator().get("/admin/v1/checkpoint").text);
    save("log.jsonl", &site.docket("export --out - --content").ok());
    save("log.pub", &fs::read_to_string(site.data("keys/log.pub")).unwrap());
    let verified = site.docket("verify log.jsonl --log-key log.pub --checkpoint earlier.txt --json").json();
    assert_eq!((&verified["records"], &verified["extends"]), (&json!(12), &json!(11)));
}

#[test]
fn a_later_checkpoint_exposes_an_older_export() {
    let (site, server) = site_with_events();
    site.docket("export --out log.jsonl").ok();
    fs::write(site.path("later.txt"), server.operator().get("/admin/v1/checkpoint").text).unwrap();
    site.docket(&format!("{VERIFY} --checkpoint later.txt")).fails(1, "is not a prefix");
}

#[test]
fn content_needs_its_own_scope() {
    let (site, server) = site_with_events();
    let (_, auditor) = server.add_key(json!({"name": "auditor", "scopes": ["log:read"]}));
    auditor.get("/admin/v1/export").expect(200);
    auditor.get("/admin/v1/export?content=true").refused(403, "forbidden", "log:content");
    auditor.get("/admin/v1/export?tenent=slot-1").refused(400, "invalid", "unknown field `tenent`");

    let export = site.docket("export --out - --content").ok();
    let content: Value = serde_json::from_str(export.lines().nth(5).unwrap()).unwrap();
    assert_eq!((&content["docket"], &content["position"]), (&json!("content"), &json!(4)));
    let bytes = BASE64_STANDARD.decode(content["content"].as_str().unwrap()).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&bytes).unwrap()["summary"], "private words");
    assert!(export.contains(r#""action":"log.export_content""#));
}

#[test]
fn an_export_overwrites_no_file_of_the_store() {
    let (site, _server) = site_with_events();
    site.docket("export --out docket-data/keys/content.bin").fails(1, "the files of a store");
    site.docket("backup --out backup").ok();
    site.docket("export --out backup/backup.json").fails(1, "the files of a store");
    site.docket("export --out docket-data/log/00000000000000099999.redb").fails(1, "the files of a store");
    site.docket("backup --out docket-data/views/backup").fails(1, "the files of a store");
    site.docket("export --out missing/log.jsonl").fails(1, "cannot write missing/log.jsonl");
    site.docket("verify").ok();
}
