//! The commands for whoever approves, watches and stops. None is given a tenant or a subject.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::autonomy::Call;
use crate::shapes::steady;
use crate::support::*;

fn agent(server: &Server) -> Caller {
    server.stranger().holding(&server.key("worker")).with("X-Docket-Local-Owner", "worker")
}

#[test]
fn approvals_stops_events_and_policies_read_well_and_say_what_to_do_next() {
    let site = Site::new();
    let server = site.serve();
    let push = Call::external("r1", "git push\n\u{1b}[2K\u{202e}");
    let ids = [&push, &Call::local("r1", "shell")]
        .map(|call| agent(&server).ask(call).replace("/hux/v1/approvals/", ""));
    site.write("stale.json", "\u{feff}{\"level\": \"safe\",\r\n\"revision\": 1}");
    site.write("broken.json", "{\"level\": ");
    let run = |arguments: &str| {
        let Ran { code, stdout, stderr } = site.docket(arguments);
        format!("$ docket {arguments}\n{stdout}{stderr}exit {}\n", code.unwrap())
    };
    let mut transcript =
        ["approvals".into(), format!("approvals show {}", ids[0]), format!("approvals approve {}", ids[0])]
            .map(|it| run(&it))
            .concat();
    assert_eq!(agent(&server).gate(&push), "approved");
    let rest = [
        &format!("approvals deny {}", ids[1]),
        &format!("approvals approve {}", ids[1]),
        "approvals deny apr_unknown",
        "approvals list",
        "stop r1 --wait 0",
        "stop r9",
        "runs",
        "events c1",
        "policy get",
        "policy set --allow shell,write_files --deny deploy",
        "policy set --level ask_first --ask shell",
        "policy set stale.json",
        "policy set broken.json",
    ];
    transcript += &rest.map(run).concat();
    let mut settings = steady();
    settings.add_filter(r"1[45]m left", "[span] left");
    settings.bind(|| insta::assert_snapshot!(transcript));

    server.stop();
    site.write("policy.json", site.docket("policy get --json").ok().replace("ask_first", "autonomous"));
    assert_eq!(site.docket("policy set policy.json --json").json()["level"], "autonomous");
    assert_eq!(site.docket("approvals list --all --json").json()["items"].as_array().unwrap().len(), 2);
    assert_eq!(
        site.docket(&format!("approvals list --all --json --subject {BOB}")).json()["items"],
        json!([])
    );
    site.docket("console").fails(1, "docket serve");
    assert!(site.docket("completions zsh").ok().contains("approvals"));
}

#[test]
fn watch_and_follow_go_on_across_a_restart_and_end_quietly_with_their_pipe() {
    for command in ["approvals watch --json", "events c1 --follow --json"] {
        let site = Site::new();
        let server = site.serve();
        let ask = |server: &Server, run: &str| agent(server).ask(&Call::external(run, "x"));
        ask(&server, "r1");
        let mut watcher = site.command(command).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
        let mut runs =
            lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["run_id"].clone());
        assert_eq!(runs.next().unwrap(), "r1");
        server.kill();
        let server = site.serve();
        ask(&server, "r2");
        assert_eq!(runs.next().unwrap(), "r2");
        drop(runs);
        ask(&server, "r3");
        assert_eq!(watcher.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn the_demo_commits_once_it_is_approved_and_leaves_nothing_behind() {
    let (site, temporary) = (Site::new(), Site::new());
    let demo = site
        .start(site.command("demo").env("TMPDIR", temporary.path("")).env("DOCKET_KEY", "not for the demo"));
    let said = |text: &str| eventually(text, || Some(site.server_log()).filter(|log| log.contains(text)));
    let log = said("open this within");
    let data = log.split_once("DOCKET_DATA=").unwrap().1.split_once(". ").unwrap().0;
    let pending = site.docket(&format!("approvals list --json --data {data}")).json();
    site.docket(&format!("approvals approve {} --data {data}", pending["items"][0]["id"].as_str().unwrap()))
        .ok();
    said("Closed TASK-2 in the commit");
    assert_eq!(site.docket(&format!("work show TASK-2 --json --data {data}")).json()["status"], "Done");
    demo.stop();
    assert_eq!(std::fs::read_dir(temporary.path("")).unwrap().count(), 0);
}

#[test]
fn a_new_narrower_policy_starts_from_the_level_that_holds_there() {
    let site = Site::new();
    let server = site.serve();
    let project =
        server.local_owner().make("projects", json!({"name": "p"}))["id"].as_str().unwrap().to_owned();
    server.local_owner().make("conversations", json!({"id": "inside", "title": "t", "project_id": project}));
    site.docket("policy set --level ask_first").ok();
    site.docket(&format!("policy set --scope project:{project} --level autonomous")).ok();
    let level = |id| {
        site.docket(&format!("policy set --scope conversation:{id} --deny deploy --json")).json()["level"]
            .clone()
    };
    assert_eq!([level("outside"), level("inside")], ["ask_first", "autonomous"]);
}
