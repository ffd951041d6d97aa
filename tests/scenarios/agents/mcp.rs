use docket::operation::Access;
use docket::pipeline::Catalog;

use super::*;
use crate::repo::Checkout;

fn rpc(caller: &Caller, method: &str, params: Value) -> Reply {
    let caller =
        caller.with("Accept", "application/json, text/event-stream").with("Content-Type", "application/json");
    caller.post("/mcp", &json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
}

fn tools(caller: &Caller) -> Vec<String> {
    let listed = rpc(caller, "tools/list", json!({})).expect(200);
    listed["result"]["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap().into())
        .collect()
}

fn call(caller: &Caller, name: &str, arguments: Value) -> Value {
    rpc(caller, "tools/call", json!({"name": name, "arguments": arguments})).expect(200)["result"].clone()
}

#[test]
fn the_tools_are_those_that_the_key_may_call_and_none_is_a_humans() {
    let site = Site::new();
    let server = site.serve();
    let reader = server.add_key(json!({"name": "k", "scopes": ["repo:read", "repo:reconcile"]})).1;
    let reads = "list_repos get_repo list_work get_work list_findings get_signals reconcile rebuild_index";
    assert_eq!(tools(&reader).join(" "), reads);
    let workers = tools(&server.worker());
    assert!(workers.contains(&"remember".into()) && !workers.contains(&"list_work".into()));
    let refused = call(&reader, "set_lifecycle", json!({"repo": "shop", "lifecycle": "archived"}));
    assert_eq!(
        (&refused["isError"], &refused["structuredContent"]["error"]["code"]),
        (&json!(true), &json!("unauthorized"))
    );

    let everything =
        server.add_key(json!({"name": "k", "trust": "router", "scopes": ["repo:admin", "log:admin"]})).1;
    let all = tools(&everything);
    for name in &all {
        call(
            &everything.with("X-Correlation-Id", "each"),
            name,
            json!({"id": "a", "repo": "a", "canonical_id": "a"}),
        );
    }
    let (reached, Catalog(entries)) =
        (server.records("family=audit&correlation_id=each"), Catalog::standard());
    assert_eq!((all.len(), reached.len()), (23, 23));
    for record in reached {
        let descriptor =
            entries.iter().find(|it| record["data"]["action"] == it.descriptor.action).unwrap().descriptor;
        assert!(descriptor.is_repo() || matches!(descriptor.access, Access::AnyHop(_)), "{record}");
    }

    rpc(&server.stranger(), "tools/list", json!({})).refused(401, "unauthorized", "Bearer");
    rpc(&reader.with("Origin", "https://example.com"), "tools/list", json!({})).refused(
        403,
        "forbidden",
        "Origin",
    );
}

#[test]
fn a_worker_keeps_memories_and_versions_through_its_tools() {
    let site = Site::new();
    let server = site.serve();
    let worker = server.worker();
    let made = |name: &str, arguments: Value| call(&worker, name, arguments)["structuredContent"].clone();
    assert_eq!(made("remember", json!({"content": "likes tea"}))["status"], "proposed");
    server.alice().make("memory", json!({"content": "works in Köln & Bonn"}));
    assert_eq!(
        made("search_memory", json!({"q": "koln & x", "limit": 5}))["items"][0]["content"],
        "works in Köln & Bonn"
    );
    let [first, repeat] = [(); 2]
        .map(|()| made("create_artifact", json!({"title": "t", "content": "a", "idempotency_key": "k"})));
    assert_eq!(first, repeat);
    assert_eq!(
        made("add_artifact_version", json!({"id": first["id"], "revision": 1, "content": "b"}))["current_version"],
        2
    );
    assert_eq!(
        made("add_artifact_version", json!({"id": "../../privacy/erase", "content": "b"}))["code"],
        "invalid"
    );
}

#[test]
#[ignore = "needs Node.js"]
fn the_official_client_lists_reads_and_changes_work_over_both_transports() {
    let site = Site::new();
    let server = site.serve();
    server.operator().add_repo("shop", &Checkout::shop(&site));
    let client = |key: &str, arguments: &[&str]| {
        let mut node = Command::new("node");
        node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/mcp.mjs"))
            .args(arguments)
            .current_dir(site.path(""));
        Ran::of(node.env_clear().env("PATH", path_variable()).env("DOCKET_KEY", key)).json()
    };
    let status = || server.operator().get("/repo/v0/repos/shop/work/TASK-1").json["data"]["status"].clone();
    let (_, key) = server.issue_key(json!({"name": "bot", "trust": "worker", "lane": "green", "scopes": ["repo:read", "repo:command:work_status"]}));
    for arguments in [&["Done", &format!("{}/mcp", server.url)][..], &["In Progress", BINARY, "mcp"]] {
        let got = client(&key, arguments);
        assert_eq!(got["tools"].as_array().unwrap().len(), 16);
        assert_eq!(got["work"]["structuredContent"]["items"].as_array().unwrap().len(), 3);
        assert_fits("repo.envelope.v0", &got["changed"]["structuredContent"]);
        assert_eq!(
            (&got["changed"]["structuredContent"]["command"]["state"], status()),
            (&json!("applied"), json!(arguments[0]))
        );
    }

    // With no key given, a command waits for a human.
    let attempt = || client("", &["Done", BINARY, "mcp"])["changed"].clone();
    assert_eq!(
        (&attempt()["structuredContent"]["error"]["code"], status()),
        (&json!("policy_denied"), json!("In Progress"))
    );
    server.local_owner().decide("once");
    assert_eq!((&attempt()["isError"], status()), (&json!(false), json!("Done")));
}
