//! A key's first request decides, and the rest get its result.

use crate::support::*;

#[test]
fn fifty_concurrent_duplicates_have_one_effect() {
    let site = Site::new();
    let server = site.serve();
    let replies = in_parallel(50, |_| server.alice().keyed("k").post(&events("c1"), &message("once")));
    assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), 1);
    assert_eq!(replies.iter().filter(|reply| reply.status == 200).count(), 49);
    assert!(replies.iter().all(|reply| reply.text == replies[0].text));
    assert_eq!(server.alice().history("c1").len(), 1);
}

#[test]
fn another_owner_trust_or_route_never_gets_the_stored_reply() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice().keyed("k");
    let made =
        [
            alice.say("c1", "same"),
            alice.with("X-Hux-Subject", BOB).say("c1", "same"),
            alice.with("X-Hermes-Tenant-Identity", "slot-2").say("c1", "same"),
            server.worker().keyed("k").say("c1", "same"),
            alice.say("c2", "same"),
            alice.post(&format!("{}/batch", events("c1")), &json!({"items": [message("same")]})).expect(201)
                ["items"][0]
                .clone(),
        ];
    let ids: std::collections::HashSet<_> = made.iter().map(|event| event["id"].as_str().unwrap()).collect();
    assert_eq!(ids.len(), made.len());
}

#[test]
fn reordered_keys_replay_and_a_reordered_array_conflicts() {
    let site = Site::new();
    let server = site.serve();
    let post = |body: &str| server.alice().keyed("k").send("POST", &events("c1"), body);
    let first =
        post(r#"{"kind":"decision.plan","summary":"é","detail":{"steps":[1,2],"reason":"r"}}"#).expect(201);
    let reordered =
        r#" { "detail": {"reason": "r", "steps": [1, 2]}, "summary": "\u00e9", "kind": "decision.plan" } "#;
    assert_eq!(post(reordered).expect(200), first);
    post(r#"{"kind":"decision.plan","summary":"é","detail":{"steps":[2,1],"reason":"r"}}"#).refused(
        409,
        "conflict",
        "another payload",
    );
}

#[test]
fn a_key_outlives_a_crash_a_rebuild_and_the_bearer_key() {
    let site = Site::new();
    let server = site.serve();
    let first = server.alice().keyed("k").with("If-Match", 0).say("c1", "once");
    server.kill();
    std::fs::remove_dir_all(site.data("views")).unwrap();

    let server = site.serve();
    let (_, successor) = server.add_key(json!({"name": "router-2", "trust": "router"}));
    let retry = successor.speaking_for(ALICE, "voice").keyed("k").with("If-Match", 0);
    assert_eq!(retry.post(&events("c%31"), &message("once")).expect(200), first);
    retry.post(&events("c1"), &message("twice")).refused(409, "conflict", "another payload");
}

#[test]
fn a_refused_request_leaves_its_key_free() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice().keyed("k");
    alice.post(&events("c1"), &json!({"kind": "nonsense", "summary": "s"})).expect(422);
    alice.with("If-Match", 7).post(&events("c1"), &message("stale")).expect(409);
    assert_eq!(alice.say("c1", "good")["seq"], 1);
}

#[test]
fn a_key_in_the_body_guards_one_event_wherever_it_is_sent() {
    let site = Site::new();
    let server = site.serve();
    let (alice, batch) = (server.alice(), format!("{}/batch", events("c1")));
    let keyed = |key| json!({"kind": "message.user", "summary": key, "idempotency_key": key});
    let seqs = |reply: Value| column(reply["items"].as_array().unwrap(), "/seq");

    let first = alice.post(&events("c1"), &keyed("a")).expect(201);
    assert_eq!(alice.keyed("a").post(&events("c1"), &message("a")).expect(200), first);
    alice.keyed("other").post(&events("c1"), &keyed("a")).refused(
        422,
        "unprocessable",
        "differs from the Idempotency-Key",
    );
    assert_eq!(
        seqs(alice.post(&batch, &json!({"items": [keyed("b"), keyed("a"), keyed("b")]})).expect(201)),
        json!([2, 1, 2])
    );
    assert_eq!(
        seqs(alice.post(&batch, &json!({"items": [keyed("a"), keyed("b")]})).expect(200)),
        json!([1, 2])
    );
    assert_eq!(alice.history("c1").len(), 2);
}
