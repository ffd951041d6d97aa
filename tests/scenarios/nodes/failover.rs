//! Three nodes under load, with retries and open streams, while the leader and the database fail.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::Signal;

use super::Node;
use super::database::{Database, Line};
use crate::autonomy::Call;
use crate::support::*;

struct Load {
    /// One for each node.
    callers: Vec<Caller>,
    is_over: AtomicBool,
    acknowledged: Mutex<Vec<Value>>,
}

impl Load {
    /// Retries under one key until it is answered. It moves on from a node that cannot be reached.
    fn post(&self, mut node: usize, key: &str, path: &str, body: &Value) -> Value {
        eventually("it was answered", || {
            let reply = self.callers[node % 3].keyed(key).try_send("POST", path, body.to_string().as_bytes());
            let reply = reply.inspect_err(|_| node += 1).ok().filter(|it| it.status != 503)?;
            assert!(reply.status < 300, "{reply:?}");
            Some(reply.json)
        })
    }

    fn names(&self, prefix: String) -> impl Iterator<Item = String> {
        (0..).map(move |count| format!("{prefix}-{count}")).take_while(|_| !self.is_over.load(SeqCst))
    }

    fn write(&self, node: usize) {
        for name in self.names(format!("write-{node}")) {
            let event = self.post(node, &name, &events("busy"), &message(&name));
            self.acknowledged.lock().push(event);
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Each approval is offered at every node at once. Gives how many there were.
    fn release(&self, node: usize) -> usize {
        let release = |name: &String| {
            let call = Call::external(name, name);
            let approval = self.post(node, name, "/hux/v1/approvals", &call.approval_body());
            self.post(
                node,
                name,
                &format!("/hux/v1/approvals/{}/decision", approval["id"].as_str().unwrap()),
                &json!({"choice": "once"}),
            );
            let verdicts = in_parallel(3, |at| {
                self.post(at, &format!("{name}-{at}"), &format!("/hux/v1/runs/{name}/gate"), &call.body)
            });
            assert_eq!(verdicts.iter().filter(|it| it["proceed"] == true).count(), 1, "{verdicts:?}");
        };
        self.names(format!("release-{node}")).inspect(release).count()
    }

    /// It resumes on the next node after every 300 events, and whenever its stream ends.
    fn read(&self, first_node: usize) -> Vec<Value> {
        let mut delivered: Vec<Value> = Vec::new();
        for caller in self.callers.iter().cycle().skip(first_node) {
            let (caller, path) =
                (caller.with("Last-Event-ID", delivered.len()), format!("{}/stream", events("busy")));
            for (_, event) in caller.try_stream(&path).into_iter().flatten().take(300) {
                delivered.push(event);
                if delivered.last().unwrap()["summary"] == "end" {
                    return delivered;
                }
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        unreachable!("the nodes are taken in a circle")
    }

    #[track_caller]
    fn assert_goes_on(&self, after: &str) {
        // More than can have been under way already.
        let (started, enough) = (Instant::now(), self.acknowledged.lock().len() + 20);
        eventually("writes went on", || (self.acknowledged.lock().len() >= enough).then_some(()));
        println!("writes went on {:.1?} after {after}", started.elapsed());
        assert!(started.elapsed() < Duration::from_secs(10), "after {after}");
    }
}

/// Ends the load even if the faults end in a panic.
struct Ending<'a>(&'a Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

fn fail_in_each_way(nodes: &mut [Node; 3], lines: &[Line; 3], database: &Database, load: &Load) {
    let leader = |nodes: &[Node; 3]| {
        let all_are_ready = || nodes.iter().all(|it| it.server.stranger().get("/readyz").status == 200);
        let one_leads =
            || <[usize; 1]>::try_from((0..3).filter(|at| nodes[*at].leads()).collect::<Vec<_>>()).ok();
        let [leader] = eventually("one node led the others", || one_leads().filter(|_| all_are_ready()));
        load.assert_goes_on("all were well");
        leader
    };
    let killed = leader(nodes);
    nodes[killed].server.signal(Signal::KILL);
    load.assert_goes_on("the leader was killed");
    nodes[killed].restart();

    let paused = leader(nodes);
    nodes[paused].server.signal(Signal::STOP);
    load.assert_goes_on("the leader was paused");
    nodes[paused].server.signal(Signal::CONT);

    let cut_off = leader(nodes);
    lines[cut_off].is_dead.store(true, SeqCst);
    load.assert_goes_on("the leader lost its database");
    lines[cut_off].is_dead.store(false, SeqCst);

    leader(nodes);
    database.control("-m immediate restart");
    load.assert_goes_on("the database crashed and was back");
    leader(nodes);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nothing_is_lost_doubled_or_released_twice_and_all_reach_one_digest() {
    let database = Database::start();
    let lines = [(); 3].map(|()| Line::to(&database));
    let mut nodes = lines.each_ref().map(|line| Node::start(&Database::url_at(line.port)));
    let callers = nodes.iter().map(|node| nodes[0].server.alice().at(&node.server.url)).collect();
    let load = &Load { callers, is_over: AtomicBool::new(false), acknowledged: Mutex::default() };

    let readers: Vec<_> = (0..3).collect();
    let (released, delivered) = std::thread::scope(|scope| {
        let reading: Vec<_> = readers.iter().map(|node| scope.spawn(|| load.read(*node))).collect();
        let working = std::thread::scope(|scope| {
            let (writing, releasing) =
                (scope.spawn(|| in_parallel(6, |node| load.write(node))), scope.spawn(|| load.release(1)));
            let faults = scope.spawn(|| {
                let _ending = Ending(load);
                fail_in_each_way(&mut nodes, &lines, &database, load);
            });
            (faults.join(), writing.join(), releasing.join())
        });
        let end = load.post(0, "end", &events("busy"), &message("end"));
        load.acknowledged.lock().push(end);
        let released = working.0.and(working.1).and(working.2).unwrap();
        (released, reading.into_iter().map(|it| it.join().unwrap()).collect::<Vec<_>>())
    });

    let mut acknowledged = load.acknowledged.lock().clone();
    acknowledged.sort_by_key(|event| event["seq"].as_u64());
    assert!(
        load.callers[2].history("busy") == acknowledged && delivered.iter().all(|it| *it == acknowledged)
    );
    let records = nodes[0].server.records("family=autonomy");
    assert!(released > 0 && records.iter().filter(|it| it["type"] == "call.released").count() == released);
    nodes[0].site.docket("verify").ok();

    let stopped = nodes.map(|Node { server, site, .. }| (server.stop(), site).1);
    let checks = stopped
        .each_ref()
        .map(|site| Ran::of(site.command("replay --check --json").env("DOCKET_LOG", database.url())).ok());
    assert_eq!(BTreeSet::from(checks).len(), 1);
}
