//! A real disk that fills up: a small tmpfs, which only the server's own mount namespace has.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use crate::support::*;

#[test]
#[ignore = "it needs Linux's user namespaces"]
fn the_reserve_lets_a_stop_and_an_erasure_through_and_service_returns_with_room() {
    let site = Site::new();
    fs::create_dir(site.path("docket-data")).unwrap();
    let script =
        r#"mount -t tmpfs -o size=64m none docket-data && exec "$0" serve --cards all --listen 127.0.0.1:0"#;
    let server = site
        .start(Command::new("unshare").args(["-rm", "sh", "-c", script, BINARY]).current_dir(site.path("")))
        .seen_from_inside();
    let (alice, filler_path) = (server.alice(), server.keys.with_file_name("filler"));
    let (mut acknowledged, mut filler) =
        (vec![alice.say("kept", "first")], File::create(&filler_path).unwrap());
    alice.say("private", "to be forgotten");
    filler.write_all(&vec![1; 40 << 20]).unwrap();
    let mut write_until_refused = || {
        loop {
            match alice.post(&events("kept"), &message(&"x".repeat(20_000))) {
                reply if reply.status == 201 => acknowledged.push(reply.json),
                refused => break refused,
            }
        }
    };

    write_until_refused().refused(503, "unavailable", "reserve");
    let long = json!({"conversation_id": "c1", "reason": "x".repeat(100_000)});
    let agents_stops = (0..1000).map(|n| server.worker().post(&format!("/hux/v1/runs/w{n}/stop"), &long));
    assert!((1..60).contains(&agents_stops.take_while(|reply| reply.status == 201).count()));
    alice.stop("r1", false).expect(201);
    alice.post("/hux/v1/conversations/private/forget", &json!({})).expect(200);
    assert_eq!(alice.history("private")[0]["erased"], true);

    // Something else takes the reserve too. What is urgent goes on until the log has used the room that it made ahead.
    while filler.write_all(&[1; 4096]).is_ok() {}
    let stop = |run: &String| alice.keyed(run).stop(run, false);
    let runs: Vec<_> = (0..5000).map(|number| format!("run-{number}")).collect();
    let (stopped, refused) =
        runs.iter().map(stop).enumerate().find(|(_, reply)| reply.status != 201).unwrap();
    refused.refused(503, "unavailable", "retry with the same key");

    drop(filler);
    fs::remove_file(filler_path).unwrap();
    let again = || {
        Some(alice.keyed("again").post(&events("kept"), &message("there is room")))
            .filter(|it| it.status < 300)
    };
    acknowledged.push(eventually("service returned", again).json);
    assert_eq!(alice.history("kept"), acknowledged);
    assert!(runs[..stopped].iter().all(|run| stop(run).status == 200) && stop(&runs[stopped]).status < 300);
    assert_eq!(
        server.operator().post("/admin/v1/replay?check=true", &Value::Null).expect(200)["matches"],
        true
    );
}
