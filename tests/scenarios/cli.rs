//! The command line, with a server and without one.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::shapes::steady;
use crate::support::*;

#[test]
fn commands_print_the_same_with_a_server_and_without_one() {
    let transcript = |serving: bool| {
        let site = Site::new();
        let server = site.serve();
        server.alice().say("c1", "private words");
        let _server = serving.then_some(server);
        let run = |arguments: &str| {
            let Ran { code, stdout, stderr } = site.docket(arguments);
            format!("$ docket {arguments}\n{stdout}{stderr}exit {}\n", code.unwrap())
        };
        let added = run(
            "key add bot --trust relay --tenant slot-1 --surface telegram --scope repo:read,approvals:watch",
        );
        let id = site.docket("key list --json").json()["items"][3]["id"].as_str().unwrap().to_owned();
        let rest = [
            "key list",
            &format!("key revoke {id}"),
            "key revoke key_unknown",
            "log --tenant slot-1",
            "export --out log.jsonl",
            "verify",
        ];
        added + &rest.map(run).concat()
    };
    for serving in [true, false] {
        steady().bind(|| insta::assert_snapshot!("transcript", transcript(serving)));
    }
}

#[test]
fn a_key_made_before_the_first_start_works() {
    let site = Site::new();
    let secret = site
        .docket(&format!(
            "key add me --trust router --tenant slot-1 --subject {ALICE} --surface chat --actor user-me"
        ))
        .ok();
    let server = site.serve();
    server.stranger().holding(secret.trim()).say("c1", "s");
    assert_eq!(server.records("family=activity")[0]["actor"], json!({"type": "human", "id": "user-me"}));
}

#[test]
fn a_remote_server_is_reached_by_url_and_key() {
    let (site, elsewhere) = (Site::new(), Site::new());
    let server = site.serve();
    let (_, key) = server.issue_key(json!({"name": "auditor", "scopes": ["log:read"]}));
    let remote = |arguments: &str| {
        Ran::of(elsewhere.command(arguments).env("DOCKET_URL", &server.url).env("DOCKET_KEY", &key))
    };
    assert_eq!(remote("log --family access --json").ok().lines().count(), 4);
    assert_eq!(
        remote(&format!("verify --json --log-key {}", site.data("keys/log.pub").display())).json()["ok"],
        true
    );
    remote("key list").fails(1, "lacks the scope log:admin");
    remote("log --data nowhere").fails(1, "nowhere holds no store");

    let by_flags =
        format!("key list --url {}/ --key-file {}", server.url, site.data("keys/operator.key").display());
    assert!(elsewhere.docket(&by_flags).ok().contains("auditor"));
    elsewhere.docket(&format!("log --url {}", server.url)).fails(2, "needs --key-file or DOCKET_KEY");
    server.stop();
    elsewhere.docket(&by_flags).fails(1, "cannot reach the server");
    assert!(!elsewhere.data("").exists());
}

#[test]
fn follow_lets_a_server_start_and_goes_on_across_restarts() {
    let site = Site::new();
    let server = site.serve();
    server.alice().say("c1", "s");
    server.stop();
    let mut follow = site
        .command("log --follow --family activity --json")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut seqs = BufReader::new(follow.stdout.take().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["seq"].clone());
    assert_eq!(seqs.next().unwrap(), 1);
    site.docket("key list").ok();
    for seq in [2, 3] {
        let server = site.serve();
        server.alice().say("c1", "s");
        assert_eq!(seqs.next().unwrap(), seq);
        server.kill();
    }
    drop(seqs);
    let server = site.serve();
    server.alice().say("c1", "s");
    assert_eq!(follow.wait().unwrap().code(), Some(0), "a closed pipe ends it quietly");
}
