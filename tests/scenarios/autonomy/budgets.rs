//! No caller passes a limit, by racing, by a child run or by a new run id.

use super::*;
use crate::support::embedded::Embedded;

fn read(run: &str) -> Call {
    Call::local(run, "read_files")
}

fn child(run: &str, parent: &str) -> Call {
    read(run).with("parent_run_id", parent)
}

#[test]
fn an_exhausted_budget_blocks_even_an_approved_call() {
    let site = Site::new();
    let server = site.serve();
    let (alice, worker, call) = (server.alice(), server.worker(), Call::external("r1", "x"));
    alice.set_policy("global", json!({"level": "safe", "budgets": {"tokens": 500}}));
    alice.set_policy("conversation:c1", json!({"level": "safe", "budgets": {"tokens": 100}}));
    alice.approve(&call, "once");
    assert_eq!(worker.spend("r1", 99).expect(200)["exhausted"], json!([]));
    assert_eq!(worker.spend("r1", -99).refused(422, "unprocessable", "0 or more")["field"], "tokens");
    let budget = worker.spend("r1", 1).expect(200);
    assert_eq!(
        [&budget["limits"], &budget["spent"]["tokens"], &budget["exhausted"]],
        [&json!({"tokens": 100}), &json!(100), &json!(["tokens"])]
    );
    assert_eq!([worker.gate(&call), worker.gate(&read("r1"))], ["budget_exhausted"; 2]);
    assert_eq!(alice.timeline().as_array().unwrap()[2..], ["budget.exhausted", "side_effect.blocked"]);

    alice.set_policy("conversation:c1", json!({"level": "safe"}));
    assert_eq!(worker.gate(&call), "approved", "the approval was not used up meanwhile");
    (0..3).for_each(|_| drop(worker.spend("r1", i64::MAX)));
    assert_eq!(worker.gate(&read("r1")), "budget_exhausted", "a sum never wraps round");
}

#[test]
fn of_64_racing_callers_over_a_run_and_its_children_exactly_n_proceed() {
    let site = Site::new();
    let server = site.serve();
    server.alice().set_policy("global", json!({"level": "safe", "budgets": {"tool_calls": 17}}));
    let calls = [read("root"), child("a", "root"), child("b", "root"), child("c", "root")];
    let reasons = in_parallel(64, |thread| server.worker().gate(&calls[thread % calls.len()]));
    assert_eq!((count(&reasons, "allowed_by_policy"), count(&reasons, "budget_exhausted")), (17, 47));
    let budget = server.worker().get("/hux/v1/runs/b/budget").expect(200);
    assert_eq!([&budget["root_run_id"], &budget["spent"]["tool_calls"]], [&json!("root"), &json!(17)]);
    assert_eq!(server.alice().timeline(), json!(["budget.exhausted"]));
}

#[test]
fn a_new_run_id_does_not_escape_a_daily_budget() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    let (alice, worker) = (server.alice(), server.worker());
    worker.gate(&read("before-the-policy"));
    alice.set_policy("global", json!({"level": "safe", "daily_budgets": {"tool_calls": 4}}));
    alice.set_policy("conversation:c1", json!({"level": "safe", "daily_budgets": {"tool_calls": 3}}));
    let proceeds = |run: &str, conversation: &str| {
        worker.gate(&read(run).with("conversation_id", conversation)) == "allowed_by_policy"
    };
    assert_eq!(["a", "b", "c"].map(|run| proceeds(run, "c1")), [true, true, false]);
    assert_eq!(["d", "e"].map(|run| proceeds(run, "c2")), [true, false]);
    let daily = worker.get("/hux/v1/runs/e/budget").expect(200)["daily"].clone();
    assert_eq!(
        [&daily["day"], &daily["spent"]["tool_calls"], &daily["exhausted"]],
        [&json!("2030-01-01"), &json!(4), &json!(["tool_calls"])]
    );

    server.pass_seconds(12 * 3600 - 1);
    assert!(!proceeds("f", "c1"));
    server.pass_seconds(1);
    assert!(proceeds("f", "c1"));
    server.pass_seconds(-1);
    assert!(!proceeds("g", "c1"), "a clock that goes back finds that day's spending as it was");
}

#[test]
fn a_ceilings_daily_budget_is_pooled_over_its_tenant() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    server
        .holder_of("operator")
        .set_ceiling(json!({"level": "autonomous", "daily_budgets": {"tokens": 100}}));
    let (hers, his) = (server.worker(), server.worker().with("X-Hux-Subject", BOB));
    hers.spend("r1", 60);
    assert_eq!(his.spend("r1", 40).expect(200)["daily"]["spent"]["tokens"], 100);
    assert_eq!([hers.gate(&read("r2")), his.gate(&read("r2"))], ["budget_exhausted"; 2]);
    assert_eq!(hers.with("X-Hermes-Tenant-Identity", "slot-2").gate(&read("r2")), "allowed_by_policy");
}

#[test]
fn the_clock_starts_when_the_root_is_first_seen() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    let worker = server.worker();
    server.alice().set_policy("global", json!({"level": "safe", "budgets": {"wall_clock_seconds": 60}, "daily_budgets": {"wall_clock_seconds": 100}}));
    worker.tell("root", "run.started");
    server.pass_seconds(59);
    assert_eq!(worker.gate(&child("late", "root")), "allowed_by_policy");
    server.pass_seconds(1);
    assert_eq!(
        [worker.gate(&read("late")), worker.gate(&read("next"))],
        ["budget_exhausted", "allowed_by_policy"]
    );
    server.pass_seconds(41);
    assert_eq!(worker.gate(&read("next")), "budget_exhausted", "59 and 41 seconds are the day's 100");
}

#[test]
fn subagents_and_delegations_block_only_their_own_kind() {
    let site = Site::new();
    let server = site.serve();
    let worker = server.worker();
    server
        .alice()
        .set_policy("global", json!({"level": "autonomous", "budgets": {"subagents": 2, "delegations": 1}}));
    let proceeds = |call: Call| worker.gate(&call) == "allowed_by_policy";
    assert_eq!([child("a", "root"), child("b", "a"), child("c", "root")].map(proceeds), [true, true, false]);
    assert_eq!([read("root"), read("a"), read("c")].map(proceeds), [true, true, false]);
    assert_eq!(
        [Call::local("a", "delegate"), Call::local("root", "delegate"), read("root")].map(proceeds),
        [true, false, true]
    );
}

#[test]
fn a_run_keeps_its_conversation_and_its_parent() {
    let site = Site::new();
    let server = site.serve();
    let worker = server.worker();
    let refused = |call: Call, saying| worker.post(&call.path(), &call.body).refused(409, "conflict", saying);
    worker.gate(&read("alone"));
    worker.gate(&child("a", "root"));
    refused(read("a").with("conversation_id", "c2"), "belongs to the conversation c1");
    refused(child("a", "alone"), "the run's parent is root");
    refused(child("alone", "root"), "named no parent");
    refused(child("root", "a"), "cannot descend from itself");
    refused(child("new", "new"), "cannot descend from itself");
    worker.get("/hux/v1/runs/new/budget").refused(404, "not_found", "no run");

    for depth in 1..=32 {
        worker.gate(&child(&format!("up{}", depth - 1), &format!("up{depth}")));
    }
    let too_deep = child("up32", "up33");
    assert_eq!(
        worker.post(&too_deep.path(), &too_deep.body).refused(422, "unprocessable", "nested")["limit"],
        32
    );
    assert_eq!(
        worker.get("/hux/v1/runs/up0/budget").expect(200)["spent"]["tool_calls"],
        32,
        "spending moves up to a new root"
    );
}

#[test]
fn a_child_in_another_conversation_is_still_under_its_parents_limits_and_denials() {
    let site = Site::new();
    let server = site.serve();
    let worker = server.worker();
    server.alice().set_policy(
        "conversation:c1",
        json!({"level": "safe", "grants": [grant("web_search", "deny")], "budgets": {"tool_calls": 2}}),
    );
    worker.gate(&read("root"));
    let moved = child("a", "root").with("conversation_id", "c2");
    let reasons =
        [moved.with("capability", "web_search"), moved.clone(), moved].map(|call| worker.gate(&call));
    assert_eq!(reasons, ["denied_by_policy", "allowed_by_policy", "budget_exhausted"]);
}

#[test]
fn a_parent_that_its_child_named_first_keeps_its_own_conversation_and_its_level() {
    let site = Site::new();
    let server = site.serve();
    let (worker, moved) = (server.worker(), child("a", "root").with("conversation_id", "c2"));
    server.alice().set_policy("conversation:c1", json!({"level": "ask_first"}));
    assert_eq!(
        [worker.gate(&moved), worker.gate(&read("root")), worker.gate(&moved)],
        ["allowed_by_policy", "approval_required", "approval_required"]
    );
}

#[test]
fn a_late_report_on_a_run_that_has_ended_uses_up_no_time() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    server.worker().tell("r1", "run.completed");
    server.pass_seconds(3600);
    assert_eq!(server.worker().spend("r1", 1).expect(200)["daily"]["spent"]["wall_clock_seconds"], 0);
}
