//! Appending events, and paging through them and through the audit trail.

use crate::support::*;

#[test]
fn an_event_gets_its_place_and_its_callers_identity() {
    let site = Site::new();
    let server = site.serve();
    let forged = json!({"kind": "tool.call", "summary": "one", "seq": 9, "identity": {"subject": BOB}, "new_field": 1});
    let first = server.worker().post(&events("c1"), &forged).expect(201);
    assert_eq!(
        first["identity"],
        json!({"tenant_slot": "slot-1", "subject": ALICE, "surface": "worker", "trust": "worker"})
    );
    assert_eq!((&first["seq"], first.get("new_field")), (&json!(1), None));

    assert_eq!(server.alice().say("c2", "elsewhere")["seq"], 1);
    let second = server.alice().say("c1", "two");
    assert_eq!(second["seq"], 2);
    assert_eq!(server.alice().history("c1"), [first, second]);
}

#[test]
fn each_owner_has_a_namespace() {
    let site = Site::new();
    let server = site.serve();
    server.alice().say("c1", "hers");
    for other in
        [server.alice().with("X-Hux-Subject", BOB), server.alice().with("X-Hermes-Tenant-Identity", "slot-2")]
    {
        let page = other.get(&events("c1")).expect(200);
        assert_eq!((&page["items"], &page["head_seq"], &page["next"]), (&json!([]), &json!(0), &Value::Null));
        assert_eq!(other.say("c1", "theirs")["seq"], 1);
    }
    assert_eq!(column(&server.alice().history("c1"), "/summary"), json!(["hers"]));
}

#[test]
fn detail_keeps_only_the_keys_of_its_kind() {
    let site = Site::new();
    let server = site.serve();
    let event = json!({"kind": "message.user", "summary": "s", "detail": {"text": "hi", "tool": "x", "extra": {"a": 1}}});
    let stored = server.alice().post(&events("c1"), &event).expect(201);
    assert_eq!(stored["detail"], json!({"text": "hi"}));
    assert_eq!(stored["redaction"], json!({"dropped": ["tool", "extra"], "scrubbed": 0}));
}

#[test]
fn numbers_come_back_as_sent() {
    let site = Site::new();
    let server = site.serve();
    let arguments = r#"[117.63331139400017,1234567890123456789,123456789012345678901234567890,1.10,-0.0,1e-7,{"$serde_json::private::RawValue":"1"}]"#;
    let body = format!(r#"{{"kind":"tool.call","summary":"s","detail":{{"arguments":{arguments}}}}}"#);
    assert!(server.alice().send("POST", &events("c1"), body).text.contains(arguments));
    server.kill();
    let server = site.serve();
    assert!(server.alice().get(&events("c1")).text.contains(arguments));
    assert!(
        server.alice().stream(&format!("{}/stream", events("c1"))).next_raw().unwrap().1.contains(arguments)
    );
}

#[test]
fn a_body_as_an_editor_saves_it_is_the_same_body() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice().keyed("k");
    let clean = alice.say("c1", "hello");
    let saved = "\u{feff}{\r\n\t\"kind\": \"message.user\",\r\n\t\"summary\": \"hello\"\r\n}\r\n";
    assert_eq!(alice.send("POST", &events("c1"), saved).expect(200), clean);
}

#[test]
fn if_match_lets_one_of_many_racing_appends_through() {
    let site = Site::new();
    let server = site.serve();
    server.alice().with("If-Match", 0).say("c1", "first");
    let replies =
        in_parallel(16, |_| server.alice().with("If-Match", "\"1\"").post(&events("c1"), &message("second")));
    let (won, lost): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 201);
    assert_eq!(won.len(), 1);
    for reply in lost {
        assert_eq!(reply.refused(409, "conflict", "If-Match"), json!({"expected": 1, "revision": 2}));
    }
}

#[test]
fn a_batch_is_all_or_none() {
    let site = Site::new();
    let server = site.serve();
    let (alice, batch) = (server.alice(), format!("{}/batch", events("c1")));
    let keyed = |summary| json!({"kind": "message.user", "summary": summary, "idempotency_key": "k"});

    let bad_kind = json!({"items": [message("a"), {"kind": "approval.resolved", "summary": "b"}]});
    alice.post(&batch, &bad_kind).refused(422, "unprocessable", "items[1].kind");
    let placed_kind = json!({"items": [{"kind": "failed at line 3", "summary": "b"}]});
    alice.post(&batch, &placed_kind).refused(422, "unprocessable", "at line 3`, expected one of");
    let wrapped_kind = json!({"items": [{"kind": {"message.user": null}, "summary": "b"}]});
    alice.post(&batch, &wrapped_kind).refused(
        422,
        "unprocessable",
        "items[0].kind: must be one of message.user",
    );
    // This one fails only after its first two events have their places.
    alice.post(&batch, &json!({"items": [message("a"), keyed("b"), keyed("c")]})).refused(
        409,
        "conflict",
        "items[2].idempotency_key",
    );
    alice
        .with("If-Match", 1)
        .post(&batch, &json!({"items": [message("a")]}))
        .refused(409, "conflict", "If-Match");
    assert_eq!(server.records("family=activity"), [Value::Null; 0]);

    let made =
        alice.with("If-Match", 0).post(&batch, &json!({"items": [message("a"), keyed("c")]})).expect(201);
    assert_fits("hux.event_batch.v1", &made);
    assert_eq!(column(&alice.history("c1"), "/seq"), json!([1, 2]));
    assert_eq!(made["items"], json!(alice.history("c1")));
    assert_eq!(site.docket("replay --check --json").json()["matches"], true);
}

#[test]
fn a_batch_leaves_the_views_that_its_records_give_one_by_one() {
    let site = Site::new();
    let server = site.serve();
    let (alice, batch) = (server.alice(), format!("{}/batch", events("c1")));
    let item = |n: usize| match (n % 97, n % 41) {
        (0, _) => json!({"kind": "run.started", "summary": "s", "run_id": format!("r{n}")}),
        (90, _) => json!({"kind": "run.completed", "summary": "s", "run_id": format!("r{}", n - 90)}),
        (_, 0 | 1) => json!({"kind": "message.user", "summary": "s", "correlation_id": "chain"}),
        _ => json!({"kind": "message.user", "summary": "s", "idempotency_key": format!("k{n}")}),
    };
    alice.post(&batch, &json!({"items": Vec::from_iter((10..20).map(item))})).expect(201);
    let made = alice.post(&batch, &json!({"items": Vec::from_iter((0..300).map(item))})).expect(201);

    let history = alice.history("c1");
    assert_eq!(column(&history, "/seq"), Value::from_iter(1..=300));
    assert_eq!(made["items"], json!([&history[10..20], &history[..10], &history[20..]].concat()));
    assert!(history.is_sorted_by_key(|event| event["id"].as_str()));
    assert_eq!(server.records("correlation_id=chain").len(), 15);
    let runs = alice.get("/hux/v1/runs").expect(200);
    assert_eq!(runs["items"].as_array().unwrap().len(), 4);
    assert_eq!(site.docket("replay --check --json").json()["matches"], true);
}

#[test]
fn a_page_of_scattered_events_is_whole_and_in_order() {
    let site = Site::with_settings("segment_bytes = 1000000");
    let server = site.serve();
    let said = Vec::from_iter((0..45).map(|n| {
        server.alice().say_many("other", 40);
        // The first few are more than one reader's share of a page.
        server.alice().say("c1", &format!("{n} ").repeat(if n < 10 { 120_000 } else { 1 }))
    }));
    server.stop();
    let server = site.serve();
    let page =
        |order| server.alice().get(&format!("{}?order={order}", events("c1"))).expect(200)["items"].take();
    assert!(page("asc") == json!(said) && page("desc") == Value::from_iter(said.into_iter().rev()));
}

#[test]
fn pages_run_both_ways() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice();
    alice.say_many("c1", 105);
    let page = |query: &str| {
        let page = alice.get(&format!("{}?{query}", events("c1"))).expect(200);
        assert_fits("hux.event_page.v1", &page);
        assert_eq!(page["head_seq"], 105);
        json!([column(page["items"].as_array().unwrap(), "/seq"), page["next"]])
    };
    assert_eq!(page(""), json!([(1..=100).collect::<Vec<_>>(), 100]));
    assert_eq!(page("after_seq=30&limit=3"), json!([[31, 32, 33], 33]));
    assert_eq!(page("after_seq=103&limit=2"), json!([[104, 105], null]));
    assert_eq!(page("after_seq=105"), json!([[], null]));
    assert_eq!(page("order=desc&limit=2"), json!([[105, 104], 104]));
    assert_eq!(page("order=desc&limit=2&cursor=104"), json!([[103, 102], 102]));
    assert_eq!(page("order=desc&before_seq=3&limit=2"), json!([[2, 1], null]));
    assert_eq!(page("order=desc&before_seq=0"), json!([[], null]));
    assert_eq!(page("order=desc&before_seq=999&after_seq=103"), json!([[105, 104], null]));
}

#[test]
fn a_page_of_large_events_ends_early_and_loses_none() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice();
    for _ in 0..36 {
        alice.say("c1", &"x".repeat(250_000));
    }
    assert_eq!(alice.get(&events("c1")).expect(200)["next"], 34);
    assert_eq!(column(&alice.history("c1"), "/seq"), json!((1..=36).collect::<Vec<_>>()));
    let newest_first = alice.all(&format!("{}?order=desc", events("c1")), "before_seq");
    assert_eq!(column(&newest_first, "/seq"), json!((1..=36).rev().collect::<Vec<_>>()));
}

#[test]
fn an_owner_pages_through_their_own_audit_trail() {
    let site = Site::new();
    let server = site.serve();
    server.worker().say("c1", "private words");
    server.worker().get(&events("c1")).expect(403);
    server.alice().get(&format!("{}?limit=0&q=private", events("c1"))).expect(400);
    server.alice().with("X-Hux-Subject", BOB).say("c1", "his");

    let outcomes = server.alice().all("/hux/v1/audit?limit=1", "cursor");
    assert_eq!(column(&outcomes, "/outcome"), json!(["allow", "deny", "invalid"]));
    assert_eq!(column(&outcomes, "/action"), json!(["events.append", "events.list", "events.list"]));
    assert_eq!(column(&outcomes, "/resource"), json!([events("c1"), events("c1"), events("c1")]));
    assert!(!site.holds("private"));
}

#[test]
fn one_correlation_id_is_on_every_record_of_a_request() {
    let site = Site::new();
    let server = site.serve();
    let in_body = json!({"kind": "message.user", "summary": "s", "correlation_id": "from body"});
    let sent = [
        server.alice().with("X-Correlation-Id", "from-header").post(&events("c1"), &in_body),
        server.alice().post(&events("c1"), &in_body),
        server.alice().post(&events("c1"), &message("s")),
    ];
    let ids = sent.each_ref().map(|reply| reply.header("x-correlation-id"));
    assert_eq!(ids[..2], ["from-header", "from body"]);
    assert_eq!(uuid::Uuid::parse_str(ids[2]).unwrap().get_version_num(), 7);
    for (id, reply) in ids.iter().zip(&sent) {
        assert_eq!(reply.json["correlation_id"], *id);
        let records = server.records(&format!("correlation_id={}", id.replace(' ', "+")));
        assert_eq!(column(&records, "/family"), json!(["activity", "audit"]));
    }
}

#[test]
fn the_log_filters_by_family_tenant_and_correlation() {
    let site = Site::new();
    let server = site.serve();
    for tenant in ["slot-1", "slot-2", "slot-1", "slot-2", "slot-2"] {
        server
            .alice()
            .with("X-Hermes-Tenant-Identity", tenant)
            .with("X-Correlation-Id", "shared")
            .say("c1", "s");
    }
    let positions = |query: &str| {
        column(&server.operator().all(&format!("/admin/v1/log?limit=2&{query}"), "after"), "/position")
    };
    assert_eq!(positions("family=access"), json!([1, 2, 3]));
    assert_eq!(positions("tenant_slot=slot-1"), json!([4, 5, 8, 9]));
    assert_eq!(positions("tenant_slot=slot-2&family=activity"), json!([6, 10, 12]));
    assert_eq!(positions("tenant_slot=slot-2&family=audit&correlation_id=shared"), json!([7, 11, 13]));
    assert_eq!(positions("family=repo"), json!([]));
}

#[test]
fn correlation_ids_of_one_millisecond_are_kept_apart() {
    let site = Site::new();
    let server = site.serve();
    let id = |last: u8| format!("01a2d6ec-1345-7b49-9423-1e638f8b9a1{last}");
    [1, 2, 2, 1]
        .into_iter()
        .for_each(|last| drop(server.alice().with("X-Correlation-Id", id(last)).say("c1", "s")));
    let positions = |last| {
        column(
            &server.operator().all(&format!("/admin/v1/log?limit=3&correlation_id={}", id(last)), "after"),
            "/position",
        )
    };
    assert_eq!([1, 2, 3].map(positions), [json!([4, 5, 10, 11]), json!([6, 7, 8, 9]), json!([])]);
    site.docket(&format!("export --out one.jsonl --correlation {}", id(1))).ok();
    let export = std::fs::read_to_string(site.path("one.jsonl")).unwrap();
    assert_eq!(
        [1, 2].map(|last| export
            .lines()
            .filter(|line| line.starts_with("{\"position") && line.contains(&id(last)))
            .count()),
        [4, 0]
    );
}
