//! What is under way at once is bounded, and what stalls is timed out.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

pub fn gauge(server: &Server, name: &str) -> u64 {
    let metrics = server.stranger().get("/metrics").text;
    metrics.lines().find_map(|line| line.strip_prefix(&format!("docket_{name} "))).unwrap().parse().unwrap()
}

pub fn begin(server: &Server, head: String) -> TcpStream {
    let mut socket = TcpStream::connect(server.address()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(head.as_bytes()).unwrap();
    socket
}

#[test]
fn streams_are_bounded_for_each_key_and_in_all() {
    let site = Site::with_settings("[limits]\nstreams = 3\nstreams_per_key = 2");
    let server = site.serve();
    let mut open = vec![server.alice().stream("/hux/v1/stream"), server.alice().stream("/hux/v1/stream")];
    let shed = server.alice().get("/hux/v1/stream");
    assert_eq!(shed.header("retry-after"), "1");
    assert_eq!(shed.refused(429, "rate_limited", "this key is at its limit of 2 open streams")["limit"], 2);
    open.push(server.operator().stream("/admin/v1/log/stream"));
    server.operator().get("/admin/v1/log/stream").refused(
        429,
        "rate_limited",
        "the server is at its limit of 3",
    );
    server.alice().say("c1", "commands go on");

    drop(open);
    eventually("the places were given back", || (gauge(&server, "open_streams") == 0).then_some(()));
    assert_eq!(server.alice().stream("/hux/v1/stream").ids(1).len(), 1);
}

#[test]
fn a_stalled_upload_holds_only_its_own_keys_place_and_only_for_a_while() {
    let site = Site::with_settings("[limits]\nwaiting_per_key = 1\nstall_seconds = 3");
    let server = site.serve();
    let stalled = begin(&server, server.worker().with("Content-Length", 10).head("POST", &events("c1")));
    eventually("the upload was under way", || (gauge(&server, "waiting_requests") == 1).then_some(()));
    server.worker().post(&events("c1"), &message("s")).refused(429, "rate_limited", "1 waiting requests");
    server.alice().say("c1", "another key goes on");

    assert!(
        std::io::read_to_string(stalled).unwrap().contains("did not arrive within the limit of 3 seconds")
    );
    server.worker().say("c1", "the place is free again");
}

#[test]
fn a_stalled_reader_and_a_silent_connection_are_dropped() {
    let site = Site::with_settings("[limits]\nstall_seconds = 2");
    let server = site.serve();
    let mut silent = begin(&server, "GET /hea".into());
    let _stalled = begin(&server, server.alice().head("GET", "/hux/v1/stream"));
    eventually("the stream was open", || (gauge(&server, "open_streams") == 1).then_some(()));
    for _ in 0..60 {
        server.alice().say("c1", &"x".repeat(200_000));
    }
    eventually("the reader was dropped", || (gauge(&server, "open_streams") == 0).then_some(()));
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_large_reply_holds_places_until_it_is_read() {
    let site = Site::with_settings("[limits]\nwaiting_per_key = 20");
    let server = site.serve();
    for _ in 0..34 {
        server.alice().say("c1", &"x".repeat(250_000));
    }
    let unread = begin(&server, server.alice().head("GET", &events("c1")));
    eventually("the reply was waiting", || (gauge(&server, "waiting_requests") > 20).then_some(()));
    server.alice().get(&events("c1")).refused(429, "rate_limited", "20 waiting requests");
    drop(unread);
    eventually("the places were given back", || (gauge(&server, "waiting_requests") == 0).then_some(()));
}

#[test]
fn connections_are_bounded() {
    let site = Site::with_settings("[limits]\nconnections = 2");
    let server = site.serve();
    let open = [server.alice().stream("/hux/v1/stream"), server.alice().stream("/hux/v1/stream")];
    server.stranger().get("/healthz").refused(429, "rate_limited", "limit of 2 connections");
    drop(open);
    eventually("there was room again", || (server.stranger().get("/healthz").status == 200).then_some(()));
}

#[test]
fn requests_without_a_key_are_summed_into_at_most_one_record_a_second() {
    let site = Site::new();
    let server = site.serve();
    let (stranger, started) = (server.stranger().holding("wrong"), std::time::Instant::now());
    for _ in 0..200 {
        stranger.get("/hux/v1/manifest").expect(401);
    }
    server.stop();
    let most = started.elapsed().as_secs() as usize + 2;
    let sums: Vec<_> = site
        .serve()
        .records("family=audit")
        .iter()
        .map(|record| record["data"]["unauthorized"].as_u64().unwrap())
        .collect();
    assert!(sums.iter().sum::<u64>() == 200 && sums.len() <= most, "{sums:?}");
}
