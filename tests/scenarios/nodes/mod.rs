//! Several nodes over one PostgreSQL.

mod conformance;
mod database;
mod failover;

use std::fs;
use std::io::Write;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;

use crate::limits::{begin, gauge};
use crate::repo::{Checkout, command};
use crate::support::*;
use database::{Database, Line, PASSWORD, free_port};

struct Node {
    server: Server,
    site: Site,
    log: String,
}

impl Node {
    fn start(log: &str) -> Self {
        let site = Site::new();
        Self { server: site.start(&mut serve(&site, log, free_port())), site, log: log.into() }
    }

    /// Kills it first, if it still runs.
    fn restart(&mut self) {
        let port = self.server.address().rsplit(':').next().unwrap().parse().unwrap();
        if self.server.has_ended().is_none() {
            self.server.signal(rustix::process::Signal::KILL);
        }
        eventually("it had ended", || self.server.has_ended());
        self.server = self.site.start(&mut serve(&self.site, &self.log, port));
    }

    fn leads(&self) -> bool {
        gauge(&self.server, "leader") == 1
    }
}

fn serve(site: &Site, log: &str, port: u16) -> Command {
    let mut serve = site
        .command(&format!("serve --cards all --listen 127.0.0.1:{port} --advertise http://127.0.0.1:{port}"));
    serve.env("DOCKET_LOG", log).env("RUST_LOG", "debug");
    serve
}

#[track_caller]
fn assert_refused(site: &Site, log: &str, saying: &str) {
    let ran = Ran::of(&mut serve(site, log, free_port()));
    assert!(!ran.stderr.contains("s3cret"), "{ran:?}");
    ran.fails(1, saying);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_new_node_catches_up_and_takes_any_request_and_an_erasure_reaches_it() {
    let database = Database::start();
    let mut first = Node::start(&database.url());
    let (alice, operator) = (first.server.alice(), first.server.operator());
    alice.say_many("long", 5000);
    let private = alice.say("private", "private words");
    let artifact = alice.post(
        "/hux/v1/artifacts",
        &json!({"title": "t", "content": "x".repeat(99_000), "conversation_id": "private"}),
    );
    let artifact = format!("/hux/v1/artifacts/{}", artifact.expect(201)["id"].as_str().unwrap());

    let second = Node::start(&database.url());
    let (alice, operator) = (alice.at(&second.server.url), operator.at(&second.server.url));
    assert!(first.leads() && !second.leads() && !second.site.data("keys/operator.key").exists());
    assert_eq!(alice.get(&format!("{artifact}/versions/1/content")).text.len(), 99_000);
    let mut frames = alice
        .with("X-Correlation-Id", "opened")
        .with("Last-Event-ID", 10)
        .stream(&format!("{}/stream", events("long")));
    assert_eq!((gauge(&first.server, "open_streams"), gauge(&second.server, "open_streams")), (0, 1));
    alice.say("long", "live");
    assert_eq!(frames.ids(4991), (11..=5001).collect::<Vec<_>>());
    assert_eq!(
        column(&first.server.records("correlation_id=opened"), "/data/action"),
        json!(["events.stream"])
    );
    alice.holding("wrong").get("/hux/v1/stream").expect(401);
    alice.post(&events("c1"), &message(&"x".repeat(300_000))).expect(413);
    let link = alice.post("/admin/v1/session", &json!({})).expect(201)["link"].as_str().unwrap().to_owned();
    second.server.stranger().get(&link).expect(303);

    let streamed = || alice.stream(&format!("{}/stream", events("private"))).next().unwrap().1;
    assert_eq!(streamed(), private);
    alice.post("/hux/v1/conversations/private/forget", &json!({})).expect(200);
    assert_eq!(streamed()["erased"], true);
    assert_eq!(
        database.sql("select (select count(*) from docket.blobs), slot from docket.keys where id = 2"),
        "0|"
    );
    assert_eq!(operator.post("/admin/v1/replay?check=true", &Value::Null).expect(200)["matches"], true);

    // A node that is stopped hands over while a straggler still keeps it running.
    let _straggler = begin(&first.server, alice.with("Content-Length", 9).head("POST", &events("c1")));
    eventually("it was under way", || (gauge(&first.server, "waiting_requests") == 1).then_some(()));
    first.server.signal(rustix::process::Signal::TERM);
    eventually("the other led", || second.leads().then_some(()));
    assert!(first.server.has_ended().is_none());
    alice.say("long", "later");
    assert_eq!(frames.ids(1), [5002]);
    assert!(
        [first.site, second.site]
            .iter()
            .all(|site| !site.server_log().contains("s3cret") && !site.holds("s3cret"))
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_repo_command_runs_only_where_its_checkout_is() {
    let database = Database::start();
    let [mut first, second] = [(); 2].map(|()| Node::start(&database.url()));
    let (shop, operator) = (Checkout::shop(&first.site), first.server.operator());
    first.site.docket(&format!("repo add {} --slug shop", shop.0.display())).ok();
    let finish = command("work.update_task_status", json!({"task_id": "TASK-1", "status": "Done"}));
    first.restart();
    eventually("one of them led", || (first.leads() || second.leads()).then_some(()));
    if first.leads() {
        first.server.signal(rustix::process::Signal::TERM);
        eventually("the other led", || second.leads().then_some(()));
        first.restart();
    }

    let refusal =
        || Some(operator.post("/repo/v0/commands", &finish)).filter(|it| !it.text.contains("the leader"));
    let refused = eventually("both knew the leader", refusal);
    assert!(refused.status == 503 && refused.text.contains("no path on the host node-"), "{refused:?}");
    assert!(!shop.git("show HEAD").contains("+status: Done"));
    second.server.stop();
    eventually("it led again", || first.leads().then_some(()));
    operator.post("/repo/v0/commands", &finish).expect(200);
    assert!(shop.git("show HEAD").contains("+status: Done"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_has_lost_records_stops_the_nodes_that_had_them() {
    let database = Database::start();
    let [mut nodes @ .., killed] = [(); 3].map(|()| Node::start(&database.url()));
    database.control("stop");
    database.run("cp", "-a data earlier");
    database.control("start");
    let alice = nodes[0].server.alice().keyed("k");
    eventually("it was back", || (alice.post(&events("c1"), &message("lost")).status < 300).then_some(()));
    assert_eq!(alice.at(&nodes[1].server.url).stream("/hux/v1/stream").ids(1).len(), 1);

    assert_eq!(alice.at(&killed.server.url).stream("/hux/v1/stream").ids(1).len(), 1);
    killed.server.kill();
    nodes[1].server.signal(rustix::process::Signal::STOP);
    database.control("stop");
    database.run("rm", "-r data");
    database.run("mv", "earlier data");
    database.control("start");
    let assert_stops = |node: &mut Node, saying| {
        assert_eq!(eventually("it stopped", || node.server.has_ended()).code(), Some(1));
        assert!(
            node.site.server_log().lines().last().unwrap().contains(saying),
            "{}",
            node.site.server_log()
        );
    };
    assert_stops(&mut nodes[0], "ends at position");
    assert_refused(&killed.site, &database.url(), "position");

    // The other wakes to a history that is as long as its own.
    let fresh = Node::start(&database.url());
    eventually("it led", || fresh.leads().then_some(()));
    alice.at(&fresh.server.url).say_many("c1", 20);
    nodes[1].server.signal(rustix::process::Signal::CONT);
    assert_stops(&mut nodes[1], "hashes differ");
    for Node { site, .. } in &nodes {
        assert_refused(site, &database.url(), "checkpoint");
    }
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn a_database_is_refused_unless_it_is_durable_and_its_certificate_holds() {
    let (database, site) = (Database::start(), Site::new());
    let (url, certificate) = (database.url(), database.site.path("data/server.crt"));
    site.docket(&format!("serve --log {url}")).fails(2, "go together");
    site.docket(&format!("serve --log {url} --advertise http://example.com")).fails(2, "in the clear");
    assert_refused(&site, &url.replace(PASSWORD, "s3cret@word"), "percent-encoded");
    assert_refused(&site, &url.replace(PASSWORD, "s3cret"), "password authentication failed");
    assert_refused(&site, &format!("{url}?sslmode=require"), "TLS");
    assert_refused(&site, &format!("{url}?sslrootcert=/nowhere"), "sslrootcert /nowhere");
    for mistaken in ["serve", "status --url"] {
        assert!(!site.docket(&format!("{mistaken} {url}")).fails(2, "").contains(PASSWORD));
    }
    site.write("docket-data/docket.toml", format!("log = \"{url}"));
    assert_refused(&site, &url, "line 1");
    fs::remove_file(site.data("docket.toml")).unwrap();

    let options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=db -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    database.run("openssl", &format!("{options} -keyout data/server.key -out data/server.crt"));
    database.set("ssl = on");
    database.set("fsync = off");
    assert_refused(&site, &format!("{url}?sslmode=require"), "certificate");
    let url = format!("{url}?sslmode=verify-full&sslrootcert={}", certificate.display());
    assert_refused(&site, &url, "fsync = off");
    database.set("fsync = on");
    let mut server = site.start(&mut serve(&site, &url, free_port()));
    server.alice().say("c1", "over TLS");
    assert_eq!(database.sql("select bool_and(ssl) from pg_stat_ssl join pg_stat_activity using (pid) where application_name = 'docket'"), "t");

    database.set("synchronous_commit = off");
    assert_eq!(eventually("it stopped", || server.has_ended()).code(), Some(1));
    assert!(site.server_log().contains("synchronous_commit = off"));
    site.docket("serve").fails(1, "is a node of a store in PostgreSQL");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restore_moves_a_store_into_the_database_and_back() {
    let (database, [old, node, back]) = (Database::start(), [(); 3].map(|()| Site::new()));
    let server = old.serve();
    server.alice().say_many("c1", 5000);
    server.alice().say("private", "s");
    server.alice().post("/hux/v1/conversations/private/forget", &json!({})).expect(200);
    let artifact = server
        .alice()
        .post("/hux/v1/artifacts", &json!({"title": "t", "content": "x".repeat(99_000)}))
        .expect(201);
    let contents = |server: &Server| {
        let bytes = server
            .alice()
            .get(&format!("/hux/v1/artifacts/{}/versions/1/content", artifact["id"].as_str().unwrap()))
            .text;
        (server.alice().history("c1"), server.alice().history("private"), bytes)
    };
    let before = contents(&server);
    let records = |site: &Site| {
        let export = site.docket("export --out - --content").ok();
        export.lines().skip(1).take(10_005).map(String::from).collect::<Vec<_>>()
    };
    old.docket("backup --out backup").ok();
    let exported = records(&old);
    server.stop();
    assert_refused(&old, &database.url(), "holds a store of its own");

    let restore = format!("restore {} --as-is --log {}", old.path("backup").display(), database.url());
    node.docket(&restore).ok();
    back.docket(&restore).fails(1, "holds a store already");
    assert!(fs::read(node.data("keys/content.bin")).unwrap().iter().all(|byte| *byte == 0));
    let server = node.start(&mut serve(&node, &database.url(), free_port()));
    assert!(contents(&server) == before && records(&node) == exported);
    let added = server.alice().say("c2", "in PostgreSQL");
    server.stop();
    Ran::of(node.command("backup --out backup").env("DOCKET_LOG", database.url())).ok();

    back.docket(&format!("restore {} --as-is", node.path("backup").display())).ok();
    let server = back.serve();
    assert!(contents(&server) == before && server.alice().history("c2") == [added]);
    back.docket("verify").ok();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_that_lands_after_it_was_given_up_keeps_its_content_key() {
    let database = Database::start();
    let node = Node::start(&database.url());
    let (alice, body) =
        (node.server.alice(), json!({"title": "t", "content": "x".repeat(99_000)}).to_string());
    alice.say("first", "the pool of keys is made");
    let mut upload =
        begin(&node.server, alice.with("Content-Length", body.len()).head("POST", "/hux/v1/artifacts"));
    database.set("synchronous_standby_names = gone");
    std::thread::sleep(std::time::Duration::from_millis(200));
    alice.keyed("k").post(&events("late"), &message("late")).refused(503, "unavailable", "outcome unknown");
    eventually("it had reopened", || (gauge(&node.server, "store_available") == 1).then_some(()));
    upload.write_all(body.as_bytes()).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(500));
    database.set("synchronous_standby_names = ''");

    let retry =
        || Some(alice.keyed("k").post(&events("late"), &message("late"))).filter(|it| it.status != 503);
    assert_eq!(eventually("it was back", retry).expect(200)["summary"], "late");
    node.site.docket("verify").ok();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_follower_that_is_cut_off_or_stopped_sends_its_clients_elsewhere() {
    let database = Database::start();
    let (line, leader) = (Line::to(&database), Node::start(&database.url()));
    let follower = Node::start(&Database::url_at(line.port));
    let alice = leader.server.alice().at(&follower.server.url);
    let mut frames = alice.stream("/hux/v1/stream");
    line.is_dead.store(true, SeqCst);
    assert_eq!((frames.next(), alice.get("/readyz").status), (None, 503));

    line.is_dead.store(false, SeqCst);
    eventually("it was ready", || (alice.get("/readyz").status == 200).then_some(()));
    let approval = alice.ask(&crate::autonomy::Call::external("r1", "x"));
    let waiting = std::thread::spawn(move || alice.get(&format!("{approval}?wait=60")));
    eventually("it was waiting", || (gauge(&leader.server, "open_streams") == 1).then_some(()));
    follower.server.stop();
    waiting.join().unwrap().refused(503, "unavailable", "stopping");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_follower_is_ready_only_with_a_leader_that_it_reaches_and_the_hook_waits_for_one() {
    let database = Database::start();
    let [leader, follower] = [(); 2].map(|()| Node::start(&database.url()));
    let worker = leader.server.key("worker");
    follower.server.stranger().get("/readyz").expect(200);
    leader.server.kill();
    follower.server.stranger().get("/readyz").refused(503, "unavailable", "cannot be reached");

    let read = json!({"hook_event_name": "PreToolUse", "session_id": "s1", "tool_name": "Read", "tool_input": {"file_path": "/a"}});
    follower.site.write("call.json", read.to_string());
    let (mut hook, call) =
        (follower.site.command("hook --host claude-code"), follower.site.path("call.json"));
    assert_eq!(Ran::of(hook.env("DOCKET_KEY", worker).stdin(fs::File::open(call).unwrap())).ok(), "");
    follower.server.stranger().get("/readyz").expect(200);
}
