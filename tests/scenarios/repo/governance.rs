//! Who may run a command: roots, the policy service, and a human's approval.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use super::*;

fn agent_of_alice(server: &Server) -> Caller {
    let scopes = ["repo:read", "repo:command:work_status"];
    server.add_key(json!({"name": "amber", "trust": "worker", "tenant_slot": "slot-1", "subject": ALICE, "surface": "worker", "scopes": scopes})).1
}

fn asks(agent: &Caller, body: &Value) -> (String, Value) {
    let refused = agent.submit(body).fails(403, "policy_denied", "human");
    (
        format!("/hux/v1/approvals/{}", refused["error"]["details"]["approval_id"].as_str().unwrap()),
        refused["correlation_id"].clone(),
    )
}

#[test]
fn one_correlation_id_ties_the_request_the_approval_the_commit_and_the_events() {
    let site = Site::new();
    let (server, operator, shop) = serving_shop(&site);
    let (agent, body) = (agent_of_alice(&server), set_status("TASK-1", "Done"));
    let (path, chain) = asks(&agent, &body);
    assert_eq!(asks(&agent, &body), (path.clone(), chain.clone()));
    let approval = server.alice().get(&path).expect(200);
    assert_eq!(
        approval["conversation_id"],
        format!("repo:{}", operator.data("repos/shop")["uuid"].as_str().unwrap())
    );
    assert_eq!(
        (&approval["verified"], &approval["request"]["arguments"]["params"]),
        (&json!(true), &body["command"]["params"])
    );

    server.alice().post(&format!("{path}/decision"), &json!({"choice": "always"})).expect(200);
    assert_ne!(asks(&agent, &set_status("TASK-1", "In Progress")).0, path, "it is for that very command");
    let applied = agent.apply(&body);
    assert_eq!((&applied["correlation_id"], sha(&agent.apply(&body))), (&chain, &*shop.head()));
    assert_ne!(asks(&agent, &set_status("TASK-1", "Done")).0, path, "and it passes once");

    let chain = chain.as_str().unwrap();
    assert_eq!(
        shop.git("log -1 --format=%an,%(trailers:key=Correlation-Id,valueonly)"),
        format!("agt-amber,{chain}")
    );
    let records = server.records(&format!("correlation_id={chain}"));
    let story: Vec<_> = records
        .iter()
        .filter(|it| it["family"] == "repo" || it["family"] == "autonomy")
        .map(|it| it["type"].as_str().unwrap())
        .collect();
    let expected = "approval.changed repo.approval.requested approval.changed approval.changed call.released repo.command.accepted \
        repo.command.running repo.command.prepared repo.work.indexed repo.observed repo.command.applied";
    assert_eq!(story.join(" "), expected);
}

#[test]
fn only_an_approval_that_the_server_raised_counts_and_a_denial_stands() {
    let site = Site::new();
    let (server, _, shop) = serving_shop(&site);
    let (agent, body) = (agent_of_alice(&server), set_status("TASK-1", "Done"));
    let (path, _) = asks(&agent, &body);
    let mut copy = agent.get(&path).expect(200);
    copy["request"]["summary"] = json!("Something harmless");
    let own = agent.post("/hux/v1/approvals", &copy).expect(201);
    server
        .alice()
        .post(
            &format!("/hux/v1/approvals/{}/decision", own["id"].as_str().unwrap()),
            &json!({"choice": "once"}),
        )
        .expect(200);
    agent.submit(&body).fails(403, "policy_denied", "waiting");

    server.alice().post(&format!("{path}/decision"), &json!({"choice": "deny"})).expect(200);
    agent.submit(&body).fails(403, "policy_denied", "has denied");
    server.stop();
    let server = site.serve_with("--listen 127.0.0.1:0");
    let without_the_card = agent_of_alice(&server).submit(&body).fails(403, "policy_denied", "HUX-05");
    assert_eq!((&without_the_card["error"]["details"], shop.commits()), (&json!({}), 1));
}

#[test]
fn only_an_admin_sets_a_path_outside_the_roots() {
    let site = Site::new();
    fs::create_dir_all(site.path("roots")).unwrap();
    fs::create_dir(site.data("")).unwrap();
    fs::write(
        site.data("docket.toml"),
        format!("host_id = \"build-1\"\nrepo_roots = [{:?}]", site.path("roots")),
    )
    .unwrap();
    let (server, inside, outside) =
        (site.serve(), Checkout::init(&site, "roots/shop", "").filled(), Checkout::init(&site, "roots2", ""));
    std::os::unix::fs::symlink(&outside.0, site.path("roots/link")).unwrap();
    let (_, registrar) = server.add_key(json!({"name": "registrar", "scopes": ["repo:register"]}));
    registrar.apply(&command("register", json!({"slug": "shop"})));
    for path in ["roots2", "roots/../roots2", "roots/link", "roots/none/../../roots2"] {
        registrar.submit(&command("set_host_path", json!({"path": site.path(path)}))).fails(
            403,
            "unauthorized",
            "repo_roots",
        );
    }
    assert_eq!(
        registrar.apply(&command("set_host_path", json!({"path": inside.0})))["result"]["host_id"],
        "build-1"
    );
    server
        .operator()
        .apply(&command("set_host_path", json!({"host_id": "laptop", "path": "/not/on/this/host"})));
    server.operator().apply(&set_status("TASK-1", "Done"));
}

/// A policy service that gives the answers that it is sent, one to a request, and reports what it was asked.
fn policy_service() -> (String, mpsc::Sender<&'static str>, mpsc::Receiver<Value>) {
    let (listener, (answers, to_give), (asked, questions)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel::<&str>(), mpsc::channel());
    let url = format!("http://{}/v1/data/docket/allow", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut kept_waiting = Vec::new();
        for (answer, socket) in to_give.iter().zip(listener.incoming()) {
            let mut socket = BufReader::new(socket.unwrap());
            let head: Vec<_> =
                socket.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length =
                head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
            asked.send(serde_json::from_reader(socket.by_ref().take(length)).unwrap()).unwrap();
            match answer {
                "" => kept_waiting.push(socket),
                _ => {
                    write!(socket.get_mut(), "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{answer}").unwrap()
                }
            }
        }
    });
    (url, answers, questions)
}

#[test]
fn a_policy_service_decides_and_no_answer_is_never_leave() {
    let (url, answers, questions) = policy_service();
    let site = Site::new();
    let (server, _, shop) = serving_shop(&site);
    server.stop();
    fs::write(site.data("docket.toml"), format!("policy_url = {url:?}\npolicy_timeout_seconds = 2")).unwrap();
    let server = site.serve();
    let (operator, body) = (server.operator(), set_status("TASK-1", "Done"));
    for (answer, status, code, saying) in [
        (r#"{"result": false}"#, 403, "policy_denied", "does not allow"),
        ("{}", 503, "unavailable", "no boolean `result`"),
        (r#"{"result": "true"}"#, 503, "unavailable", "no boolean `result`"),
        ("", 503, "unavailable", "deadline"),
    ] {
        answers.send(answer).unwrap();
        assert_eq!(operator.submit(&body).fails(status, code, saying)["error"]["retryable"], status == 503);
    }
    let input = questions.recv().unwrap()["input"].clone();
    assert_eq!(
        [&input["actor"]["id"], &input["command"]["repo"]["slug"], &input["command"]["params"]["status"]],
        ["svc-operator", "shop", "Done"]
    );
    assert_eq!(shop.commits(), 1);

    answers.send(r#"{"result": true}"#).unwrap();
    let applied = operator.apply(&body);
    drop(answers);
    assert_eq!(operator.apply(&body)["evidence"], applied["evidence"], "a repeat needs no policy");
    operator.submit(&set_status("TASK-1", "To Do")).fails(503, "unavailable", "policy service");
}
