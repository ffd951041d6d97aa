//! The data folder: how it is founded, who may hold it, and what happens when it is damaged.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::stored::{self, Stored};
use crate::support::*;

const SERVE: &str = "serve --cards all --listen 127.0.0.1:0";

#[test]
fn the_first_start_makes_a_private_folder_with_three_keys() {
    let site = Site::new();
    let server = site.serve();
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(["", "keys", "log", "views"].map(|folder| mode(&site.data(folder))), [0o700; 4]);
    let keys = server.operator().all("/admin/v1/keys?limit=2", "cursor");
    assert_eq!(column(&keys, "/name"), json!(["operator", "router", "worker"]));
    assert_eq!(column(&keys, "/scopes"), json!([["log:admin", "repo:admin"], [], []]));
    assert_eq!(column(&keys, "/actor/id"), json!(["svc-operator", "svc-router", "agt-worker"]));

    let secret = server.key("router");
    server.stop();
    assert!(site.data("docket.toml").exists() && site.files().iter().all(|(path, _)| mode(path) == 0o600));
    fs::remove_file(site.data("keys/router.key")).unwrap();
    assert!(!site.holds(&secret), "the log has only hashes of keys");
}

#[test]
fn a_second_server_on_the_same_folder_is_refused() {
    let site = Site::new();
    let server = site.serve();
    site.docket(SERVE).fails(1, &format!("docket-data is in use by the server at {}", server.url));
    server.alice().say("c1", "still served");
    site.docket("verify").ok();
}

#[test]
fn a_first_start_that_was_cut_short_begins_again() {
    let site = Site::new();
    site.serve().kill();
    fs::rename(site.data("manifest.json"), site.data("manifest.json.draft")).unwrap();
    fs::remove_file(site.data("keys/worker.key")).unwrap();
    assert_eq!(site.serve().worker().say("c1", "s")["position"], 4);
}

#[test]
fn a_store_without_its_manifest_is_not_founded_over() {
    let site = Site::new();
    site.serve().stop();
    fs::remove_file(site.data("manifest.json")).unwrap();
    let before = site.files();
    site.docket(SERVE).fails(1, "manifest.json: it is missing");
    assert!(site.files() == before);
}

#[test]
fn a_store_that_needs_a_newer_reader_is_refused_untouched() {
    let site = Site::new();
    site.serve().kill();
    let mut manifest: Value = serde_json::from_slice(&fs::read(site.data("manifest.json")).unwrap()).unwrap();
    (manifest["data_layout_version"], manifest["novel"]) = (json!(7), json!(true));
    fs::write(site.data("manifest.json"), manifest.to_string()).unwrap();
    assert_eq!(site.serve().alice().get("/hux/v1/manifest").expect(200)["data_layout_version"], 7);

    fs::write(site.data("manifest.json"), r#"{"min_reader_contract_version": "1.10.0"}"#).unwrap();
    let before = site.files();
    for command in [SERVE, "replay", "export --out -", "key add k"] {
        site.docket(command).fails(1, "needs contract version 1.10.0");
    }
    assert!(site.files() == before);
}

#[test]
fn content_is_on_the_disk_only_encrypted() {
    let site = Site::new();
    let server = site.serve();
    let event = json!({"kind": "tool.call", "summary": "zebra one", "detail": {"arguments": "zebra two", "zebra three": 1},
        "evidence": [{"kind": "url", "id": "https://example.com/zebra"}], "idempotency_key": "zebra four"});
    server.alice().post(&events("visible-id"), &event).expect(201);
    server.stop();
    assert!(site.holds("visible-id") && !site.holds("zebra"));
}

/// A stopped store with three events. The second, at position 6, is the one to be damaged.
fn site_to_damage() -> Site {
    let (site, server) = serving_site_to_damage();
    server.stop();
    site
}

fn serving_site_to_damage() -> (Site, Server) {
    let site = Site::new();
    let server = site.serve();
    for run in ["run-first", "run-second", "run-third"] {
        server
            .alice()
            .post(&events("c1"), &json!({"kind": "run.started", "summary": "s", "run_id": run}))
            .expect(201);
    }
    (site, server)
}

#[test]
fn a_damaged_record_is_reported_with_its_position_and_never_served_or_skipped() {
    let site = site_to_damage();
    stored::flip_a_bit_in(&site, "run-second");
    let server = site.serve();
    let (alice, stream) = (server.alice(), format!("{}/stream", events("c1")));
    assert_eq!(
        alice.with("X-Correlation-Id", "hit").get(&events("c1")).refused(
            500,
            "internal",
            "position 6 is damaged"
        )["position"],
        6
    );
    assert_eq!(server.records("correlation_id=hit").pop().unwrap()["data"]["outcome"], "error");
    server.operator().get("/admin/v1/log").refused(500, "internal", "position 6");
    assert_eq!(
        alice.get(&format!("{}?after_seq=2", events("c1"))).expect(200)["items"][0]["run_id"],
        "run-third"
    );

    let mut frames = alice.stream(&stream);
    assert_eq!(frames.ids(3), [1]);
    assert!(frames.comments[1].contains("position 6"));
    alice.with("Last-Event-ID", 1).get(&stream).refused(500, "internal", "position 6");

    let commands_fail = || {
        for command in ["export --out log.jsonl", "replay", "log"] {
            site.docket(command).fails(1, "position 6 is damaged");
        }
        assert!(!site.path("log.jsonl").exists());
        assert_eq!(
            site.docket("export --out -").fails(1, "position 6").lines().count(),
            7,
            "a header, five records, an error"
        );
        assert!(site.docket("verify --json").fails(1, "position 6 is damaged").contains(r#""position":6"#));
    };
    commands_fail();
    server.stop();
    commands_fail();
}

#[test]
fn damage_in_a_crashed_segment_is_reported_with_its_position_and_not_repaired_away() {
    for (run, position) in [("run-first", 4), ("run-third", 8)] {
        let (site, server) = serving_site_to_damage();
        server.kill();
        stored::flip_a_bit_in(&site, run);
        for _ in 0..2 {
            site.docket(SERVE).fails(1, &format!("position {position} is damaged"));
        }
    }
}

#[test]
fn a_record_that_was_rewritten_with_a_good_checksum_fails_the_signed_root() {
    let site = site_to_damage();
    let record = stored::records(&site).remove(5);
    stored::write(&site, &Stored { line: record.line.replace("run-second", "run-forged"), ..record });
    site.docket("verify").fails(1, "was changed");
    fs::remove_dir_all(site.data("views")).unwrap();
    site.docket(SERVE).fails(1, "are not those that were signed");
}

#[test]
fn a_log_that_has_lost_records_is_refused() {
    let site = Site::with_settings("segment_bytes = 1");
    let server = site.serve();
    (0..3).for_each(|_| drop(server.alice().say("c1", "s")));
    server.stop();
    let segments = stored::segments(&site);
    fs::rename(&segments[1], site.path("aside")).unwrap();
    site.docket("replay").fails(1, "position 4 is damaged");
    fs::rename(site.path("aside"), &segments[1]).unwrap();
    fs::remove_file(segments.last().unwrap()).unwrap();
    site.docket(SERVE).fails(1, "it ends at position 7, and 9 were signed");
}

#[test]
fn a_content_key_that_is_missing_without_an_erasure_is_damage() {
    let site = site_to_damage();
    fs::write(site.data("keys/content.bin"), [0; 64]).unwrap();
    let server = site.serve();
    server.alice().post(&events("c1"), &message("s")).refused(500, "internal", "content key 1 is missing");
    server.alice().get(&events("c1")).refused(
        500,
        "internal",
        "position 4 is damaged: its content key or its blob is missing",
    );
}

#[test]
fn settings_come_from_flags_then_the_environment_then_the_file() {
    let site = Site::with_settings("\u{feff}cards = [\"HUX-11\"]\r\nlisten = \"localhost:0\"\r\n");
    let enabled = |server: Server| {
        let cards = server.alice().get("/hux/v1/capabilities").expect(200)["cards"].clone();
        column(cards.as_array().unwrap().iter().filter(|card| card["enabled"] == true), "/card")
    };
    assert_eq!(enabled(site.serve_with("")), json!(["HUX-11"]));
    assert_eq!(
        enabled(site.start(site.command("serve").env("DOCKET_CARDS", "hux-01,HUX-11,HUX-06"))),
        json!(["HUX-01", "HUX-11"])
    );
    assert_eq!(
        enabled(site.start(site.command("serve --cards HUX-01").env("DOCKET_CARDS", "all"))),
        json!([])
    );

    site.docket("serve --cards HUX-99").fails(2, "HUX-99");
    site.docket("serve --listen 0.0.0.0:0").fails(2, "--behind-proxy");
    fs::write(site.data("docket.toml"), "[limits]\nstreems = 5").unwrap();
    site.docket("serve").fails(1, "unknown field `streems`");
}
