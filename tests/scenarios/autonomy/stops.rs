//! "Stopped" is said only when it is true.

use super::*;
use crate::support::embedded::Embedded;

fn gist(receipt: &Value) -> Value {
    json!([receipt["outcome"], receipt["process_registry_empty"], receipt["revision"]])
}

#[test]
fn only_the_gateways_word_makes_a_receipt_cancelled() {
    let site = Site::new();
    let server = site.serve();
    let (alice, worker, path) = (server.alice(), server.worker(), "/hux/v1/runs/r1/stop");
    let claim = json!({"conversation_id": "c1", "process_registry_empty": true, "reason": "private words, password=hunter2"});
    let first = alice.post(path, &claim).expect(201);
    assert_eq!(
        (gist(&first), &first["reason"]),
        (json!(["failed_to_cancel", false, 1]), &json!("private words, password=[redacted]"))
    );
    for repeat in [
        alice.post(path, &claim),
        alice.with("X-Hux-Surface", "worker").stop("r1", true),
        worker.stop("r1", false),
    ] {
        assert_eq!(repeat.expect(200), first);
    }
    assert_eq!(alice.get("/hux/v1/runs/r1").expect(200)["status"], "stop_requested");

    worker.with("If-Match", 0).stop("r1", true).refused(409, "conflict", "If-Match");
    worker.tell("r1", "run.failed");
    let confirmed = worker.with("If-Match", 1).stop("r1", true);
    assert_eq!(
        (confirmed.status, confirmed.header("etag"), gist(&confirmed.json)),
        (200, "\"2\"", json!(["cancelled", true, 2]))
    );
    for kept in ["id", "requested_by", "reason"] {
        assert_eq!(confirmed.json[kept], first[kept]);
    }
    for repeat in [worker.stop("r1", true), alice.stop("r1", false), worker.get("/hux/v1/runs/r1/receipt")] {
        assert_eq!(repeat.expect(200), confirmed.json);
    }
    assert_eq!(alice.timeline(), json!(["run.stop_requested", "run.failed", "run.cancelled"]));
    assert!(!site.holds("private"));
}

#[test]
fn a_run_that_had_ended_is_already_complete_once_the_gateway_vouches() {
    let site = Site::new();
    let server = site.serve();
    let (alice, worker) = (server.alice(), server.worker());
    for run in ["done", "resumed", "failed"] {
        worker.tell(run, if run == "failed" { "run.failed" } else { "run.completed" });
    }
    worker.gate(&Call::local("resumed", "read_files"));
    assert_eq!(gist(&alice.stop("done", true).expect(201)), json!(["failed_to_cancel", false, 1]));
    assert_eq!(gist(&worker.stop("done", true).expect(200)), json!(["already_complete", true, 2]));
    assert_eq!(gist(&worker.stop("resumed", true).expect(201)), json!(["cancelled", true, 1]));

    worker.tell("live", "run.started");
    let listed = |query: &str| alice.all(&format!("/hux/v1/runs?limit=1&{query}"), "cursor");
    assert_eq!(column(&listed(""), "/status"), json!(["completed", "cancelled", "failed", "running"]));
    assert_eq!(column(&listed("status=running"), "/id"), json!(["live"]));
}

#[test]
fn a_stop_closes_the_whole_tree_and_lists_what_had_been_released() {
    let site = Site::new();
    let server = site.serve();
    let (alice, worker) = (server.alice(), server.worker());
    let under = |run, parent| Call::external(run, "released").with("parent_run_id", parent);
    for call in [under("a", "root"), under("b", "a"), under("sibling", "root")] {
        alice.approve(&call, "once");
        assert_eq!(worker.gate(&call), "approved");
    }
    let unused = [
        alice.approve(&Call::external("b", "x"), "once"),
        worker.ask(&Call::external("a", "y")),
        worker.ask(&Call::external("late", "z")),
    ];

    let receipt = alice.stop("a", false).expect(201);
    assert_eq!(column(receipt["side_effects"].as_array().unwrap(), "/run_id"), json!(["a", "b"]));
    let reasons = [
        Call::external("b", "x"),
        Call::local("a", "read_files"),
        under("late", "b"),
        Call::local("root", "read_files"),
    ];
    assert_eq!(
        reasons.map(|call| worker.gate(&call)),
        ["run_stopped", "run_stopped", "run_stopped", "allowed_by_policy"]
    );
    assert_eq!(unused.map(|approval| worker.get(&approval).json["status"].clone()), ["cancelled"; 3]);
    worker.post("/hux/v1/approvals", &Call::external("b", "x").approval_body()).refused(
        409,
        "conflict",
        "was stopped",
    );
    assert_eq!(
        worker.get("/hux/v1/runs/b/receipt?wait=3600").expect(200),
        receipt,
        "a child's gateway hears of it too"
    );
}

#[test]
fn a_final_receipt_has_the_releases_of_runs_that_were_placed_under_it_late() {
    let site = Site::new();
    let server = site.serve();
    let (alice, worker, call) =
        (server.alice(), server.worker(), Call::external("grandchild", "x").with("parent_run_id", "child"));
    alice.approve(&call, "once");
    worker.gate(&call);
    assert_eq!(alice.stop("root", false).expect(201)["side_effects"], json!([]));
    worker.gate(&Call::local("child", "shell").with("parent_run_id", "root"));
    assert_eq!(worker.stop("root", true).expect(200)["side_effects"][0]["run_id"], "grandchild");
}

#[test]
fn the_gateway_waits_for_a_stop_and_the_human_for_its_word() {
    let site = Site::new();
    let server = Embedded::start(&site, Vec::new());
    let (alice, worker, wait) = (server.alice(), server.worker(), "/hux/v1/runs/r1/receipt?wait=3600");
    let wait_through = |caller: &Caller, event: &dyn Fn() -> Reply| {
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| caller.get(wait).expect(200));
            eventually("it was waiting", || (server.instance.pipeline.streams.inside() == 1).then_some(()));
            event();
            waiter.join().unwrap()["outcome"].clone()
        })
    };
    worker.get("/hux/v1/runs/r1/receipt?wait=0.05").expect(404);
    assert_eq!(wait_through(&worker, &|| alice.stop("r1", false)), "failed_to_cancel");
    assert_eq!(worker.get(wait).expect(200)["revision"], 1, "a stop between two polls is heard at once");
    assert_eq!(alice.get(&format!("{wait}&after_revision=0")).expect(200)["revision"], 1);
    assert_eq!(wait_through(&alice, &|| worker.stop("r1", true)), "cancelled");
    assert_eq!(alice.get(wait).expect(200)["revision"], 2);
}
