use std::fs;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};

use super::*;

/// It forks, detaches and ignores SIGTERM, and each of its processes writes its id down.
const STUBBORN: &str = r#"trap '' TERM
linger() { sh -c 'echo $$ >> pids; exec sleep 100' >/dev/null 2>&1; }
linger &
(setsid sh -c 'echo $$ >> pids; exec sleep 100' >/dev/null 2>&1 &)
linger"#;

fn supervise(site: &Site, script: &str, input: &str) -> Child {
    start(site.command("run --conversation c1 --run r1 --grace 1 -- sh -c").arg(script), input)
}

fn processes(site: &Site, count: usize) -> Vec<Pid> {
    eventually("the agent has started", || {
        let ids = fs::read_to_string(site.path("pids")).ok()?;
        Some(ids.lines().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect::<Vec<_>>())
            .filter(|ids| ids.len() == count)
    })
}

fn are_gone(processes: &[Pid]) -> bool {
    processes.iter().all(|id| test_kill_process(*id).is_err())
}

#[test]
fn the_agent_keeps_its_input_output_and_exit_code_and_nothing_outlives_it() {
    let site = Site::new();
    let server = site.serve();
    let script =
        "cat; echo $DOCKET_CONVERSATION_ID $DOCKET_RUN_ID; setsid sleep 100 & echo $! > pids; exit 7";
    assert_eq!(
        Ran::at_the_end_of(supervise(&site, script, "typed ")).fails(7, "supervising r1"),
        "typed c1 r1\n"
    );
    assert!(are_gone(&processes(&site, 1)));
    site.docket("run --conversation c1 true").ok();
    site.docket("run --conversation c1 -- no-such-agent").fails(127, "cannot run no-such-agent");
    let kinds =
        ["started", "failed", "started", "completed", "started", "failed"].map(|it| format!("run.{it}"));
    assert_eq!(server.local_owner().timeline(), json!(kinds));

    let trapping = supervise(&site, "trap 'exit 9' TERM; echo $$ >> pids; sleep 100 & wait", "");
    processes(&site, 2);
    kill_process(Pid::from_child(&trapping), Signal::TERM).unwrap();
    assert_eq!(Ran::at_the_end_of(trapping).code, Some(9));
    Ran::of(
        Command::new("nohup")
            .args([BINARY, "run", "sh", "-c", "kill -HUP $PPID $$; sleep 0.1"])
            .current_dir(site.path("")),
    )
    .ok();
    site.docket("run --key-file docket-data/keys/router.key true").fails(1, "worker trust");
    server.stop();
    site.docket("run touch started").fails(1, "no server is running");
    assert!(!site.path("started").exists());
}

#[test]
fn a_stop_ends_every_process_even_after_a_restart_and_only_then_is_it_cancelled() {
    let site = Site::new();
    let server = site.serve();
    let (supervisor, processes) = (supervise(&site, STUBBORN, ""), processes(&site, 3));
    server.kill();
    let server = site.serve();
    let me = server.local_owner();
    assert_eq!(me.stop("r1", false).expect(201)["outcome"], "failed_to_cancel");
    assert_eq!(
        me.get("/hux/v1/runs/r1/receipt?wait=20&after_revision=1").expect(200)["outcome"],
        "cancelled"
    );
    assert!(are_gone(&processes));
    Ran::at_the_end_of(supervisor).fails(137, "none of its processes is left");
    Ran::at_the_end_of(supervise(&site, "true", "")).fails(1, "was stopped for good");
}

#[test]
fn if_the_supervisor_is_killed_nobody_vouches() {
    let site = Site::new();
    let server = site.serve();
    let (mut supervisor, processes) = (supervise(&site, STUBBORN, ""), processes(&site, 3));
    supervisor.kill().and_then(|()| supervisor.wait()).unwrap();
    server.local_owner().stop("r1", false).expect(201);
    assert_eq!(
        server.local_owner().get("/hux/v1/runs/r1/receipt?wait=2").expect(200)["outcome"],
        "failed_to_cancel"
    );
    processes.into_iter().for_each(|id| kill_process(id, Signal::KILL).unwrap());
}

#[test]
fn an_exhausted_wall_clock_ends_the_run() {
    let site = Site::new();
    let server = site.serve();
    server.local_owner().set_policy("global", json!({"level": "safe", "budgets": {"wall_clock_seconds": 2}}));
    Ran::at_the_end_of(supervise(&site, STUBBORN, "")).fails(137, "its wall clock is used up");
    assert!(are_gone(&processes(&site, 3)));
    assert_eq!(server.local_owner().get("/hux/v1/runs/r1/receipt").expect(200)["outcome"], "cancelled");
}

#[test]
fn it_dies_of_the_interrupt_that_its_agent_died_of_and_a_later_stop_leaves_the_run_ended() {
    use std::os::unix::process::ExitStatusExt;
    let site = Site::new();
    let server = site.serve();
    assert_eq!(supervise(&site, "kill -INT $$", "").wait().unwrap().signal(), Some(2));
    assert!(site.docket("stop r1").ok().contains("it had said that it ended"));
    assert_eq!(server.local_owner().get("/hux/v1/runs/r1").expect(200)["status"], "failed");
}
