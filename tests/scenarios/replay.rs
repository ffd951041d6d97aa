//! The views are the log and nothing else.

use std::fs;

use redb::{Database, ReadableTable, TableDefinition};

use crate::support::embedded::Embedded;
use crate::support::stored::{self, Stored};
use crate::support::*;

const CONVERSATIONS: [&str; 3] = ["c1", "c2", "c3"];

/// Appends, repeats, conflicts and refusals from several owners at once.
fn load(alice: &Caller, rounds: usize) {
    in_parallel(6, |thread| {
        let caller = alice.with("X-Hux-Subject", [ALICE, BOB][thread % 2]);
        for round in 0..rounds {
            let conversation = CONVERSATIONS[(thread + round) % 3];
            let reply = caller
                .keyed(&format!("k{}", round * thread))
                .post(&events(conversation), &message(&format!("{}", round % 4)));
            assert!(matches!(reply.status, 200 | 201 | 409), "{reply:?}");
            if round % 10 == 0 {
                caller.say_many(conversation, 40);
                caller.get("/hux/v1/nowhere").expect(404);
            }
        }
    });
}

fn pages(alice: &Caller) -> Vec<Vec<Value>> {
    CONVERSATIONS.iter().map(|conversation| alice.history(conversation)).collect()
}

#[test]
fn with_the_views_deleted_replay_gives_the_same_digest_and_pages() {
    let site = Site::with_settings("segment_bytes = 200_000");
    let server = site.serve();
    load(&server.alice(), 40);
    let before = pages(&server.alice());
    let mut live = site.docket("replay --check --json").json();
    assert_fits("admin.replay.v1", &live);
    assert_eq!(live.as_object_mut().unwrap().remove("matches"), Some(json!(true)));
    server.stop();

    assert_eq!(site.docket("replay --json").json(), live);
    fs::remove_dir_all(site.data("views")).unwrap();
    assert_eq!(site.docket("replay --json").json(), live);
    fs::remove_dir_all(site.data("views")).unwrap();
    assert!(stored::segments(&site).len() > 2);
    assert_eq!(pages(&site.serve().alice()), before);
}

#[test]
fn a_rebuild_at_another_time_gives_the_same_digest_and_touches_nothing_else() {
    let site = Site::new();
    let server = Embedded::start(&site, Vec::new());
    server.pass_seconds(-400 * 86_400);
    let soon = docket_contracts::Time { millis: server.instance.pipeline.store().now().millis + 60_000 };
    server
        .holder_of("operator")
        .post("/admin/v1/keys", &json!({"name": "brief", "expires_at": soon}))
        .expect(201);
    load(&server.alice(), 12);
    let live = site.docket("replay --check --json").json();
    assert_eq!(live["matches"], true);
    drop(server);

    // redb marks the newest segment whenever it opens it, so that one is compared by its records.
    let outside_the_views = || {
        let skipped = [site.data("views"), site.data("lock"), stored::segments(&site).pop().unwrap()];
        let files: Vec<_> = site
            .files()
            .into_iter()
            .filter(|(path, _)| !skipped.iter().any(|it| path.starts_with(it)))
            .collect();
        (
            files,
            stored::records(&site).into_iter().map(|record| (record.line, record.sealed)).collect::<Vec<_>>(),
        )
    };
    let before = outside_the_views();
    assert_eq!(site.docket("replay --json").json()["digest"], live["digest"]);
    assert!(outside_the_views() == before);
}

#[test]
fn a_replay_under_load_fails_no_request_and_drops_no_stream() {
    let site = Site::new();
    let server = Embedded::start(&site, Vec::new());
    let mut frames = server.alice().stream(&format!("{}/stream", events("c1")));
    std::thread::scope(|scope| {
        let writers = scope.spawn(|| load(&server.alice(), 30));
        while !writers.is_finished() {
            site.docket("replay").ok();
        }
    });
    let written = server.alice().history("c1");
    assert_eq!(frames.by_ref().take(written.len()).map(|(_, event)| event).collect::<Vec<_>>(), written);
    assert_eq!(site.docket("replay --check --json").json()["matches"], true);
}

/// Changes a stopped store's views behind its back.
fn tamper_with_views(site: &Site, change: impl FnOnce(&redb::WriteTransaction)) {
    let views = Database::open(site.data("views/views.redb")).unwrap();
    let writing = views.begin_write().unwrap();
    change(&writing);
    writing.commit().unwrap();
}

fn stopped_with_one_event() -> (Site, Value) {
    let site = Site::new();
    let server = site.serve();
    let event = server.alice().say("c1", "kept");
    server.stop();
    (site, event)
}

#[test]
fn check_finds_views_that_differ_and_replay_mends_them() {
    let (site, _) = stopped_with_one_event();
    tamper_with_views(&site, |writing| {
        writing
            .open_table(TableDefinition::<&[u8], &[u8]>::new("rows"))
            .unwrap()
            .insert(&b"\xfestray"[..], &b"row"[..])
            .unwrap();
    });
    site.docket("replay --check").fails(1, "the live views differ");
    let _server = site.serve();
    site.docket("replay --check").fails(1, "the live views differ");
    site.docket("replay").ok();
    assert!(site.docket("replay --check").ok().contains("the live views match"));
}

#[test]
fn a_damaged_row_is_never_trusted_and_the_views_are_rebuilt() {
    let (site, _) = stopped_with_one_event();
    let secret = site
        .docket(&format!("key add bound --trust relay --tenant slot-7 --subject {ALICE} --surface chat"))
        .ok();
    let views = fs::read(site.data("views/views.redb")).unwrap();
    fs::write(
        site.data("views/views.redb"),
        regex::bytes::Regex::new("slot-7").unwrap().replace_all(&views, b"slot-1"),
    )
    .unwrap();

    let server = site.serve();
    let bound = server.stranger().holding(secret.trim());
    bound.get(&events("c1")).refused(500, "internal", "fails its checksum");
    let page = eventually("the views were rebuilt", || {
        Some(bound.get(&events("c1"))).filter(|reply| reply.status == 200)
    });
    assert_eq!(page.json["items"], json!([]));
}

#[test]
fn views_that_are_unreadable_of_another_version_or_of_another_log_are_rebuilt() {
    let (site, event) = stopped_with_one_event();
    let assert_rebuilt = || {
        let server = site.serve();
        assert_eq!(server.alice().history("c1"), std::slice::from_ref(&event));
        server.stop();
    };
    fs::write(site.data("views/views.redb"), "not a database").unwrap();
    assert_rebuilt();

    tamper_with_views(&site, |writing| {
        let mut covered = writing.open_table(TableDefinition::<u64, &[u8]>::new("covered")).unwrap();
        let (version, state) =
            covered.last().unwrap().map(|(key, value)| (key.value(), value.value().to_vec())).unwrap();
        covered.remove(version).unwrap();
        covered.insert(version + 1, &*state).unwrap();
        writing
            .open_table(TableDefinition::<&[u8], &[u8]>::new("rows"))
            .unwrap()
            .retain(|_, _| false)
            .unwrap();
    });
    assert_rebuilt();

    fs::copy(stopped_with_one_event().0.data("views/views.redb"), site.data("views/views.redb")).unwrap();
    assert_rebuilt();
}

#[test]
fn unknown_fields_are_applied_and_unknown_types_are_skipped_counted_and_exported() {
    let (site, _) = stopped_with_one_event();
    let records = stored::records(&site);
    let later = |family: &str, position: u64, changes: Value| {
        let mut record: Value = serde_json::from_str(&records[4].line).unwrap();
        record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        (record["family"], record["position"], record["novel"]) =
            (json!(family), json!(position), json!(true));
        let stored = Stored { family: family.into(), position, line: record.to_string(), sealed: Vec::new() };
        stored::write(&site, &stored);
        stored.line
    };
    let data =
        json!({"action": "novel.act", "resource": "/", "outcome": "allow", "key_id": "k", "novel": [1]});
    let lines = [
        later("audit", 6, json!({"seq": 2, "data": data})),
        later("audit", 7, json!({"seq": 3, "type": "audit.novel"})),
        later("novel", 8, json!({"seq": 1, "type": "novel.made"})),
    ];
    assert_eq!(site.docket("replay --json").json()["skipped"], 2);
    assert_eq!(site.docket("export --out -").ok().lines().skip(6).take(3).collect::<Vec<_>>(), lines);
    assert_eq!(site.docket("verify --json").json()["families"]["novel"], 1);
    let outcomes = site.serve().alice().all("/hux/v1/audit?limit=10", "cursor");
    assert_eq!(column(&outcomes, "/action"), json!(["events.append", "novel.act"]));
}
