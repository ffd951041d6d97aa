//! An external call happens only if a human approved that very call, and then once.

use super::*;
use crate::support::embedded::Embedded;

#[test]
fn an_external_call_goes_from_blocked_to_released_with_its_story_told() {
    let site = Site::new();
    let server = site.serve();
    let (alice, worker, push) =
        (server.alice(), server.worker(), Call::external("r1", "push private-branch"));
    assert_eq!(worker.gate(&push), "approval_required");
    let approval = worker.ask(&push);
    let pending = worker.get(&approval);
    assert_eq!(
        (pending.header("etag"), &pending.json["status"], &pending.json["verified"]),
        ("\"1\"", &json!("pending"), &json!(true))
    );
    assert_eq!(worker.post(&push.path(), &push.body).json["approval_id"], pending.json["id"]);

    worker.choose(&approval, "once").refused(403, "forbidden", "only a human");
    alice.with("If-Match", 7).choose(&approval, "once").refused(409, "conflict", "If-Match");
    let decided = alice.with("If-Match", 1).choose(&approval, "once").expect(200);
    assert_eq!(
        decided["decided_by"],
        json!({"tenant_slot": "slot-1", "subject": ALICE, "surface": "chat", "trust": "router"})
    );
    assert_eq!(decided["request"], pending.json["request"]);
    alice.choose(&approval, "deny").refused(409, "conflict", "only a pending one");

    assert_eq!(worker.with("X-Correlation-Id", "release").gate(&push), "approved");
    assert_eq!(worker.gate(&push), "approval_used");
    let blocked = "side_effect.blocked";
    assert_eq!(
        alice.timeline(),
        json!([blocked, "approval.requested", blocked, "approval.resolved", "side_effect.released", blocked])
    );
    assert_eq!(alice.history("c1")[4]["detail"]["approval_id"], decided["id"]);

    let records = server.records("correlation_id=release");
    let release = &records.iter().find(|record| record["type"] == "call.released").unwrap()["data"];
    let named = [&release["approval_id"], &release["argument_hash"], &release["decided_by"]];
    assert_eq!(named, [&decided["id"], &push.body["argument_hash"], &decided["decided_by"]]);
    assert!(!site.holds("private-branch"));
}

#[test]
fn another_tool_argument_run_or_owner_is_blocked_whatever_the_policy_and_the_call_id() {
    let site = Site::new();
    let server = site.serve();
    let (alice, worker) = (server.alice(), server.worker());
    alice.set_policy(
        "global",
        json!({"level": "autonomous", "grants": [grant("deploy", "allow"), grant("shell", "allow")]}),
    );
    let approved = Call::external("r1", "staging").with("tool_call_id", "call-1");
    alice.approve(&approved, "always");
    for other in [
        Call::external("r1", "production").with("tool_call_id", "call-1"),
        Call::external("r1", "production").with("external", false),
        Call::external("r2", "staging"),
        Call::external("child", "staging").with("parent_run_id", "r1"),
        Call::new("r1", "send_message", "staging"),
        Call::new("r1", "shell", "staging").with("external", true),
    ] {
        assert_eq!(worker.gate(&other), "approval_required", "{}", other.body);
    }
    assert_eq!(worker.with("X-Hux-Subject", BOB).gate(&approved), "approval_required");
    assert_eq!(worker.gate(&approved.with("tool_call_id", "call-2")), "approved");
    assert_eq!(worker.gate(&approved), "approval_used", "`always` releases an external call only once");
}

#[test]
fn an_approval_that_was_not_asked_as_external_or_has_no_hash_releases_nothing() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice();
    for call in [Call::local("r1", "shell"), Call::external("r1", "x")] {
        alice.approve(&call.with("external", false), "once");
        assert_eq!(alice.gate(&call.with("external", true)), "approval_required");
    }
    let (call, mut unhashed) = (Call::external("r2", "x"), Call::external("r2", "x").approval_body());
    unhashed["request"]["evidence"] = json!([{"kind": "tool_call", "id": "call-1"}]);
    assert_eq!(alice.choose(&alice.ask_with(&unhashed), "once").expect(200)["verified"], false);
    assert_eq!(alice.gate(&call), "approval_required");
}

#[test]
fn of_64_racing_callers_exactly_one_is_released() {
    let site = Site::new();
    let server = site.serve();
    let call = Call::external("r1", "x");
    server.alice().approve(&call, "once");
    let reasons = in_parallel(64, |thread| server.worker().keyed(&thread.to_string()).gate(&call));
    assert_eq!((count(&reasons, "approved"), count(&reasons, "approval_used")), (1, 63));
}

#[test]
fn each_approval_releases_once_while_the_server_is_killed() {
    let site = Site::new();
    let mut server = site.serve();
    let (worker, restart) = (server.worker(), format!("--cards all --listen {}", server.address()));
    let calls: Vec<_> = (0..60).map(|number| Call::external("r1", &number.to_string())).collect();
    calls.iter().for_each(|call| drop(server.alice().approve(call, "once")));
    let progress = std::sync::atomic::AtomicUsize::new(0);
    // Each racer retries under its own key until it has an answer, as a hook does.
    let race = |racer: usize| -> Vec<bool> {
        let pass = |(number, call): (usize, &Call)| {
            let (caller, body) = (worker.keyed(&format!("{racer}-{number}")), call.body.to_string());
            progress.fetch_max(number, std::sync::atomic::Ordering::SeqCst);
            eventually("the gate answered", || caller.try_send("POST", &call.path(), body.as_bytes()).ok())
                .expect(200)["proceed"]
                == true
        };
        calls.iter().enumerate().map(pass).collect()
    };
    let (server, passed) = std::thread::scope(|scope| {
        let racers = scope.spawn(|| in_parallel(8, race));
        for number in [5, 20, 35] {
            eventually("the race got there", || {
                (progress.load(std::sync::atomic::Ordering::SeqCst) >= number).then_some(())
            });
            server.kill();
            server = site.serve_with(&restart);
        }
        (server, racers.join().unwrap())
    });
    assert!((0..calls.len()).all(|number| passed.iter().filter(|racer| racer[number]).count() == 1));
    assert_eq!(
        server.records("family=autonomy").iter().filter(|record| record["type"] == "call.released").count(),
        calls.len()
    );
}

#[test]
fn only_a_proceed_is_remembered_and_its_retry_still_minds_a_stop() {
    let site = Site::new();
    let server = site.serve();
    let (worker, call) = (server.worker().keyed("k"), Call::external("r1", "x"));
    let verdict = || {
        let verdict = worker.post(&call.path(), &call.body).expect(200);
        json!([verdict["proceed"], verdict["reason"], verdict["replayed"]])
    };
    assert_eq!(verdict(), json!([false, "approval_required", false]));
    server.alice().approve(&call, "once");
    assert_eq!(verdict(), json!([true, "approved", false]));
    assert_eq!(verdict(), json!([true, "approved", true]));
    worker.post(&call.path(), &Call::external("r1", "y").body).refused(409, "conflict", "another payload");
    assert_eq!(worker.get("/hux/v1/runs/r1/budget").expect(200)["spent"]["tool_calls"], 1);
    server.alice().stop("r1", false).expect(201);
    assert_eq!(verdict(), json!([false, "run_stopped", true]));
}

#[test]
fn a_pending_approval_outlives_a_crash_with_its_first_expiry() {
    let site = Site::new();
    let server = site.serve();
    let (lasting, mut brief) = (Call::external("r1", "x"), Call::external("r1", "y").approval_body());
    brief["expires_in_s"] = json!(2);
    let (lasting, brief) = (server.worker().ask(&lasting), server.worker().ask_with(&brief));
    let before = server.worker().get(&lasting).expect(200);
    server.kill();

    let server = site.serve();
    assert_eq!(server.worker().get(&lasting).expect(200), before);
    // The timer records the expiry though nobody asks after that approval.
    let (_, resolved) =
        server.alice().stream(&format!("{}/stream?after_seq=2", events("c1"))).next().unwrap();
    assert_eq!(
        (&resolved["kind"], &resolved["detail"]["status"]),
        (&json!("approval.resolved"), &json!("expired"))
    );
    assert_eq!(resolved["correlation_id"], server.worker().get(&brief).json["correlation_id"]);
    assert_eq!(server.alice().choose(&lasting, "once").expect(200)["expires_at"], before["expires_at"]);
}

#[test]
fn no_answer_means_no_and_so_does_an_answer_that_is_used_too_late() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    let (alice, [unanswered, unused, denied]) =
        (server.alice(), ["x", "y", "z"].map(|command| Call::external("r1", command)));
    let pending = alice.ask(&unanswered);
    alice.approve(&unused, "once");
    alice.approve(&denied, "deny");
    server.pass_seconds(899);
    assert_eq!(alice.gate(&unanswered), "approval_pending");
    server.pass_seconds(1);
    let reasons = || [&unanswered, &unused, &denied].map(|call| alice.gate(call));
    assert_eq!(reasons(), ["approval_expired", "approval_expired", "approval_denied"]);
    server.pass_seconds(-600);
    assert_eq!(reasons(), ["approval_expired", "approval_expired", "approval_denied"]);
    alice.choose(&pending, "once").refused(409, "conflict", "expired");
}

#[test]
fn waiting_ends_with_a_decision_an_expiry_or_its_own_time() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    let (worker, streams) = (server.worker(), &server.instance.pipeline.streams);
    let wait_through = |end: &dyn Fn(&str)| {
        let approval = worker.ask(&Call::external("r1", "x"));
        assert_eq!(worker.get(&format!("{approval}?wait=0.05")).expect(200)["status"], "pending");
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| worker.get(&format!("{approval}?wait=3600")).expect(200));
            eventually("it was waiting", || (streams.inside() == 1).then_some(()));
            end(&approval);
            waiter.join().unwrap()["status"].clone()
        })
    };
    assert_eq!(wait_through(&|approval| drop(server.alice().choose(approval, "deny"))), "denied");
    assert_eq!(wait_through(&|_| server.pass_seconds(900)), "expired");
    assert_eq!(wait_through(&|_| drop(server.alice().stop("r1", false))), "cancelled");
    worker.get("/hux/v1/approvals/unknown?wait=3600").refused(404, "not_found", "no approval");
    worker.get("/hux/v1/approvals/unknown?wait=-1").refused(400, "invalid", "wait: must be from 0 to 3600");
}

#[test]
fn the_stream_has_each_change_and_a_watcher_sees_its_whole_tenant() {
    let site = Site::new();
    let server = site.serve();
    let (alice, call, path) = (server.alice(), Call::external("r1", "x"), "/hux/v1/approvals/stream");
    let (_, watcher) = server.add_key(
        json!({"name": "notifier", "trust": "relay", "tenant_slot": "slot-1", "scopes": ["approvals:watch"]}),
    );
    let (own, watched) = (alice.stream(path), watcher.stream(path));
    alice.with("X-Hermes-Tenant-Identity", "slot-2").ask(&call);
    alice.with("X-Hux-Subject", BOB).ask(&call);
    alice.approve(&call, "once");
    alice.gate(&call);

    let (ids, changes): (Vec<_>, Vec<_>) = own.take(3).unzip();
    assert_eq!(column(&changes, "/status"), json!(["pending", "approved", "approved"]));
    assert_eq!(column(&changes, "/request/arguments/command"), json!(["x", "x", "x"]));
    assert!(changes[1]["used_at"].is_null() && changes[2]["used_at"].is_string());
    assert_eq!(alice.with("Last-Event-ID", ids[1]).stream(path).next().unwrap().1, changes[2]);
    let seen: Vec<_> = watched.take(2).map(|(_, approval)| approval).collect();
    assert_eq!(column(&seen, "/identity/subject"), json!([BOB, ALICE]));

    alice.without("X-Hux-Subject").get(path).refused(401, "unauthorized", "X-Hux-Subject");
    watcher.with("X-Hermes-Tenant-Identity", "slot-2").get(path).refused(
        401,
        "unauthorized",
        "bound to slot-1",
    );
    watcher.get("/hux/v1/approvals").refused(401, "unauthorized", "X-Hux-Subject");
}

#[test]
fn approvals_are_listed_by_status_while_they_change() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    let alice = server.alice();
    let paths: Vec<_> = (0..5).map(|number| alice.ask(&Call::external("r1", &number.to_string()))).collect();
    let first = alice.get("/hux/v1/approvals?status=pending&limit=2").expect(200);
    alice.choose(&paths[1], "once");
    alice.choose(&paths[2], "deny");
    let listed = |query: &str| {
        column(
            &alice.all(&format!("/hux/v1/approvals?limit=2&{query}"), "cursor"),
            "/request/arguments/command",
        )
    };
    let rest = alice
        .get(&format!("/hux/v1/approvals?status=pending&cursor={}", first["next"].as_str().unwrap()))
        .expect(200);
    assert_eq!(column(rest["items"].as_array().unwrap(), "/request/arguments/command"), json!(["3", "4"]));
    assert_eq!(
        [listed("status=approved"), listed("status=")],
        [json!(["1"]), json!(["0", "1", "2", "3", "4"])]
    );
    server.pass_seconds(900);
    assert_eq!(
        [listed("status=pending"), listed("status=expired")],
        [json!([]), json!(["0", "1", "3", "4"])]
    );
}

#[test]
fn a_request_that_would_mislead_the_human_is_refused_or_not_verified() {
    let site = Site::new();
    let server = site.serve();
    let good = Call::external("r1", "x").approval_body();
    let post = |pointer: &str, value: Value| {
        let mut body = json!({"expires_in_s": null});
        body.as_object_mut().unwrap().extend(good.as_object().unwrap().clone());
        *body.pointer_mut(pointer).unwrap() = value;
        server.worker().post("/hux/v1/approvals", &body)
    };
    let evidence = &good["request"]["evidence"][0];
    for (pointer, value, saying) in [
        ("/request/arguments/command", json!("something harmless"), "not that of the tool and arguments"),
        ("/request/tool", json!("read"), "not that of the tool and arguments"),
        (
            "/request/evidence",
            json!([evidence, evidence]),
            "request.evidence[1].hash: an approval is for one call",
        ),
        ("/request/evidence/0/hash", json!("md5:00"), "request.evidence[0].hash: must be sha256:"),
        ("/request/summary", json!(""), "request.summary"),
        ("/capability", json!("Deploy!"), "capability"),
        ("/expires_in_s", json!(0), "expires_in_s"),
    ] {
        post(pointer, value).refused(422, "unprocessable", saying);
    }
    assert_eq!(post("/request/tool", Value::Null).expect(201)["verified"], false);

    let with_secret = Call::external("r1", "login --password hunter2");
    let approval = server.worker().get(&server.alice().approve(&with_secret, "once")).expect(200);
    assert_eq!(
        (&approval["verified"], &approval["request"]["arguments"]["command"]),
        (&json!(false), &json!("login --password [redacted]"))
    );
    assert_eq!(server.worker().gate(&with_secret), "approved");
}
