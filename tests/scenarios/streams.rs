//! Each event once and in order, whenever a reader joins and however slowly it reads.

use std::io::Write;
use std::net::TcpStream;

use crate::support::*;

fn stream(conversation: &str) -> String {
    format!("{}/stream", events(conversation))
}

#[test]
fn clients_that_join_during_writes_get_each_seq_once_in_order() {
    let site = Site::new();
    let server = site.serve();
    in_parallel(16, |thread| {
        let alice = server.alice();
        if thread < 4 {
            (0..100).for_each(|_| drop(alice.say("c1", "s")));
        } else {
            let joins_at = (thread as u64 - 4) * 30;
            eventually("writes got there", || {
                (alice.get(&format!("{}?limit=1", events("c1"))).json["head_seq"].as_u64()? >= joins_at)
                    .then_some(())
            });
            assert_eq!(alice.stream(&stream("c1")).ids(400), (1..=400).collect::<Vec<_>>());
        }
    });
}

#[test]
fn a_reader_that_pauses_gets_everything_later_and_holds_no_backlog() {
    let site = Site::new();
    let server = site.serve();
    let (alice, text) = (server.alice(), "x".repeat(200_000));
    let mut paused: Vec<_> = (0..16).map(|_| alice.stream(&stream("c1"))).collect();
    for _ in 0..100 {
        alice.say("c1", &text);
    }
    // A backlog for each reader would be 320 MB.
    if let Some(resident) = server.resident_megabytes() {
        assert!(resident < 200, "the server holds {resident} MB");
    }
    assert_eq!(paused[0].ids(100), (1..=100).collect::<Vec<_>>());
}

#[test]
fn a_long_history_comes_whole_however_the_size_of_its_events_changes() {
    let site = Site::new();
    let server = site.serve();
    let (alice, text) = (server.alice(), "x".repeat(200_000));
    for _ in 0..2 {
        alice.say_many("c1", 3000);
        (0..20).for_each(|_| drop(alice.say("c1", &text)));
    }
    assert_eq!(alice.stream(&stream("c1")).ids(6040), (1..=6040).collect::<Vec<_>>());
    site.docket("export --out log.jsonl").ok();
    let export = std::fs::read_to_string(site.path("log.jsonl")).unwrap();
    let positions =
        export.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()?["position"].as_u64());
    let positions: Vec<_> = positions.collect();
    assert!(positions.len() > 6040 && positions.iter().copied().eq(1..=positions.len() as u64));
}

#[test]
fn only_events_have_ids_and_any_text_round_trips() {
    let site = Site::new();
    let server = site.serve();
    let mut frames = server.alice().stream(&stream("not-yet-there"));
    for (name, value) in [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-cache"),
        ("x-accel-buffering", "no"),
        ("x-docket-epoch", "1"),
    ] {
        assert_eq!(frames.headers[name], value);
    }
    let text = "one\ntwo\r\n\r\nid: 99\ndata: forged\u{2028}three\u{2029}\u{85}\0 設定 🎉";
    let posted = server.alice().say("not-yet-there", text);
    let (id, data) = frames.next_raw().unwrap();
    assert!(!data.contains(['\r', '\u{2028}', '\u{2029}', '\u{85}']));
    assert_eq!((id, serde_json::from_str::<Value>(&data).unwrap()), (1, posted.clone()));
    assert_eq!((&posted["summary"], &frames.comments[..]), (&json!(text), &[": open".to_owned()][..]));
}

#[test]
fn last_event_id_wins_over_the_query() {
    let site = Site::new();
    let server = site.serve();
    server.alice().say_many("c1", 5);
    let from_two = format!("{}?after_seq=2&epoch=1", stream("c1"));
    assert_eq!(server.alice().stream(&from_two).ids(3), [3, 4, 5]);
    assert_eq!(server.alice().with("Last-Event-ID", 4).stream(&from_two).ids(1), [5]);
    assert_eq!(server.alice().with("Last-Event-ID", 0).stream(&from_two).ids(1), [1]);
}

#[test]
fn a_cursor_that_this_log_cannot_have_given_is_refused() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice();
    alice.say_many("c1", 2);
    assert_eq!(
        alice.with("Last-Event-ID", 3).get(&stream("c1")).refused(409, "conflict", "which is 2")["head"],
        2
    );
    assert_eq!(
        alice.get(&format!("{}?after_seq=3", events("c1"))).refused(409, "conflict", "beyond the head")["head"],
        2
    );
    alice.get("/hux/v1/stream?after=1000").refused(409, "conflict", "beyond the head");
    server.operator().with("Last-Event-ID", u64::MAX).get("/admin/v1/log/stream").refused(
        409,
        "conflict",
        "beyond the head",
    );
    assert_eq!(alice.get(&format!("{}?epoch=0", stream("c1"))).refused(409, "conflict", "epoch")["epoch"], 1);
    for bad in ["abc", "-1", "1.5", "99999999999999999999"] {
        alice.with("Last-Event-ID", bad).get(&stream("c1")).refused(
            400,
            "invalid",
            "Last-Event-ID: must be a whole number",
        );
        alice.get(&format!("{}?after_seq={bad}", stream("c1"))).refused(
            400,
            "invalid",
            "after_seq: must be a whole number",
        );
    }
}

#[test]
fn an_owners_stream_goes_on_from_a_lists_position() {
    let site = Site::new();
    let server = site.serve();
    let (alice, bob) = (server.alice(), server.alice().with("X-Hux-Subject", BOB));
    let first = alice.say("c1", "listed");
    let position = alice.get(&events("c1")).expect(200)["position"].clone();
    bob.say("c1", "not hers");
    let second = alice.say("c2", "past");
    let mut frames = alice.stream(&format!("/hux/v1/stream?after={position}"));
    bob.say("c2", "not hers");
    let third = alice.say("c1", "live");

    let framed = |event: &Value| (event["position"].as_u64().unwrap(), event.clone());
    assert_eq!(frames.by_ref().take(2).collect::<Vec<_>>(), [framed(&second), framed(&third)]);
    assert_eq!(alice.stream("/hux/v1/stream").next(), Some(framed(&first)));
    assert_eq!(
        alice.with("Last-Event-ID", &second["position"]).stream("/hux/v1/stream").next(),
        Some(framed(&third))
    );
}

#[test]
fn the_logs_stream_has_every_record_and_no_content() {
    let site = Site::new();
    let server = site.serve();
    let whole = server.operator().stream("/admin/v1/log/stream?after=1");
    let mut filtered = server.operator().stream("/admin/v1/log/stream?family=activity&tenant_slot=slot-1");
    server.alice().with("X-Hermes-Tenant-Identity", "slot-2").say("c1", "private words");
    server.alice().say("c1", "private words");

    let (ids, records): (Vec<_>, Vec<_>) = whole.take(8).unzip();
    assert_eq!((ids, &records[..]), ((2..=9).collect(), &server.records("")[1..9]));
    records.iter().for_each(|record| assert_fits("admin.record.v1", record));
    assert!(!json!(records).to_string().contains("private"));
    assert_eq!(filtered.ids(1), [8]);
}

#[test]
fn revoking_a_key_ends_its_streams_and_no_others() {
    let site = Site::new();
    let server = site.serve();
    let (id, relay) = server.add_key(json!({"name": "relay", "trust": "relay"}));
    let mut revoked = relay.speaking_for(ALICE, "telegram").stream(&stream("c1"));
    let mut other = server.alice().stream(&stream("c1"));
    server.operator().send("DELETE", &format!("/admin/v1/keys/{id}"), "").expect(200);
    assert_eq!(revoked.next(), None);
    assert_eq!(revoked.comments, [": open"], "it ended before any keep-alive was due");
    server.alice().say("c1", "after");
    assert_eq!(other.ids(1), [1]);
}

#[test]
fn sigterm_exits_with_idle_and_stalled_subscribers_attached() {
    let site = Site::new();
    let server = site.serve();
    let mut idle = server.alice().stream(&stream("quiet"));
    let mut stalled = TcpStream::connect(server.address()).unwrap();
    stalled.write_all(server.alice().head("GET", &stream("c1")).as_bytes()).unwrap();
    for _ in 0..50 {
        server.alice().say("c1", &"x".repeat(200_000));
    }
    server.stop();
    assert_eq!(idle.next(), None);
}
