//! The console's sessions, what its pages read, and the pages themselves in Chromium.

use std::process::Command;

use crate::autonomy::Call;
use crate::support::embedded::Embedded;
use crate::support::*;

fn link(opener: &Caller, owner: Value) -> String {
    let opened = opener.post("/admin/v1/session", &owner).expect(201);
    assert_fits("admin.session_link.v1", &opened);
    opened["link"].as_str().unwrap().into()
}

/// A browser that has followed a new link.
fn signed_in(opener: &Caller, owner: Value) -> Caller {
    let browser = opener.without("Authorization");
    let reply = browser.get(&link(opener, owner));
    let (cookie, attributes) = reply.header("set-cookie").split_once(';').unwrap();
    assert!(reply.status == 303 && attributes.ends_with("HttpOnly; SameSite=Strict"), "{attributes}");
    browser.with("Cookie", format!("other=1; {cookie}"))
}

#[test]
fn a_link_works_once_and_briefly_and_its_session_outlives_a_restart_for_half_a_day() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    let operator = server.holder_of("operator");
    let [used, late] = [(); 2].map(|()| link(&operator, json!({})));
    let through_a_proxy = operator.with("Host", "docket.example.com").get(&used);
    let cookie = through_a_proxy.header("set-cookie");
    assert!(cookie.ends_with("; Secure"));
    server.pass_seconds(300);
    assert_eq!([used, late].map(|link| operator.get(&link).status), [410; 2]);

    let server = server.restart(&site);
    let browser = server
        .holder_of("operator")
        .without("Authorization")
        .with("Cookie", cookie.split(';').next().unwrap());
    browser.get("/hux/v1/approvals").expect(200);
    server.pass_seconds(12 * 3600 - 300);
    browser.get("/hux/v1/approvals").refused(401, "unauthorized", "expired");
}

#[test]
fn a_session_is_one_owners_has_no_more_than_its_opener_and_ends_with_it() {
    let site = Site::new();
    let server = site.serve();
    server.alice().say("c1", "hers");
    let alices = signed_in(&server.operator(), json!({"subject": ALICE}));
    assert_eq!(
        (alices.history("c1").len(), signed_in(&server.operator(), json!({})).history("c1").len()),
        (1, 0)
    );
    alices.with("X-Hux-Subject", BOB).get(&events("c1")).refused(401, "unauthorized", "bound to");
    for path in ["/admin/v1/keys", "/admin/v1/export?content=true"] {
        alices.get(path).expect(403);
    }
    alices.post("/admin/v1/session", &json!({})).refused(403, "forbidden", "nor a session");
    for (header, value) in
        [("Origin", "http://127.0.0.1:1"), ("Origin", "null"), ("Sec-Fetch-Site", "same-site")]
    {
        alices.with(header, value).get(&events("c1")).refused(403, "forbidden", "own pages");
    }
    alices.with("Origin", &server.url).say("c1", "from the console");

    let (id, auditor) = server.add_key(json!({"name": "auditor", "scopes": ["log:read"]}));
    let auditors = signed_in(&auditor, json!({"subject": ALICE}));
    assert_eq!(
        ["/admin/v1/log", "/repo/v0/repos", &events("c1")].map(|path| auditors.get(path).status),
        [200, 403, 401]
    );
    server.operator().send("DELETE", &format!("/admin/v1/keys/{id}"), "").expect(200);
    auditors.get("/admin/v1/log").refused(401, "unauthorized", "revoked");
    let bobs = server.add_key(json!({"name": "bob", "trust": "relay", "subject": BOB})).1;
    bobs.post("/admin/v1/session", &json!({"subject": ALICE})).refused(403, "forbidden", "bound to");
    assert!(
        server
            .stranger()
            .get("/")
            .header("content-security-policy")
            .starts_with("default-src 'none'; script-src 'self';")
    );
}

#[test]
fn lists_go_newest_first_too_and_the_volume_counts_every_record() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    let (alice, operator) = (server.alice(), server.holder_of("operator"));
    for round in 0..20 {
        alice.ask(&Call::external(&format!("r{round}"), "x"));
        alice.make("memory", json!({"content": "m"}));
        alice.make("artifacts", json!({"title": "t", "content": "c"}));
        server.pass_seconds(30);
    }
    let volume = operator.get("/admin/v1/volume?steps=12&step_seconds=60").expect(200);
    let memories = column(volume["items"].as_array().unwrap(), "/families/memory");
    assert_eq!(
        (memories, &volume["items"][1]["start"]),
        (json!([null, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, null]), &json!("2030-01-01T12:00:00.000Z"))
    );

    let lists =
        ["approvals?", "runs?", "memory?", "artifacts?"].map(|list| (&alice, format!("/hux/v1/{list}")));
    let logs = ["family=memory&", "family=autonomy&tenant_slot=slot-1&"]
        .map(|filter| (&operator, format!("/admin/v1/log?{filter}")));
    for (caller, path) in lists.into_iter().chain(logs) {
        let mut oldest_first = caller.all(&format!("{path}limit=100"), "cursor");
        oldest_first.reverse();
        assert!(
            oldest_first.len() >= 20
                && caller.all(&format!("{path}limit=7&order=desc"), "cursor") == oldest_first,
            "{path}"
        );
    }
    let whole = operator.all("/admin/v1/log?limit=90&order=desc", "cursor");
    assert_eq!(column(&whole, "/position"), json!((1..=whole.len()).rev().collect::<Vec<_>>()));
}

#[test]
#[ignore = "needs Node.js and Chromium"]
fn the_pages_work_in_a_browser() {
    let mut node = Command::new("node");
    node.args(["--test", "tests/node/console.test.mjs"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("DOCKET", BINARY);
    let Ran { code, stdout, .. } = Ran::of(&mut node);
    assert!(code == Some(0) && stdout.contains("pass 11"), "{stdout}");
}
