use super::*;
use crate::support::embedded::Embedded;

fn edit(caller: &Caller, old: &Value, content: &str) -> Value {
    caller
        .with("If-Match", &old["revision"])
        .make("memory", json!({"content": content, "supersedes": old["id"]}))
}

#[test]
fn the_strictest_of_the_caller_the_request_and_the_policy_decides() {
    let site = Site::new();
    let server = site.serve();
    let topics = json!({"topics": {"Food": "automatic", "work": "ask", "health": "no_store", "Fußpflège": "no_store"}});
    server.alice().put("/hux/v1/privacy/policy", &topics).expect(201);
    for (mut body, by_a_human, by_a_worker) in [
        (json!({}), "active", "proposed"),
        (json!({"approval_mode": "automatic"}), "active", "proposed"),
        (json!({"topic": " food"}), "active", "active"),
        (json!({"topic": "food", "approval_mode": "ask"}), "proposed", "proposed"),
        (json!({"topic": "food", "sensitivity": "sensitive"}), "active", "proposed"),
        (json!({"topic": "food", "sensitivity": "restricted"}), "no_store", "no_store"),
        (json!({"topic": "work", "approval_mode": "automatic"}), "active", "proposed"),
        (json!({"topic": "HEALTH", "approval_mode": "automatic"}), "no_store", "no_store"),
        (json!({"topic": "FUSSPFLE\u{300}GE"}), "no_store", "no_store"),
        (json!({"approval_mode": "no_store"}), "no_store", "no_store"),
    ] {
        body["content"] = json!("Likes tea; password=hunter2hunter2");
        let not_a_human = server.alice().with("X-Hux-Surface", "worker");
        for (caller, status) in
            [(server.alice(), by_a_human), (server.worker(), by_a_worker), (not_a_human, by_a_worker)]
        {
            let memory = caller.make("memory", body.clone());
            let content = (status != "no_store").then_some("Likes tea; password=[redacted]");
            assert_eq!(
                (memory["status"].as_str(), memory["content"].as_str()),
                (Some(status), content),
                "{body}"
            );
        }
    }
}

#[test]
fn what_is_not_to_be_stored_leaves_no_content_and_no_live_key() {
    let site = Site::new();
    let server = site.serve();
    let body = json!({"content": "a diagnosis", "topic": "health", "sensitivity": "restricted", "conversation_id": "c1"});
    let declined = server.worker().keyed("k").make("memory", body.clone());
    assert_eq!(server.worker().keyed("k").post("/hux/v1/memory", &body).expect(200), declined);
    assert_eq!(server.alice().kinds_in("c1"), json!(["memory.suppressed"]));
    let claims = column(&server.records("family=audit"), "/data/claims/0/content_key");
    assert_eq!((&claims[0], &server.records("family=memory")[0]["erases"]), (&json!(1), &json!([1])));
    server.stop();
    assert!(stored::records(&site).iter().all(|record| record.sealed.is_empty()));
    assert_eq!(std::fs::read(site.data("keys/content.bin")).unwrap()[..64], [0; 64]);
    site.docket("verify").ok();
}

#[test]
fn an_edit_supersedes_once_it_is_active_and_forgetting_takes_the_whole_chain() {
    let site = Site::new();
    let server = site.serve();
    let (alice, worker) = (server.alice(), server.worker());
    alice.put("/hux/v1/privacy/policy", &json!({"topics": {"drinks": "automatic"}})).expect(201);
    let first = worker.make(
        "memory",
        json!({"content": "tea", "topic": "drinks", "conversation_id": "c1", "run_id": "r1"}),
    );
    assert_eq!(
        first["provenance"],
        json!({"surface": "worker", "trust": "worker", "conversation_id": "c1", "run_id": "r1"})
    );
    let without_a_revision = json!({"content": "x", "supersedes": first["id"]});
    worker.post("/hux/v1/memory", &without_a_revision).refused(428, "precondition_required", "If-Match");
    worker.with("If-Match", 7).post("/hux/v1/memory", &without_a_revision).refused(409, "conflict", "now 1");

    let [coffee, juice, milk] = ["coffee", "juice", "milk"].map(|content| edit(&worker, &first, content));
    let statuses = || alice.each("memory?limit=2", "/status");
    assert_eq!(statuses(), json!(["active", "proposed", "proposed", "proposed"]));
    alice.act("POST", &coffee, "/approve", json!({})).expect(200);
    assert_eq!(alice.again(&first)["superseded_by"], coffee["id"]);
    alice.act("POST", &juice, "/approve", json!({})).refused(409, "conflict", "that memory is superseded");
    let rejected =
        alice.act("POST", &milk, "/reject", json!({"reason": "unknown fields are ignored"})).expect(200);
    assert_eq!(
        (rejected.get("content"), statuses()),
        (None, json!(["superseded", "active", "proposed", "rejected"]))
    );
    alice.act("POST", &rejected, "/approve", json!({})).refused(409, "conflict", "is rejected");
    assert_eq!(alice.each("memory?topic=Drinks&limit=1", "/content"), json!(["tea", "coffee", "juice"]));
    assert_eq!(alice.each("memory?topic=drinks&status=active", "/content"), json!(["coffee"]));

    let forget = || alice.post(&(path_of(&coffee) + "/forget"), &json!({})).expect(200);
    assert_eq!(forget(), forget());
    assert_eq!(statuses(), json!(["forgotten", "forgotten", "forgotten", "rejected"]));
    assert_eq!(alice.each("memory?status=forgotten", "/erased"), json!([true, true, true]));
    assert_eq!(alice.each("memory?topic=drinks", "/id"), json!([]));
    assert_eq!(alice.kinds_in("c1"), json!(["memory.committed", "memory.superseded", "memory.forgotten"]));
}

#[test]
fn a_workers_edit_cannot_loosen_a_memory_or_take_it_along_with_its_conversation() {
    let site = Site::new();
    let server = site.serve();
    let (alice, worker) = (server.alice(), server.worker().with("If-Match", 1));
    let memory = alice.make("memory", json!({"content": "Oslo", "sensitivity": "sensitive"}));
    let body = |conversation| json!({"content": "Rome", "supersedes": memory["id"], "sensitivity": "public", "conversation_id": conversation});
    let [rejected, pending, approved] =
        ["c1", "c1", "c2"].map(|conversation| worker.make("memory", body(conversation)));
    let scoped = alice.make("memory", json!({"content": "c", "scope": "conversation:c3"}));
    alice.act("POST", &rejected, "/reject", json!({})).expect(200);
    let forget = |id: &str| {
        alice.post(&format!("/hux/v1/conversations/{id}/forget"), &json!({})).expect(200)["memory_ids"]
            .clone()
    };
    assert_eq!((forget("c1"), forget("c3")), (json!([pending["id"]]), json!([scoped["id"]])));

    alice.change(&memory, json!({"retrievable": false})).expect(200);
    worker.with("If-Match", 2).post("/hux/v1/memory", &body("c2")).refused(
        403,
        "forbidden",
        "kept out of search",
    );
    let approved = alice.act("POST", &approved, "/approve", json!({})).expect(200);
    assert_eq!((&approved["sensitivity"], &approved["retrievable"]), (&json!("sensitive"), &json!(false)));
}

#[test]
fn expiry_erases_one_memory_whether_or_not_anyone_asks_and_across_a_restart() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    let now = server.alice().make("memory", json!({"content": "for ever"}))["created_at"].clone();
    let now: docket_contracts::Time = now.as_str().unwrap().parse().unwrap();
    let until = |seconds| json!({"content": "for a while", "ttl": {"policy": "expires_at", "expires_at": now.plus_seconds(seconds)}});
    server.alice().post("/hux/v1/memory", &until(0)).refused(422, "unprocessable", "ttl.expires_at");
    let [soon, _later] = [60, 120].map(|seconds| server.alice().make("memory", until(seconds)));
    assert_eq!(server.worker().each("memory/retrieve?q=while", "/id").as_array().unwrap().len(), 2);

    server.pass_seconds(60);
    let expired = server.alice().again(&soon);
    assert_eq!((&expired["status"], expired.get("content")), (&json!("expired"), None));
    let server = server.restart(&site);
    server.pass_seconds(60);
    eventually("the timer recorded it", || (server.records("family=memory").len() == 5).then_some(()));
    assert_eq!(server.worker().each("memory/retrieve?q=for", "/content"), json!(["for ever"]));
}

#[test]
fn an_edit_that_has_expired_still_takes_its_chain_along_with_its_conversation() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    let alice = server.alice();
    let first = alice.make("memory", json!({"content": "Oslo", "conversation_id": "c1"}));
    let now: docket_contracts::Time = first["created_at"].as_str().unwrap().parse().unwrap();
    let ttl = json!({"policy": "expires_at", "expires_at": now.plus_seconds(60)});
    let edits = [(server.worker(), "c2"), (alice.clone(), "c3")].map(|(caller, conversation)| {
        let body = json!({"content": "Rome", "supersedes": first["id"], "conversation_id": conversation, "ttl": ttl});
        caller.with("If-Match", 1).make("memory", body)
    });
    server.pass_seconds(60);
    assert!(edits.iter().all(|edit| alice.again(edit)["status"] == "expired"));
    let forget = |id| {
        alice.post(&format!("/hux/v1/conversations/{id}/forget"), &json!({})).expect(200)["memory_ids"]
            .clone()
    };
    assert_eq!([forget("c2"), forget("c3")], [json!([]), json!([first["id"]])]);
}

#[test]
fn a_bad_field_is_named() {
    let site = Site::new();
    let server = site.serve();
    for (list, body, field) in [
        ("memory", json!({}), "content"),
        ("memory", json!({"content": " "}), "content"),
        ("memory", json!({"content": "c", "sensitivity": "secret"}), "sensitivity"),
        ("memory", json!({"content": "c", "ttl": {"policy": "expires_at"}}), "ttl.expires_at"),
        ("projects", json!({"name": "n", "tags": [1]}), "tags[0]"),
        ("conversations", json!({"title": "t", "project_id": "none"}), "project_id"),
        ("artifacts", json!({"content": "c"}), "title"),
        ("artifacts", json!({"title": "t", "content": "c", "content_base64": "Yw=="}), "content"),
        ("artifacts", json!({"title": "t", "content_base64": "%"}), "content_base64"),
        ("artifacts", json!({"title": "t", "content": "c", "diff_from": 1}), "diff_from"),
        ("sources", json!({"title": "t", "classification": "tertiary"}), "classification"),
        ("passages", json!({"text": "t", "source_id": "none"}), "source_id"),
        ("notebooks", json!({"question": "q", "citation_ids": ["none"]}), "citation_ids"),
    ] {
        let details =
            server.alice().post(&format!("/hux/v1/{list}"), &body).refused(422, "unprocessable", field);
        assert_eq!(details["field"], field);
    }
    for (policy, field) in
        [(json!({"retention_dys": 3}), "retention_dys"), (json!({"retention_days": 0}), "retention_days")]
    {
        server.alice().put("/hux/v1/privacy/policy", &policy).refused(422, "unprocessable", field);
    }
}
