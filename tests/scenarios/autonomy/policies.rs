//! Writing policies, and how they add up.

use super::*;
use crate::support::embedded::Embedded;

const LOCAL: [&str; 6] = ["read_files", "web_search", "write_files", "shell", "network", "delegate"];

/// The local capabilities that go through without asking.
fn allowed(caller: &Caller, run: &str) -> Vec<&'static str> {
    LOCAL
        .into_iter()
        .filter(|capability| caller.gate(&Call::local(run, capability)) == "allowed_by_policy")
        .collect()
}

#[test]
fn a_policy_is_replaced_by_revision_and_its_grants_are_stamped() {
    let site = Site::new();
    let server = site.serve();
    let (alice, path) = (server.alice(), "/hux/v1/policies/project:shop");
    server.worker().get(path).refused(404, "not_found", "the level is safe");
    let forged = json!({"capability": "shell", "decision": "allow", "granted_by": {"tenant_slot": "slot-1", "subject": BOB, "surface": "chat", "trust": "relay"}});
    let first = alice.put(path, &json!({"level": "safe", "grants": [forged], "budgets": {"tokens": 5}}));
    assert_eq!(
        (first.status, first.header("etag"), &first.json["budgets"]),
        (201, "\"1\"", &json!({"tokens": 5}))
    );
    assert_eq!(first.json["grants"][0]["granted_by"], first.json["identity"]);

    let mut edited = server.worker().get(path).expect(200);
    edited["level"] = json!("autonomous");
    assert_eq!(alice.put(path, &edited).refused(428, "precondition_required", "If-Match")["revision"], 1);
    assert_eq!(
        alice.with("If-Match", 2).put(path, &edited).refused(409, "conflict", "If-Match")["revision"],
        1
    );
    assert_eq!(alice.with("If-Match", first.header("etag")).put(path, &edited).expect(200)["revision"], 2);
    assert_eq!(allowed(&alice, "r1"), LOCAL[..2], "the conversation is in no project");
}

#[test]
fn a_misspelt_or_impossible_term_is_named() {
    let site = Site::new();
    let server = site.serve();
    for (terms, field) in [
        (json!({"budget": {"tokens": 5}}), "budget"),
        (json!({"budgets": {"tool_call": 5}}), "budgets.tool_call"),
        (json!({"budgets": {"scope": {"paths": [], "path": "/"}}}), "budgets.scope.path"),
        (json!({"daily_budgets": {"token": 5}}), "daily_budgets.token"),
        (
            json!({"grants": [{"capability": "shell", "decision": "ask", "expires": "soon"}]}),
            "grants[0].expires",
        ),
        (json!({"rules": [{"tool": "t", "capability": "shell", "extrenal": true}]}), "rules[0].extrenal"),
        (json!({"scope": {"paths": ["/srv"]}}), "scope"),
        (json!({"level": "reckless"}), "level"),
        (json!({"budgets": {"tokens": -1}}), "budgets.tokens"),
        (json!({"budgets": {"scope": {"paths": ["/a", "relative"]}}}), "budgets.scope.paths[1]"),
        (json!({"daily_budgets": {"scope": {"paths": []}}}), "daily_budgets.scope"),
        (json!({"grants": vec![grant("shell", "ask"); 257]}), "grants"),
    ] {
        let mut policy = json!({"level": "safe"});
        policy.as_object_mut().unwrap().extend(terms.as_object().unwrap().clone());
        for (caller, path) in [
            (server.alice(), "/hux/v1/policies/global"),
            (server.operator(), "/admin/v1/tenants/slot-1/policy"),
        ] {
            assert_eq!(caller.put(path, &policy).refused(422, "unprocessable", field)["field"], field);
        }
    }
    let allowing = json!({"level": "safe", "grants": [grant("shell", "allow")]});
    server.operator().put("/admin/v1/tenants/slot-1/policy", &allowing).refused(
        422,
        "unprocessable",
        "a ceiling cannot allow",
    );
    server.alice().put("/hux/v1/policies/team:a", &allowing).refused(400, "invalid", "scope: must be global");
    assert_eq!(server.records("family=autonomy").len(), 0);
}

#[test]
fn the_narrowest_level_and_grant_hold_and_a_deny_anywhere_wins() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    let alice = server.alice();
    assert_eq!(allowed(&alice, "r1"), LOCAL[..2]);
    alice.set_policy("global", json!({"level": "ask_first"}));
    assert_eq!(allowed(&alice, "r1"), [""; 0]);
    alice.set_policy("global", json!({"level": "autonomous", "grants": [grant("network", "deny"), grant("shell", "ask"), grant("delegate", "allow")]}));
    assert_eq!(allowed(&alice, "r1"), ["read_files", "web_search", "write_files", "delegate"]);

    let until_one = json!({"capability": "shell", "decision": "allow", "expires_at": "2030-01-01T13:00:00Z"});
    let grants =
        [grant("network", "allow"), until_one, grant("write_files", "allow"), grant("write_files", "ask")];
    alice.set_policy("conversation:c1", json!({"level": "ask_first", "grants": grants}));
    assert_eq!(allowed(&alice, "r1"), ["shell", "delegate"]);
    server.pass_seconds(3600);
    assert_eq!(allowed(&alice, "r1"), ["delegate"]);

    alice.approve(&Call::local("r1", "network"), "run");
    assert_eq!(alice.gate(&Call::local("r1", "network")), "denied_by_policy", "no approval gets past a deny");
    assert_eq!(
        alice.gate(&Call::local("elsewhere", "read_files").with("conversation_id", "c2")),
        "allowed_by_policy"
    );
}

#[test]
fn once_run_and_always_reach_that_far() {
    let site = Site::new();
    let server = site.serve();
    let (alice, worker) = (server.alice(), server.worker());
    for (capability, choice) in [("write_files", "once"), ("shell", "run"), ("network", "always")] {
        alice.choose(&worker.ask(&Call::new("r1", capability, "other")), choice).expect(200);
    }
    assert_eq!(allowed(&worker, "r1"), ["read_files", "web_search", "shell", "network"]);
    assert_eq!(allowed(&worker, "r2"), ["read_files", "web_search", "network"]);
    assert_eq!(
        [(); 2].map(|()| worker.gate(&Call::new("r1", "write_files", "other"))),
        ["approved", "approval_used"]
    );

    alice.approve(&Call::local("r1", "delegate").with("external", true), "always");
    let grants = worker.get("/hux/v1/policies/global").expect(200)["grants"].clone();
    assert_eq!(
        (column(grants.as_array().unwrap(), "/capability"), &grants[0]["granted_by"]["trust"]),
        (json!(["network"]), &json!("router"))
    );

    let (_, confined) = server.add_key(json!({"name": "k", "trust": "relay", "conversation_id": "c1"}));
    let confined = confined.speaking_for(ALICE, "chat");
    confined.choose(&worker.ask(&Call::local("r1", "delegate")), "always").refused(
        403,
        "forbidden",
        "confined",
    );
    confined.put("/hux/v1/policies/global", &json!({"level": "autonomous"})).refused(
        403,
        "forbidden",
        "confined",
    );
}

#[test]
fn nothing_goes_beyond_the_tenants_ceiling() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice();
    alice.set_policy("global", json!({"level": "autonomous", "grants": [grant("shell", "allow")]}));
    alice.approve(&Call::new("r1", "network", "other"), "run");
    server.operator().set_ceiling(
        json!({"level": "safe", "grants": [grant("web_search", "ask"), grant("deploy", "deny")]}),
    );
    assert_eq!(allowed(&alice, "r1"), ["read_files"]);
    alice.approve(&Call::external("r1", "x"), "once");
    assert_eq!(alice.gate(&Call::external("r1", "x")), "denied_by_policy");

    server.operator().set_ceiling(json!({"level": "autonomous"}));
    assert_eq!(allowed(&alice, "r1"), LOCAL);
    assert_eq!(
        allowed(&alice.with("X-Hux-Subject", BOB), "r1"),
        LOCAL[..2],
        "a ceiling allows nothing by itself"
    );
}

#[test]
fn paths_are_held_to_every_scope_by_component() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice();
    alice.set_policy(
        "global",
        json!({"level": "autonomous", "budgets": {"scope": {"paths": ["/srv/shop/", "/tmp"]}}}),
    );
    alice.set_policy(
        "conversation:c1",
        json!({"level": "autonomous", "budgets": {"scope": {"paths": ["/srv"]}}}),
    );
    let reason = |capability, paths: Value| alice.gate(&Call::local("r1", capability).with("paths", paths));
    for inside in [
        json!(["/srv/shop"]),
        json!(["/srv/shop/a/../b", "//srv/./shop/é"]),
        json!(["/../tmp/../srv/shop/x"]),
    ] {
        assert_eq!(reason("write_files", inside), "allowed_by_policy");
    }
    for outside in
        ["/srv/shop2/x", "/srv/shop/../x", "/tmp/x", "srv/shop/x", "~/x", "", "/etc/passwd\0/../../srv/shop"]
    {
        assert_eq!(reason("read_files", json!(["/srv/shop/ok", outside])), "out_of_scope", "{outside}");
    }
    let unsaid = [
        reason("read_files", Value::Null),
        reason("write_files", json!([])),
        reason("shell", Value::Null),
        reason("shell", json!(["/etc"])),
    ];
    assert_eq!(unsaid, ["out_of_scope", "out_of_scope", "allowed_by_policy", "out_of_scope"]);
    assert_eq!(
        alice.get("/hux/v1/runs/r1/budget").expect(200)["limits"]["scope"],
        json!({"paths": ["/srv/shop/"]})
    );
}
