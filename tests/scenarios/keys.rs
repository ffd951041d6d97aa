//! Making, binding and revoking keys.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

#[test]
fn a_secret_is_shown_once_and_revoked_at_once() {
    let site = Site::new();
    let server = site.serve();
    let (operator, new) = (server.operator().keyed("k"), json!({"name": "auditor", "scopes": ["log:read"]}));
    let mut issued = operator.post("/admin/v1/keys", &new).expect(201);
    assert_fits("admin.issued_key.v1", &issued);
    let secret = issued.as_object_mut().unwrap().remove("key").unwrap();
    assert_eq!(operator.post("/admin/v1/keys", &new).expect(200), issued);
    assert_eq!(operator.all("/admin/v1/keys?limit=3", "cursor")[3..], [issued.clone()]);

    let (auditor, path) = (
        server.stranger().holding(secret.as_str().unwrap()),
        format!("/admin/v1/keys/{}", issued["id"].as_str().unwrap()),
    );
    auditor.get("/admin/v1/checkpoint").expect(200);
    let revoked = server.operator().send("DELETE", &path, "").expect(200);
    assert_fits("admin.key.v1", &revoked);
    auditor.get("/admin/v1/checkpoint").refused(401, "unauthorized", "revoked");
    assert_eq!(server.operator().send("DELETE", &path, "").expect(200), revoked);

    let by_mistake = format!("/admin/v1/keys/{}", secret.as_str().unwrap());
    server.operator().send("DELETE", &by_mistake, "").refused(404, "not_found", "no key has this id");
    assert!(!site.holds(secret.as_str().unwrap()));
}

#[test]
fn a_key_that_is_revoked_while_its_body_is_on_the_way_has_no_effect() {
    let site = Site::new();
    let server = site.serve();
    let (id, relay) = server.add_key(json!({"name": "relay", "trust": "relay"}));
    let body = message("late").to_string();
    let relay =
        relay.speaking_for(ALICE, "chat").with("Content-Length", body.len()).with("Expect", "100-continue");
    let mut socket = TcpStream::connect(server.address()).unwrap();
    socket.write_all(relay.with("Connection", "close").head("POST", &events("c1")).as_bytes()).unwrap();
    socket.read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();

    server.operator().send("DELETE", &format!("/admin/v1/keys/{id}"), "").expect(200);
    socket.write_all(body.as_bytes()).unwrap();
    assert!(std::io::read_to_string(socket).unwrap().starts_with("HTTP/1.1 401"));
    assert_eq!(server.alice().history("c1").len(), 0);
}

#[test]
fn a_bound_key_needs_no_headers_and_allows_no_others() {
    let site = Site::new();
    let server = site.serve();
    let (_, bound) = server.add_key(json!({"name": "bot", "trust": "relay", "tenant_slot": "slot-1", "subject": ALICE, "surface": "telegram"}));
    assert_eq!(
        bound.say("c1", "s")["identity"],
        json!({"tenant_slot": "slot-1", "subject": ALICE, "surface": "telegram", "trust": "relay"})
    );
    bound.speaking_for(ALICE, "telegram").with("X-Hux-Trust", "relay").say("c1", "s");
    for (header, other) in [
        ("X-Hermes-Tenant-Identity", "slot-2"),
        ("X-Hux-Subject", BOB),
        ("X-Hux-Surface", "chat"),
        ("X-Hux-Trust", "router"),
    ] {
        assert_eq!(
            bound.with(header, other).get(&events("c1")).refused(401, "unauthorized", "the key is bound to")
                ["field"],
            header
        );
    }
}

#[test]
fn a_key_that_would_mislead_is_not_made() {
    let site = Site::new();
    let server = site.serve();
    for (new, saying) in [
        (json!({"name": "docket"}), "is the server itself"),
        (json!({}), "name: it is required"),
        (json!({"name": "k", "expires": "2999-01-01T00:00:00Z"}), "unknown field `expires`"),
        (json!({"name": "k", "expires_at": "2001-01-01T00:00:00Z"}), "expires_at: must be in the future"),
        (json!({"name": "k", "expires_at": "tomorrow"}), "expires_at"),
        (json!({"name": "k", "scopes": ["log:write"]}), "scopes[0]"),
        (json!({"name": "k", "scopes": ["log:read"], "tenant_slot": "slot-1"}), "reaches the whole log"),
        (json!({"name": "k", "scopes": ["log:admin"], "trust": "worker"}), "not for worker trust"),
        (json!({"name": "k", "scopes": ["repo:admin"], "trust": "worker", "lane": "green"}), "green lane"),
        (json!({"name": "k", "actor": {"type": "human", "id": "svc-k"}}), "must begin with user-"),
    ] {
        server.operator().post("/admin/v1/keys", &new).refused(422, "unprocessable", saying);
    }
    assert_eq!(server.records("family=access").len(), 3);
}

#[test]
fn the_last_operator_key_cannot_be_revoked() {
    let site = Site::new();
    let server = site.serve();
    let own = format!(
        "/admin/v1/keys/{}",
        server.operator().get("/admin/v1/keys").json["items"][0]["id"].as_str().unwrap()
    );
    server.add_key(json!({"name": "brief", "scopes": ["log:admin"], "expires_at": "2999-01-01T00:00:00Z"}));
    server.operator().send("DELETE", &own, "").refused(409, "conflict", "add another first");
    server.add_key(json!({"name": "successor", "scopes": ["log:admin"]}));
    server.operator().send("DELETE", &own, "").expect(200);
    site.docket("key list").fails(1, "keys/operator.key");
}
