//! Panics, a failing disk, a clock that jumps, and erasure, on the real engine in this process.

use std::fs;
use std::sync::atomic::Ordering::SeqCst;

use docket::operation::*;
use docket::pipeline::Entry;
use docket::store::Extras;
use docket_contracts::Error;
use docket_contracts::activity::InConversation;
use docket_contracts::log::Family;
use docket_projections::views::{ViewError, ViewsMut};
use docket_projections::{Stamp, conversations};

use crate::autonomy::Call;
use crate::support::embedded::Embedded;
use crate::support::*;

#[derive(serde::Serialize)]
struct Erased {}

impl docket_projections::Event for Erased {
    const FAMILY: Family = Family::Privacy;
    const TYPE: &str = "test.erased";

    fn project(&self, _: &Stamp, _: &mut dyn ViewsMut) -> Result<(), ViewError> {
        Ok(())
    }
}

/// Erases a conversation's content. With the id `doomed` it then panics.
struct Erase(InConversation);

impl Operation for Erase {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("test.erase", Method::Post, "/erase/{id}", Access::TrustedHop(Reach::Owner));

    type Params = InConversation;
    type Body = ();
    type Outcome = ();
    type Reply = Typed<()>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<(), Error> {
        let key =
            conversations::content_key(decision.caller.identity(), &self.0.id, decision.views())?.unwrap();
        decision.append(&Erased {}, Extras { erases: vec![key], ..Extras::default() })?;
        assert_ne!(&*self.0.id, "doomed", "a message with private words");
        Ok(())
    }

    async fn present((): (), _: Reading) -> Result<Typed<()>, Error> {
        Ok(Typed(()))
    }
}

fn start(site: &Site) -> Embedded {
    Embedded::start(site, vec![Entry::command::<Erase>()])
}

#[test]
fn a_panic_is_an_audited_500_that_leaves_nothing_half_made() {
    let site = Site::new();
    let server = start(&site);
    let event = server.alice().say("doomed", "kept");
    let reply = server.alice().with("X-Correlation-Id", "boom").send("POST", "/erase/doomed", "");
    assert!(!reply.text.contains("private") && !reply.text.contains(".rs"));
    reply.refused(500, "internal", "fault of its own");

    assert_eq!(column(&server.records("correlation_id=boom"), "/data/outcome"), json!(["error"]));
    assert_eq!(server.alice().history("doomed"), [event]);
    assert_eq!(site.docket("replay --check --json").json()["matches"], true);
}

#[test]
fn a_failed_commit_is_a_503_and_a_retry_finds_out_what_became_of_it() {
    for (was_durable, retry_status) in [(false, 201), (true, 200)] {
        let site = Site::new();
        let server = start(&site);
        let (alice, first) = (server.alice().keyed("k"), server.alice().say("c1", "acknowledged"));
        let frames = alice.stream(&format!("{}/stream", events("c1")));
        server.controls.failures_are_durable.store(was_durable, SeqCst);
        server.controls.disk_is_down.store(true, SeqCst);

        alice.post(&events("c1"), &message("in doubt")).refused(
            503,
            "unavailable",
            "outcome unknown, retry with the same key",
        );
        alice.get(&events("c1")).refused(503, "unavailable", "unavailable");
        eventually("it was not ready", || (alice.get("/readyz").status == 503).then_some(()));
        alice.get("/healthz").expect(200);

        server.controls.disk_is_down.store(false, SeqCst);
        eventually("it was ready again", || (alice.get("/readyz").status == 200).then_some(()));
        let second = alice.post(&events("c1"), &message("in doubt")).expect(retry_status);
        assert_eq!(frames.take(2).collect::<Vec<_>>(), [(1, first), (2, second)]);
        assert_eq!(site.docket("verify --json").json()["families"]["activity"], 2);
    }
}

#[test]
fn nothing_leaves_before_it_is_durable_and_what_was_decided_on_a_failure_is_dropped() {
    let site = Site::new();
    let server = start(&site);
    let (alice, pipeline) = (server.alice(), &server.instance.pipeline);
    let mut frames = alice.stream(&format!("{}/stream", events("c1")));
    server.controls.disk_is_stuck.store(true, SeqCst);
    std::thread::scope(|scope| {
        let callers = [
            scope.spawn(|| alice.keyed("k").post(&events("c1"), &message("lost"))),
            scope.spawn(|| alice.keyed("k").post(&events("c1"), &message("lost"))),
            scope.spawn(|| alice.keyed("k").post(&events("c1"), &message("a conflict with what is lost"))),
            scope.spawn(|| alice.get(&events("c1"))),
        ];
        eventually("all were waiting", || (pipeline.waiting.inside() == callers.len()).then_some(()));
        std::thread::sleep(std::time::Duration::from_millis(200));
        let answered = callers.iter().any(|caller| caller.is_finished());
        server.controls.disk_is_down.store(true, SeqCst);
        server.controls.disk_is_stuck.store(false, SeqCst);
        assert!(!answered);
        assert_eq!(callers.map(|caller| caller.join().unwrap().status), [503; 4]);
    });
    server.controls.disk_is_down.store(false, SeqCst);
    eventually("it was ready again", || (alice.get("/readyz").status == 200).then_some(()));
    assert_eq!(Some((1, alice.say("c1", "kept"))), frames.next());
}

#[test]
fn a_clock_that_goes_back_does_not_take_the_records_with_it() {
    let site = Site::new();
    let server = start(&site);
    let first = server.alice().say("c1", "now");
    server.pass_seconds(-3600);
    let second = server.alice().say("c1", "an hour ago");
    assert!(second["at"].as_str() >= first["at"].as_str() && second["id"].as_str() > first["id"].as_str());
    site.docket("verify").ok();
}

#[test]
fn a_clock_that_jumps_revives_no_approval_and_new_ones_expire_on_time_once_it_is_corrected() {
    const TEN_YEARS: i64 = 315_360_000;
    let site = Site::new();
    let mut server = Embedded::at_noon(&site);
    server.controls.timers_are_off.store(true, SeqCst);
    server = server.restart(&site);
    let [approved, pending, later] = ["a", "b", "c"].map(|command| Call::external("r1", command));
    server.alice().approve(&approved, "once");
    let approval = server.alice().ask(&pending);

    server.pass_seconds(TEN_YEARS);
    assert_eq!(server.alice().get(&approval).expect(200)["status"], "expired");
    assert_ne!(server.worker().gate(&approved), "approved");
    let from_the_future = Call::external("r1", "d");
    server.alice().approve(&from_the_future, "once");
    server.pass_seconds(-TEN_YEARS);
    assert_eq!(server.worker().gate(&from_the_future), "approval_expired");
    server = server.restart(&site);
    server.alice().choose(&approval, "once").expect(409);
    assert_ne!(server.worker().gate(&approved), "approved");

    let approval = server.alice().ask(&later);
    let status_after = |seconds| {
        server.pass_seconds(seconds);
        server.alice().get(&approval).expect(200)["status"].clone()
    };
    assert_eq!([899, 1].map(status_after), ["pending", "expired"]);
    let records = server.records("");
    assert!(records.is_sorted_by_key(|record| record["at"].as_str()));
    site.docket("verify").ok();
}

#[test]
fn a_key_that_expires_is_refused_and_its_stream_sends_no_more() {
    let site = Site::new();
    let server = start(&site);
    let end = docket_contracts::Time { millis: server.instance.pipeline.store().now().millis + 600_000 };
    let issued = server
        .holder_of("operator")
        .post("/admin/v1/keys", &json!({"name": "brief", "trust": "relay", "expires_at": end}))
        .expect(201);
    let brief = server.alice().holding(issued["key"].as_str().unwrap());
    let mut frames = brief.stream("/hux/v1/stream");
    server.pass_seconds(600);
    server.alice().say("c1", "too late");
    assert_eq!(frames.next(), None);
    brief.get(&events("c1")).refused(401, "unauthorized", "expired");
}

#[test]
fn erased_content_is_gone_while_its_records_and_checkpoints_hold() {
    let site = Site::new();
    let server = start(&site);
    let alice = server.alice();
    let (mut erased, kept) = (alice.keyed("k").say("c1", "private words"), alice.say("c2", "kept"));
    fs::write(site.path("earlier.txt"), server.holder_of("operator").get("/admin/v1/checkpoint").text)
        .unwrap();
    alice.send("POST", "/erase/c1", "").expect(200);

    erased
        .as_object_mut()
        .unwrap()
        .retain(|field, _| !["summary", "detail", "evidence", "redaction"].contains(&&**field));
    erased["erased"] = json!(true);
    assert_eq!(alice.keyed("k").post(&events("c1"), &message("private words")).expect(200), erased);
    let later = alice.say("c1", "under a new key");
    assert_eq!((alice.history("c1"), alice.history("c2")), (vec![erased, later], vec![kept]));
    assert_eq!(fs::read(site.data("keys/content.bin")).unwrap()[..64], [0; 64]);
    assert_eq!(site.docket("verify --checkpoint earlier.txt --json").json()["contents"], 2);
}

#[test]
fn an_erasure_that_a_crash_cut_short_is_finished_at_the_next_start() {
    let site = Site::new();
    let server = start(&site);
    server.alice().say("c1", "private words");
    // The record reaches the disk, and the process ends before the key is destroyed.
    server.controls.failures_are_durable.store(true, SeqCst);
    server.controls.disk_is_down.store(true, SeqCst);
    server.alice().send("POST", "/erase/c1", "").expect(503);
    drop(server);
    let slots = || fs::read(site.data("keys/content.bin")).unwrap();
    assert_ne!(slots()[..64], [0; 64]);

    let server = site.serve();
    assert!(slots().iter().all(|byte| *byte == 0), "keys that a lost commit might have used go too");
    assert_eq!(server.alice().history("c1")[0]["erased"], true);
    server.alice().say("c2", "s");
    assert_eq!(column(&server.records("family=activity"), "/content/key"), json!([1, 257]));
}
