//! More than the server can take, on loopback. Memory is read where Linux tells it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::limits::{begin, gauge};
use crate::support::*;

/// A server whose process is under a `ulimit`.
pub fn serve_under(site: &Site, ulimit: &str) -> Server {
    let script = format!(r#"ulimit {ulimit} && exec "$0" serve --cards all --listen 127.0.0.1:0"#);
    site.start(Command::new("sh").args(["-c", &script, BINARY]).current_dir(site.path("")))
}

/// One test at a time has them.
fn allow_descriptors() -> impl Drop {
    static TURN: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    TURN.lock()
}

#[track_caller]
fn assert_within(server: &Server, megabytes: u64) {
    let resident = server.resident_megabytes();
    assert!(resident.is_none_or(|it| it <= megabytes), "{resident:?} MB");
}

fn read_past(socket: &mut TcpStream, mark: &str) -> String {
    let (mut read, mut piece) = (Vec::new(), [0; 16 << 10]);
    while memchr::memmem::find(&read, mark.as_bytes()).is_none() {
        let len = socket.read(&mut piece).unwrap();
        assert!(len > 0, "it ended with {}", String::from_utf8_lossy(&read));
        read.extend(&piece[..len]);
    }
    String::from_utf8_lossy(&read).into()
}

#[test]
#[ignore = "it takes 11,000 file descriptors"]
fn ten_times_a_keys_limit_of_stalled_uploads_is_refused_while_a_human_is_answered() {
    let _turn = allow_descriptors();
    let site = Site::new();
    let server = site.serve();
    let head = server.worker().with("Content-Length", 200_000).head("POST", &events("c1"));
    let mut stalled: Vec<_> =
        (0..1024).map(|_| begin(&server, head.clone() + &" ".repeat(100_000))).collect();
    eventually("they were under way", || (gauge(&server, "waiting_requests") == 1024).then_some(()));
    stalled.extend((1024..10_240).map(|_| begin(&server, head.clone())));
    // None has sent its body, so none was waited for.
    assert!(stalled[1024..].iter_mut().all(|socket| read_past(socket, "\r\n").starts_with("HTTP/1.1 429")));
    server.alice().stop("r1", false).expect(201);
    assert_within(&server, 800);
}

#[test]
#[ignore = "it takes 11,000 file descriptors"]
fn ten_thousand_streams_of_which_half_never_read_stay_within_bounds() {
    let _turn = allow_descriptors();
    let site = Site::new();
    let server = site.serve();
    (0..30).for_each(|_| drop(server.alice().say("long", &"x".repeat(20_000))));
    let open = |conversation| {
        let socket = begin(&server, server.alice().head("GET", &format!("{}/stream", events(conversation))));
        rustix::net::sockopt::set_socket_recv_buffer_size(&socket, 4096).map(|()| socket).unwrap()
    };
    let (_never_read, mut read): (Vec<_>, Vec<_>) = (0..5000).map(|_| (open("long"), open("live"))).unzip();
    eventually("all were open", || (gauge(&server, "open_streams") == 10_000).then_some(()));
    server.alice().get("/hux/v1/stream").refused(429, "rate_limited", "10000 open streams");
    server.alice().say("live", "for every reader");
    read.iter_mut().for_each(|socket| drop(read_past(socket, "for every reader")));
    assert_within(&server, 800);
}

#[test]
fn readers_who_stall_at_a_large_event_share_one_bound_and_all_get_it_in_the_end() {
    let site = Site::new();
    let server = site.serve();
    let open = |_| begin(&server, server.alice().head("GET", &format!("{}/stream", events("c1"))));
    let readers: Vec<_> = (0..120).map(open).collect();
    eventually("all were open", || (gauge(&server, "open_streams") == 120).then_some(()));
    let items = [message(&"x".repeat(4_000_000)), message("the next")];
    server.worker().post(&format!("{}/batch", events("c1")), &json!({"items": items})).expect(201);
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_within(&server, 400);
    let is_whole = |n: usize| {
        let mut lines = std::io::BufRead::lines(std::io::BufReader::new(&readers[n])).map(Result::unwrap);
        lines.any(|line| line.len() > 4_000_000) && lines.any(|line| line.contains("the next"))
    };
    assert!(in_parallel(120, is_whole).into_iter().all(|it| it));
}

#[test]
fn a_limit_on_the_size_of_files_is_a_full_disk() {
    let site = Site::new();
    site.serve().stop();
    let server = serve_under(&site, "-f 16000");
    let replies = (0..1000).map(|_| server.alice().post(&events("c1"), &message(&"x".repeat(100_000))));
    let acknowledged = replies.take_while(|reply| reply.status != 503).count();
    server.kill();
    assert!(
        (acknowledged..acknowledged + 2).contains(&site.serve().alice().history("c1").len())
            && acknowledged < 1000
    );
}

#[test]
fn agents_that_fill_every_place_that_they_can_leave_room_for_people() {
    let site = Site::with_settings("[limits]\nwaiting = 8\nwaiting_per_key = 4");
    let server = site.serve();
    let other_agent =
        server.add_key(json!({"name": "other", "trust": "worker"})).1.speaking_for(ALICE, "worker");
    let mut stalled = Vec::new();
    let mut stall = |caller: Caller, count| {
        stalled.extend(
            (0..count).map(|_| begin(&server, caller.with("Content-Length", 9).head("POST", &events("c1")))),
        );
        eventually("they were under way", || {
            (gauge(&server, "waiting_requests") == stalled.len() as u64).then_some(())
        });
    };
    stall(server.worker(), 4);
    stall(other_agent.clone(), 2);
    other_agent.post(&events("c1"), &message("s")).refused(
        429,
        "rate_limited",
        "for agents, is at its limit of 6",
    );
    server.alice().say("c1", "a person goes on");
    stall(server.alice(), 2);
    server.alice().get(&events("c1")).refused(429, "rate_limited", "the server is at its limit of 8");
    server.alice().stop("r1", false).expect(201);
}

#[test]
fn with_too_few_descriptors_the_store_keeps_its_own_and_a_humans_stop_gets_through_a_flood() {
    let site = Site::with_settings("segment_bytes = 20000");
    let server = serve_under(&site, "-n 128");
    let (writer, is_over) = (server.alice(), AtomicBool::new(false));
    writer.say("c1", "it has its connection now");
    let waits = server.worker().head("GET", "/hux/v1/runs/none/receipt?wait=60");
    let _held: Vec<_> = (0..200).map(|_| begin(&server, waits.clone())).collect();
    eventually("agents were held to their share", || {
        server
            .worker()
            .get("/hux/v1/manifest")
            .text
            .contains("for agents, is at its limit of 36 connections")
            .then_some(())
    });
    site.docket("key list").ok();
    let streams = server.alice().head("GET", "/hux/v1/stream");
    let _all_the_rest: Vec<_> = (0..12).map(|_| begin(&server, streams.clone())).collect();
    server.stranger().get("/healthz").refused(429, "rate_limited", "limit of 48 connections");
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                while !is_over.load(SeqCst) {
                    let mut socket = TcpStream::connect(server.address()).unwrap();
                    let _refused_or_cut_off =
                        socket.write_all(waits.as_bytes()).and_then(|()| socket.read(&mut [0; 99]));
                }
            });
        }
        // Each of these begins a new file of the log.
        let written: Vec<_> =
            (0..10).map(|_| writer.post(&events("c1"), &message(&"x".repeat(30_000))).status).collect();
        let stopped =
            server.alice().try_send("POST", "/hux/v1/runs/r1/stop", br#"{"conversation_id": "c1"}"#);
        is_over.store(true, SeqCst);
        assert_eq!((written, stopped.unwrap().status), (vec![201; 10], 201));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn one_past_each_limit_is_refused_under_a_memory_cap() {
    let site = Site::new();
    let server = serve_under(&site, "-d 1500000");
    let (alice, single, batch) = (server.alice(), events("c1"), format!("{}/batch", events("c1")));
    let padded = |body: Value, len: usize| body.to_string() + &" ".repeat(len - body.to_string().len());
    let nested = |depth| {
        format!(
            r#"{{"kind":"message.user","summary":"s","x":{}{}}}"#,
            "[".repeat(depth - 1),
            "]".repeat(depth - 1)
        )
    };
    let artifact = |len| json!({"title": "t", "content": "x".repeat(len)}).to_string();
    let items = |count| json!({"items": vec![message("s"); count]});
    type OfSize<'a> = &'a dyn Fn(usize) -> String;
    let bodies: [(&str, OfSize, usize, u16); 5] = [
        (&single, &|len| padded(message("s"), len), 256 << 10, 413),
        (&batch, &|len| padded(items(1), len), 4 << 20, 413),
        (&batch, &|count| items(count).to_string(), 1000, 413),
        ("/hux/v1/artifacts", &artifact, 25 << 20, 413),
        (&single, &nested, 64, 400),
    ];
    for (path, body, limit, status) in bodies {
        alice.send("POST", path, body(limit)).expect(201);
        assert_eq!(alice.send("POST", path, body(limit + 1)).expect(status)["details"]["limit"], limit);
    }
    let unsized_head = alice.with("Transfer-Encoding", "chunked").head("POST", "/hux/v1/artifacts");
    let small = |_| begin(&server, format!("{unsized_head}1b\r\n{}\r\n0\r\n\r\n", artifact(1)));
    assert!(
        Vec::from_iter((0..64).map(small))
            .iter_mut()
            .all(|it| read_past(it, "\r\n").starts_with("HTTP/1.1 201"))
    );
    alice.send("POST", "/mcp", " ".repeat((4 << 20) + 1)).expect(413);
    alice
        .send("POST", "/mcp", r#"{"jsonrpc":"2.0","id":1,"id":2,"method":"ping"}"#)
        .refused(400, "invalid", "twice");
    alice.send("POST", &single, nested(100_000)).expect(400);
    alice
        .send("POST", &single, r#"{"kind":"message.user","summary":"a","summary":"b"}"#)
        .refused(400, "invalid", "twice");
    assert_eq!(alice.get(&format!("{single}?limit=1000")).expect(200)["head_seq"], 1003);
    alice.get(&format!("{single}?limit=1001")).refused(400, "invalid", "1000");
    alice.keyed(&"k".repeat(128)).say("c2", "s");
    alice.keyed(&"k".repeat(129)).post(&single, &message("s")).refused(400, "invalid", "128");

    // A body that is within its size and is all tiny values is the most that parsing can cost.
    let swarm = format!(r#"{{"title":"t","content":"c","x":[{}0]}}"#, "0,".repeat(30 << 20));
    alice.send("POST", "/hux/v1/artifacts", swarm).refused(413, "too_large", "values");

    let shop = crate::repo::Checkout::shop(&site);
    let laughs: String = (1..99).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for (name, yaml) in [
        ("T-1", format!("a0: &a0 x\n{laughs}")),
        ("T-2", "a: ".to_owned() + &"[".repeat(1_000_000)),
        ("T-3", (0..1000).map(|depth| " ".repeat(depth) + "a:\n").collect()),
    ] {
        shop.write(
            &format!("backlog/tasks/{name}.md"),
            format!("---\nid: {name}\nstatus: Done\n{yaml}\n---\n"),
        );
    }
    shop.commit();
    server.operator().add_repo("shop", &shop);
    let findings = server.operator().get("/repo/v0/repos/shop/findings").text;
    assert!(
        ["T-1.md", "T-2.md", "T-3.md", "aliases expand", "deeper than the limit"]
            .iter()
            .all(|it| findings.contains(it)),
        "{findings}"
    );
}
