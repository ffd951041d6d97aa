//! Bad input gets a `hux.error.v1` that names the cause, and changes nothing.

use std::io::Write;
use std::net::TcpStream;

use crate::support::*;

#[test]
fn bad_identity() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice();
    for (caller, saying) in [
        (alice.without("Authorization"), "Authorization: must be sent as Bearer KEY"),
        (alice.with("Authorization", "Basic abc"), "Authorization: must be sent as Bearer KEY"),
        (alice.holding("dkt_wrong"), "the key is not one of this store's"),
        (alice.holding(&server.key("operator")), "the key has no trust"),
        (alice.without("X-Hermes-Tenant-Identity"), "X-Hermes-Tenant-Identity: the header is missing"),
        (alice.with("X-Hermes-Tenant-Identity", "slot-"), "X-Hermes-Tenant-Identity: must be slot-N"),
        (alice.without("X-Hux-Subject"), "X-Hux-Subject: the header is missing"),
        (alice.with("X-Hux-Subject", "usr_abc"), "X-Hux-Subject: must be usr_ and then 16 to 64 hex digits"),
        (alice.with("x-hux-subject", BOB), "X-Hux-Subject: the header is given twice"),
        (alice.without("X-Hux-Surface"), "X-Hux-Surface: the header is missing"),
        (alice.with("X-Hux-Surface", "fax"), "X-Hux-Surface: must be one of chat, worker, telegram, voice"),
        (server.worker().with("X-Hux-Trust", "router"), "X-Hux-Trust: the key is bound to worker"),
    ] {
        let reply = caller.post(&events("c1"), &message("s"));
        assert_eq!(reply.header("www-authenticate"), "Bearer");
        reply.refused(401, "unauthorized", saying);
    }
    assert_eq!(server.records("family=activity").len(), 0);
}

#[test]
fn bad_json() {
    let site = Site::new();
    let server = site.serve();
    let nested = |depth: usize| {
        format!(
            r#"{{"kind":"tool.call","summary":"s","detail":{{"arguments":{}{}}}}}"#,
            "[".repeat(depth - 2),
            "]".repeat(depth - 2)
        )
    };
    let utf16: Vec<u8> = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (body, saying) in [
        (&b""[..], "not JSON: EOF"),
        (b"{\n  \"kind\": oops}", "line 2 column 11"),
        (br#"{"kind":"message.user","summary":"s"} more"#, "trailing characters"),
        (br#"{"kind":"message.user","summary":"s",}"#, "trailing comma"),
        (br#"{"kind":"message.user","summary":"\ud800"}"#, "half of a surrogate pair"),
        (br#"{"kind":"tool.call","summary":"s","detail":{"arguments":NaN}}"#, "not JSON"),
        (
            br#"{"kind":"tool.call","summary":"s","detail":{"arguments":{"a":1,"\u0061":2}}}"#,
            "a: the key is given twice",
        ),
        (b"{\"kind\":\"message.user\",\"summary\":\"caf\xe9\"}", "not UTF-8"),
        (&utf16, "not UTF-8"),
        (nested(65).as_bytes(), "limit of 64"),
        ("[".repeat(200_000).as_bytes(), "limit of 64"),
    ] {
        server.alice().send("POST", &events("c1"), body).refused(400, "invalid", saying);
    }
    assert_eq!(server.alice().send("POST", &events("c1"), nested(64)).expect(201)["seq"], 1);
}

#[test]
fn bad_fields() {
    let site = Site::new();
    let server = site.serve();
    for (change, field, saying) in [
        (json!({"kind": null}), "kind", ""),
        (json!({"kind": "message.other"}), "kind", "expected one of `message.user`"),
        (json!({"kind": "side_effect.released"}), "kind", "expected one of"),
        (json!({"kind": "x".repeat(100_000)}), "kind", "…"),
        (json!({"summary": ""}), "summary", "must not be empty"),
        (json!({"summary": 5}), "summary", "expected a string"),
        (json!({"turn": -1}), "turn", "-1"),
        (json!({"run_id": "a b"}), "run_id", "1 to 128"),
        (json!({"detail": []}), "detail", "must be an object"),
        (json!({"evidence": [{"kind": "rumour", "id": "1"}]}), "evidence[0].kind", "expected one of"),
        (json!({"evidence": [{"kind": "url"}]}), "evidence[0].id", "it is required"),
        (json!({"correlation_id": "line\nbreak"}), "correlation_id", "printable ASCII"),
        (json!({"idempotency_key": 7}), "idempotency_key", ""),
    ] {
        let mut event = message("s");
        event.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        assert_eq!(
            server.alice().post(&events("c1"), &event).refused(422, "unprocessable", saying)["field"],
            field
        );
        let in_batch =
            server.alice().post(&format!("{}/batch", events("c1")), &json!({"items": [message("s"), event]}));
        assert_eq!(in_batch.refused(422, "unprocessable", saying)["field"], format!("items[1].{field}"));
    }
    server.alice().post(&events("c1"), &json!({"kind": "message.user"})).refused(
        422,
        "unprocessable",
        "summary: it is required",
    );
    server.alice().post(&events("c1"), &json!([])).refused(422, "unprocessable", "must be a JSON object");
    server.alice().post(&format!("{}/batch", events("c1")), &json!({"items": []})).refused(
        422,
        "unprocessable",
        "items: must hold",
    );
    assert_eq!(server.records("family=activity").len(), 0);
}

#[test]
fn bad_paths_parameters_and_headers() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice();
    for (path, saying) in [
        (events("private%20words"), "id: must be 1 to 128"),
        (events(&"c".repeat(129)), "id: must be 1 to 128"),
        (events("a%2Fb"), "id: must be 1 to 128"),
        (events("c1") + "?limit=0", "limit: must be from 1 to 1000"),
        (events("c1") + "?limit=1001", "limit: must be from 1 to 1000"),
        (events("c1") + "?limit=1&limit=2", "limit: it is given twice"),
        (events("c1") + "?id=c2", "id: it is given twice"),
        (events("c1") + "?after_seq=first", "after_seq: must be a whole number"),
        (events("c1") + "?order=sideways", "order: unknown variant"),
        ("/hux/v1/audit?cursor=nonsense".into(), "cursor: it is not the `next`"),
        ("/hux/v1/audit?cursor=0-9999".into(), "cursor: it is not the `next`"),
    ] {
        alice.get(&path).refused(400, "invalid", saying);
    }
    server.operator().send("POST", "/admin/v1/replay?check", "").refused(400, "invalid", "check");
    server.operator().post("/admin/v1/replay", &json!({"check": true})).refused(
        400,
        "invalid",
        "takes no body",
    );
    server.operator().get("/admin/v1/keys?cursor=nonsense").refused(400, "invalid", "cursor");
    server.operator().get("/admin/v1/log?family=gossip").refused(400, "invalid", "family: unknown variant");
    for (header, value) in [
        ("If-Match", "*".into()),
        ("Idempotency-Key", "k".repeat(129)),
        ("X-Correlation-Id", "c".repeat(129)),
    ] {
        assert_eq!(
            alice.with(header, value).post(&events("c1"), &message("s")).refused(400, "invalid", header)["field"],
            header
        );
    }
    for caller in [&alice, &server.stranger()] {
        caller.get("/hux/v1/private-words").refused(404, "not_found", "no route");
        caller.send("DELETE", &events("c1"), "").refused(404, "not_found", "takes only POST and GET");
    }
    assert!(!site.holds("private"), "an audit record keeps no path that could be free text");
}

#[test]
fn bad_sizes() {
    let site = Site::new();
    let server = site.serve();
    let (alice, batch) = (server.alice(), format!("{}/batch", events("c1")));
    let of_size = |size: usize| message(&"x".repeat(size - message("").to_string().len()));
    alice.post(&events("c1"), &of_size(256 << 10)).expect(201);
    assert_eq!(
        alice.post(&events("c1"), &of_size((256 << 10) + 1)).refused(413, "too_large", "262144 bytes")["limit"],
        256 << 10
    );
    alice.post(&batch, &json!({"items": [of_size(16 << 20)]})).refused(413, "too_large", "4194304 bytes");
    alice.post(&batch, &json!({"items": vec![message("s"); 1000]})).expect(201);
    assert_eq!(
        alice.post(&batch, &json!({"items": vec![message("s"); 1001]})).refused(413, "too_large", "items")["limit"],
        1000
    );

    let raw = |caller: Caller, body: String| {
        let mut socket = TcpStream::connect(server.address()).unwrap();
        socket
            .write_all((caller.with("Connection", "close").head("POST", &events("c1")) + &body).as_bytes())
            .unwrap();
        std::io::read_to_string(socket).unwrap()
    };
    assert!(
        raw(alice.with("Content-Length", 1u64 << 40), String::new()).starts_with("HTTP/1.1 413"),
        "refused before it is sent"
    );
    let chunked = format!("{:x}\r\n{}\r\n0\r\n\r\n", 300_000, "x".repeat(300_000));
    assert!(raw(alice.with("Transfer-Encoding", "chunked"), chunked).starts_with("HTTP/1.1 413"));
    assert_eq!(alice.get(&format!("{}?order=desc&limit=1", events("c1"))).expect(200)["head_seq"], 1001);
}

#[test]
fn server_logs_carry_the_correlation_id_and_no_content() {
    let site = Site::new();
    let server =
        site.start(site.command("serve --cards all --listen 127.0.0.1:0 --json").env("RUST_LOG", "trace"));
    let key = server.key("router");
    server.alice().with("X-Correlation-Id", "good").say("c1", "private words");
    server
        .alice()
        .with("X-Correlation-Id", "bad")
        .post(&events("c1"), &json!({"kind": "private words"}))
        .expect(422);
    server.stop();

    let log = site.server_log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let requests: Vec<_> = lines.iter().filter(|line| line["action"] == "events.append").collect();
    assert_eq!(
        (column(requests.clone(), "/correlation_id"), column(requests, "/status")),
        (json!(["good", "bad"]), json!([201, 422]))
    );
    assert!(!log.contains("private") && !log.contains(&key));
}
