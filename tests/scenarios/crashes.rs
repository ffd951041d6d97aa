//! SIGKILL under load: nothing that was acknowledged or delivered is lost, doubled or changed.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::*;

const WRITERS: usize = 8;
const KILLS: usize = 5;

/// Writers append to `c1`, retrying under their keys, while the server is killed and restarted.
/// Gives the last server and the conversation, which is checked against every acknowledgement.
fn write_through_kills(site: &Site, mut server: Server) -> (Server, Vec<Value>) {
    let (alice, restart) = (server.alice(), format!("--cards all --listen {}", server.address()));
    let (acknowledged, done) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let write = |writer: usize| {
        for name in (0..).map(|count| format!("{writer}-{count}")).take_while(|_| !done.load(SeqCst)) {
            let send = || {
                alice.keyed(&name).try_send("POST", &events("c1"), message(&name).to_string().as_bytes()).ok()
            };
            let reply = eventually("the server answered", send);
            assert!(matches!(reply.status, 200 | 201) && reply.json["summary"] == name, "{reply:?}");
            acknowledged.lock().unwrap().push(reply.json);
        }
    };
    let server = std::thread::scope(|scope| {
        scope.spawn(|| in_parallel(WRITERS, write));
        for kill in 1..=KILLS + 1 {
            let enough = acknowledged.lock().unwrap().len() + 150;
            eventually("writes went on", || (acknowledged.lock().unwrap().len() >= enough).then_some(()));
            if kill <= KILLS {
                server.kill();
                server = site.serve_with(&restart);
            }
        }
        done.store(true, SeqCst);
        server
    });

    let mut acknowledged = acknowledged.into_inner().unwrap();
    acknowledged.sort_by_key(|event| event["seq"].as_u64());
    assert_eq!(column(&acknowledged, "/seq"), json!((1..=acknowledged.len()).collect::<Vec<_>>()));
    assert_eq!(server.alice().history("c1"), acknowledged);
    assert_eq!(site.docket("replay --check --json").json()["matches"], true);
    assert_eq!(site.docket("verify --json").json()["families"]["activity"], acknowledged.len());
    (server, acknowledged)
}

/// Small segments, so that some kills land on a rollover.
fn site() -> Site {
    Site::with_settings("segment_bytes = 100_000")
}

#[test]
fn whatever_was_delivered_survives_sigkill_unchanged() {
    let site = site();
    let server = site.serve();
    let alice = server.alice();
    let reader = std::thread::spawn(move || {
        let mut delivered: Vec<Value> = Vec::new();
        while delivered.last().is_none_or(|event| event["summary"] != "end") {
            let resume = || {
                alice.with("Last-Event-ID", delivered.len()).try_stream(&format!("{}/stream", events("c1")))
            };
            for (_, event) in eventually("the stream reopened", resume) {
                delivered.push(event);
                if delivered.last().unwrap()["summary"] == "end" {
                    break;
                }
            }
        }
        delivered
    });
    let (server, mut written) = write_through_kills(&site, server);
    written.push(server.alice().say("c1", "end"));
    assert_eq!(reader.join().unwrap(), written);
}

#[test]
#[ignore = "needs Node.js, and `npm install` in tests/node"]
fn the_eventsource_package_gets_every_event_once_and_in_order() {
    let site = site();
    let server = site.serve();
    let (_, key) = server.issue_key(json!({"name": "node", "trust": "relay", "tenant_slot": "slot-1", "subject": ALICE, "surface": "chat"}));
    let mut node = Command::new("node")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/follow.mjs"))
        .args([format!("{}{}/stream", server.url, events("c1")), key])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(node.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "open");
    let reader = std::thread::spawn(|| lines.collect::<Vec<_>>());

    let (server, mut written) = write_through_kills(&site, server);
    written.push(server.alice().say("c1", "end"));
    assert!(node.wait().unwrap().success());
    let (reopened, received): (Vec<_>, Vec<_>) =
        reader.join().unwrap().into_iter().partition(|line| line == "open");
    assert!(!reopened.is_empty(), "the client never had to resume");
    let expected: Vec<_> =
        written.iter().map(|event| json!({"id": event["seq"].to_string(), "event": event})).collect();
    assert_eq!(
        received.iter().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>(),
        expected
    );
}
