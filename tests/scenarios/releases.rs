//! `docket report releases` and `docket trace`.

use crate::autonomy::Call;
use crate::support::*;

const REPORT: &str = "report releases log.jsonl --log-key docket-data/keys/log.pub";

/// Gives the id of the approval.
fn release(server: &Server, run: &str, correlation_id: &str) -> String {
    let call = Call::external(run, "git push");
    let approval = server.worker().with("X-Correlation-Id", format!("ask-{run}")).ask(&call);
    server.alice().choose(&approval, "once").expect(200);
    assert_eq!(server.worker().with("X-Correlation-Id", correlation_id).gate(&call), "approved");
    approval.rsplit('/').next().unwrap().into()
}

#[test]
fn each_release_is_listed_with_its_approval_and_no_cell_can_run() {
    let site = Site::new();
    let server = site.serve();
    let approvals = [release(&server, "r1", "=cmd|'/c calc'!A1"), release(&server, "-r2", "a;@SUM(1,2)")];
    server.worker().gate(&Call::external("r1", "never approved"));
    for filter in ["", "--family autonomy"] {
        site.docket(&format!("export --out log.jsonl {filter}")).ok();
        let report = site.docket(&format!("{REPORT} --json")).json();
        let items = report["items"].as_array().unwrap();
        assert_eq!(column(items, "/approval_id"), json!(approvals));
        assert_eq!(column(items, "/decided_by/subject"), json!([ALICE, ALICE]));
    }
    let csv = site.docket(&format!("{REPORT} --csv")).ok();
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap).collect();
    assert_eq!([&rows[0][11], &rows[1][4], &rows[1][11]], ["'=cmd|'/c calc'!A1", "'-r2", "a;'@SUM(1,2)"]);

    for filter in ["--tenant slot-1", "--family autonomy --until 2999-01-01"] {
        site.docket(&format!("export --out log.jsonl {filter}")).ok();
        site.docket(REPORT).fails(1, "may leave out a release");
    }
}

#[test]
fn a_validly_signed_log_with_an_unapproved_release_fails_the_report() {
    let site = Site::new();
    let server = site.serve();
    release(&server, "r1", "k");
    let export = site.docket("export --out -").ok();
    let forged = |change: &dyn Fn(&mut Vec<Value>), fault: &str| {
        site.write("log.jsonl", stored::signed_anew(&site, &export, change));
        site.docket("verify log.jsonl --log-key docket-data/keys/log.pub").ok();
        let table = site.docket(REPORT).fails(1, "lack a sound approval");
        assert!(table.contains(fault), "{fault}: {table}");
    };
    let is_the_decision = |record: &Value| record["data"]["state"]["status"] == "approved";
    let released = |records: &[Value]| records.iter().position(|it| it["type"] == "call.released").unwrap();
    let decided_with = |pointer: &'static str, value: Value| {
        move |records: &mut Vec<Value>| {
            *records.iter_mut().find(|it| is_the_decision(it)).unwrap().pointer_mut(pointer).unwrap() =
                value.clone()
        }
    };
    forged(&|records| records.retain(|it| !is_the_decision(it)), "no earlier record approves it");
    forged(&|records| drop(records.remove(released(records))), "no record says which approval");
    forged(&|records| records.insert(released(records), records[released(records)].clone()), "already used");
    forged(&decided_with("/identity/trust", json!("worker")), "no human decided");
    forged(&decided_with("/data/state/run_id", json!("r2")), "another run");
    forged(&decided_with("/data/state/argument_hash", json!(format!("sha256:{:064}", 0))), "other arguments");
}

#[test]
fn a_trace_tells_one_action_from_asking_to_release_whichever_id_names_it() {
    let site = Site::new();
    let server = site.serve();
    let approval = release(&server, "r1", "the-call");
    release(&server, "r2", "another-call");
    let story = site.docket("trace the-call").ok();
    let steps = ["asks for deploy in run r1", &format!("approved by {ALICE} on chat"), "goes ahead under"];
    assert!(steps.map(|step| story.find(step).expect(step)).is_sorted() && !story.contains("r2"), "{story}");
    for id in ["ask-r1", &approval] {
        assert_eq!(site.docket(&format!("trace {id}")).ok(), story);
    }
    site.docket("trace unknown").fails(1, "no record has the correlation id");
}
