//! What must hold of every operation. A new one is walked too, and fails until it has a sample.

use docket::operation::{Access, Descriptor, Media, Method, Reach, new_correlation_id};
use docket::pipeline::Catalog;
use docket_contracts::access::Scope;

use crate::autonomy::Call;
use crate::repo::Checkout;
use crate::support::*;

/// The operations that the contract marks W, and those that it marks H.
const FOR_WORKERS: &[&str] = &[
    "capabilities.get",
    "manifest.get",
    "events.append",
    "events.append_batch",
    "policies.get",
    "policies.rules",
    "keys.get_own",
    "sessions.close",
    "approvals.request",
    "approvals.get",
    "runs.gate",
    "runs.usage",
    "runs.budget",
    "runs.stop",
    "runs.receipt",
    "memory.create",
    "memory.retrieve",
    "privacy.get_policy",
    "artifacts.create",
    "artifacts.add_version",
    "sources.create",
    "passages.create",
    "citations.create",
    "notebooks.create",
];
const FOR_HUMANS: &[&str] = &[
    "policies.put",
    "approvals.decide",
    "memory.approve",
    "memory.reject",
    "memory.forget",
    "memory.patch",
    "privacy.put_policy",
    "privacy.export",
    "privacy.erase",
    "conversations.forget",
    "artifacts.promote",
    "artifacts.patch",
    "artifacts.forget",
];

const KEPT: &[&str] = &["memory", "projects", "artifacts", "sources", "passages", "citations", "notebooks"];

/// A good request for an operation.
struct Sample {
    descriptor: Descriptor,
    media: Media,
    path: String,
    body: Value,
    /// Someone who may send it.
    caller: Caller,
}

impl Sample {
    fn send(&self, caller: &Caller) -> Reply {
        let caller = if self.needs_revision() { &caller.with("If-Match", 1) } else { caller };
        caller.send(self.descriptor.method.as_str(), &self.path, self.body.to_string())
    }

    fn needs_revision(&self) -> bool {
        self.descriptor.method == Method::Put || self.descriptor.needs_if_match
    }

    fn is_hux(&self) -> bool {
        self.descriptor.access.reach().is_some()
    }
}

/// Each is about the conversation `c1`, and has whatever it needs to itself.
fn samples(site: &Site, server: &Server) -> Vec<Sample> {
    server.operator().add_repo("shop", &Checkout::shop(site));
    let first = |list: &str, pointer: &str| {
        server
            .operator()
            .get(&format!("/repo/v0/{list}"))
            .json
            .pointer(pointer)
            .unwrap()
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (alice, policy, in_c1) = (server.alice(), json!({"level": "safe"}), json!({"conversation_id": "c1"}));
    // None of this is checked, since it is refused while the cards are off.
    alice.put("/hux/v1/policies/conversation:c1", &policy);
    server.operator().put("/admin/v1/tenants/slot-1/policy", &policy);
    alice.post("/hux/v1/runs/stopped/stop", &in_c1);
    let call = Call::external("run", "x");
    let approval = || {
        alice.post("/hux/v1/approvals", &call.approval_body()).json["id"]
            .as_str()
            .unwrap_or("none")
            .to_owned()
    };

    alice.put("/hux/v1/privacy/policy", &json!({}));
    alice.post("/hux/v1/conversations", &json!({"id": "c1", "title": "t"}));
    let make = |list: &str, body: &Value| {
        alice.post(&format!("/hux/v1/{list}"), body).json["id"].as_str().unwrap_or("none").to_owned()
    };
    let (project, source) =
        (make("projects", &json!({"name": "n"})), make("sources", &json!({"title": "t"})));
    // It does for any kept record, since each ignores the fields of the others.
    let anything = || {
        json!({
            "conversation_id": "c1", "project_id": project, "source_id": source, "message_id": "m", "passage_ids": [],
            "name": "n", "title": "t", "content": "c", "claim": "c", "question": "q", "text": new_correlation_id(),
            "approval_mode": "ask", "support": "unverified", "retrievable": false, "version": 1, "at_seq": 0,
        })
    };

    let sample = |descriptor: Descriptor, media| {
        let (family, _) = descriptor.action.split_once('.').unwrap_or_default();
        let if_taken = |body| if descriptor.body_limit.is_some() { body } else { Value::Null };
        let (id, body) = match descriptor.action {
            "privacy.put_policy" => (String::new(), json!({"topics": {"health": "no_store"}})),
            "subjects.export" | "subjects.erase" => ("slot-1".into(), Value::Null),
            "conversations.patch" => ("c1".into(), json!({"title": "u"})),
            _ if family == "conversations" => ("c1".into(), if_taken(anything())),
            _ if KEPT.contains(&family) => (make(family, &anything()), if_taken(anything())),
            "events.append" => ("c1".into(), message("s")),
            "events.append_batch" => ("c1".into(), json!({"items": [message("s")]})),
            "sessions.open" => (String::new(), json!({})),
            "keys.add" => (String::new(), json!({"name": "k"})),
            "keys.revoke" | "keys.rotate" => (server.add_key(json!({"name": "doomed"})).0, Value::Null),
            "policies.put" => ("conversation:c1".into(), policy.clone()),
            "policies.get" => ("conversation:c1".into(), Value::Null),
            "ceilings.put" => ("slot-1".into(), policy.clone()),
            "ceilings.get" => ("slot-1".into(), Value::Null),
            "approvals.request" => (String::new(), call.approval_body()),
            "approvals.get" => (approval(), Value::Null),
            "approvals.decide" => (approval(), json!({"choice": "once"})),
            "runs.gate" => ("run".into(), Call::local("run", "read_files").body),
            "runs.usage" | "runs.stop" => (descriptor.action.into(), in_c1.clone()),
            "runs.get" | "runs.budget" | "runs.receipt" => ("stopped".into(), Value::Null),
            "SubmitCommand" => (
                String::new(),
                json!({"command": {"type": "repo.reconcile", "repo": {"slug": "shop"}, "idempotency_key": "k"}}),
            ),
            "GetCommand" => (first("commands", "/items/0/command/id"), Value::Null),
            "GetWorkRecordByUuid" => (first("work", "/items/0/uuid"), Value::Null),
            _ if descriptor.is_repo() => ("shop".into(), Value::Null),
            action if descriptor.body_limit.is_some() => panic!("{action} needs a sample"),
            _ => ("c1".into(), Value::Null),
        };
        let caller = if descriptor.access.reach().is_some() { server.alice() } else { server.operator() };
        let second = match family {
            "artifacts" => "1",
            "subjects" => ALICE,
            _ => "TASK-1",
        };
        let query = match descriptor.action {
            "log.prove_inclusion" => "?position=1&size=3",
            "log.volume" => "?steps=2&step_seconds=60",
            "log.prove_consistency" => "?from=1&to=3",
            _ => "",
        };
        Sample { descriptor, media, path: descriptor.fill([&*id, second]) + query, body, caller }
    };
    Catalog::standard().0.iter().map(|entry| sample(entry.descriptor, entry.media)).collect()
}

/// Sends a sample, and gives the reply with the outcome of the one audit record that it left.
#[track_caller]
fn audited(server: &Server, sample: &Sample, caller: &Caller) -> (Reply, Value) {
    let chain = new_correlation_id();
    let reply = sample.send(&caller.with("X-Correlation-Id", &chain));
    let records = server.records(&format!("family=audit&correlation_id={chain}"));
    let [record] = &records[..] else { panic!("{} left {records:?}", sample.descriptor.action) };
    assert_eq!(
        (&record["data"]["action"], &record["data"]["resource"]),
        (&json!(sample.descriptor.action), &json!(sample.path.split('?').next()))
    );
    (reply, record["data"]["outcome"].clone())
}

#[test]
fn each_answers_as_openapi_says_and_is_audited_once() {
    let site = Site::new();
    let server = site.serve();
    let openapi = server.stranger().get("/openapi.json").expect(200);
    assert_eq!(openapi["openapi"], "3.1.0");
    let filters = |list: &str| {
        let parameters = openapi["paths"][list]["get"]["parameters"].as_array().unwrap();
        parameters.iter().filter_map(|it| it["name"].as_str()?.strip_suffix("_id")).collect::<Vec<_>>()
    };
    assert_eq!(["/hux/v1/projects", "/hux/v1/passages"].map(filters), [vec![], vec!["source"]]);
    let assert_fits = |schema: &Value, value: &Value| {
        let schema = json!({"allOf": [schema], "components": openapi["components"]});
        jsonschema::validate(&schema, value).unwrap_or_else(|error| panic!("{error}: {value}"));
    };
    for sample in samples(&site, &server) {
        let Descriptor { action, path, method, creates, help, card, .. } = sample.descriptor;
        assert!(!help.is_empty() && card.is_some() == path.starts_with("/hux/"), "{action}");
        let (reply, outcome) = audited(&server, &sample, &sample.caller);
        assert_eq!(
            (reply.status, outcome),
            (if creates && method != Method::Put { 201 } else { 200 }, json!("allow")),
            "{action}"
        );

        let operation = &openapi["paths"][path][method.as_str().to_lowercase()];
        let if_match = operation["parameters"].as_array().unwrap().iter().find(|it| it["name"] == "If-Match");
        assert_eq!(
            if_match.is_some_and(|it| it["required"] == true),
            sample.descriptor.needs_if_match,
            "{action}"
        );
        let schema = &operation["responses"][reply.status.to_string()]["content"]
            [reply.header("content-type")]["schema"];
        match sample.media {
            Media::Json => assert_fits(schema, &reply.json),
            Media::Events => assert_fits(schema, &sample.caller.stream(&sample.path).next().unwrap().1),
            _ => assert_fits(schema, &json!(reply.text)),
        }
        if !sample.body.is_null() {
            assert_fits(&operation["requestBody"]["content"]["application/json"]["schema"], &sample.body);
        }
    }
}

#[test]
fn each_needs_a_key_and_the_right_trust_or_scope() {
    let site = Site::new();
    let server = site.serve();
    for sample in samples(&site, &server) {
        let action = sample.descriptor.action;
        sample.send(&sample.caller.without("Authorization")).expect(401);
        let (reply, outcome) = audited(&server, &sample, &server.worker());
        if FOR_WORKERS.contains(&action) {
            assert_eq!(outcome, "allow", "{action}");
        } else {
            assert_eq!((reply.status, outcome), (403, json!("deny")), "{action}");
        }
        let (outsider, status) = match sample.descriptor.access {
            Access::Scope(needed) => {
                let others: Vec<_> = Scope::ALL.iter().filter(|scope| !scope.includes(needed)).collect();
                (server.add_key(json!({"name": "other", "trust": "router", "scopes": others})).1, 403)
            }
            Access::ScopeOfCommand => {
                (server.add_key(json!({"name": "other", "scopes": ["repo:read", "log:admin"]})).1, 403)
            }
            Access::AnyKey => continue,
            _ => (server.operator(), 401),
        };
        let (reply, outcome) = audited(&server, &sample, &outsider.speaking_for(ALICE, "chat"));
        assert_eq!((reply.status, outcome), (status, json!("deny")), "{action}");
    }
}

#[test]
fn what_is_for_humans_takes_both_their_trust_and_their_surface() {
    let site = Site::new();
    let server = site.serve();
    let not_quite =
        [server.alice().with("X-Hux-Surface", "worker"), server.worker().with("X-Hux-Surface", "chat")];
    for sample in samples(&site, &server).iter().filter(|sample| sample.is_hux()) {
        let action = sample.descriptor.action;
        let refused = not_quite.each_ref().map(|caller| sample.send(caller).status == 403);
        assert_eq!(refused, [FOR_HUMANS.contains(&action), !FOR_WORKERS.contains(&action)], "{action}");
    }
}

#[test]
fn another_owner_or_tenant_finds_nothing_of_ours() {
    let site = Site::new();
    let server = site.serve();
    let samples = samples(&site, &server);
    for other in
        [server.alice().with("X-Hux-Subject", BOB), server.alice().with("X-Hermes-Tenant-Identity", "slot-2")]
    {
        // These name the other's own conversation or run, which needs no creating.
        let is_theirs = |action: &str| {
            ["events.append", "runs.gate", "runs.usage", "runs.stop"].iter().any(|it| action.starts_with(it))
        };
        let is_about_ours = |Descriptor { action, method, path, access, .. }: Descriptor| {
            access.reach().is_some_and(|it| it != Reach::Nothing)
                && (method == Method::Get || path.contains("{id}") && !is_theirs(action))
        };
        for sample in samples.iter().filter(|it| it.media != Media::Events && is_about_ours(it.descriptor)) {
            let reply = sample.send(&other);
            let is_empty = match sample.descriptor.action {
                "audit.list" => true,
                "policies.rules" => reply.json["rules"] == json!([]),
                "privacy.export" => {
                    reply.json["records"].as_array().unwrap().iter().all(|it| it["type"] == "audit.outcome")
                }
                _ => reply.json["items"] == json!([]),
            };
            assert!(reply.status == 404 || is_empty, "{}: {}", sample.descriptor.action, reply.text);
        }
    }
}

#[test]
fn a_change_is_refused_with_a_stale_revision_and_where_it_needs_one_with_none() {
    let site = Site::new();
    let server = site.serve();
    // A memory's is compared only if it is an edit.
    for sample in samples(&site, &server)
        .iter()
        .filter(|it| it.descriptor.if_match.is_some() && it.descriptor.action != "memory.create")
    {
        let send = |caller: &Caller| {
            caller.send(sample.descriptor.method.as_str(), &sample.path, sample.body.to_string())
        };
        assert!(
            send(&sample.caller.with("If-Match", 99)).refused(409, "conflict", "If-Match")["revision"]
                .is_u64()
        );
        if sample.needs_revision() {
            send(&sample.caller).refused(428, "precondition_required", "If-Match");
        }
    }
}

#[test]
fn a_confined_key_reaches_its_own_conversation_and_nothing_more() {
    let site = Site::new();
    let server = site.serve();
    let confined_to = |id| {
        server
            .add_key(json!({"name": "k", "trust": "router", "conversation_id": id}))
            .1
            .speaking_for(ALICE, "chat")
    };
    let (inside, outside) = (confined_to("c1"), confined_to("c2"));
    for sample in samples(&site, &server).iter().filter(|sample| sample.is_hux()) {
        let expected = match sample.descriptor.access.reach() {
            Some(Reach::Nothing) => [false, false],
            Some(Reach::Conversation) => [false, true],
            _ => [true, true],
        };
        assert_eq!(
            [&inside, &outside].map(|caller| sample.send(caller).status == 403),
            expected,
            "{}",
            sample.descriptor.action
        );
    }
}

#[test]
fn cards_are_off_by_default_and_gate_only_their_own_routes() {
    let site = Site::new();
    let server = site.serve_with("--listen 127.0.0.1:0");
    let cards = server.alice().get("/hux/v1/capabilities").expect(200)["cards"].clone();
    assert_eq!(column(cards.as_array().unwrap(), "/enabled"), json!([false; 12].to_vec()));
    for sample in samples(&site, &server) {
        let (reply, outcome) = audited(&server, &sample, &sample.caller);
        let Descriptor { action, method, path, card, .. } = sample.descriptor;
        if sample.is_hux() && action != "capabilities.get" {
            assert_eq!(
                (reply.refused(404, "flag_off", "--cards")["card"].clone(), outcome),
                (json!(card), json!("flag_off"))
            );
            let listed = cards.as_array().unwrap().iter().find(|it| it["card"] == json!(card)).unwrap();
            assert!(
                listed["routes"].as_array().unwrap().contains(&json!(format!("{} {path}", method.as_str())))
            );
        } else {
            assert_eq!(outcome, "allow", "{action}");
        }
    }
}

#[test]
fn each_command_repeats_under_its_key_without_effect() {
    let site = Site::new();
    let server = site.serve();
    let mut seen = 0;
    for sample in samples(&site, &server).iter().filter(|sample| sample.descriptor.method != Method::Get) {
        let (mut first, repeat) = (
            sample.send(&sample.caller.keyed("k")).json,
            sample.send(&sample.caller.keyed("k").with("X-Correlation-Id", "repeat")),
        );
        let records = server.records("correlation_id=repeat");
        let records = &records[std::mem::replace(&mut seen, records.len())..];
        assert_eq!((repeat.status, column(records, "/family")), (200, json!(["audit"])));
        // A secret is shown once, a verdict says that it is a repeat, and a replay reports on the log as it is now.
        first.as_object_mut().unwrap().retain(|field, _| field != "key" && field != "link");
        first.get_mut("replayed").into_iter().for_each(|replayed| *replayed = json!(true));
        for per_call in ["request_id", "correlation_id"].into_iter().filter(|_| sample.descriptor.is_repo()) {
            first[per_call] = repeat.json[per_call].clone();
        }
        assert!(
            repeat.json == first || sample.descriptor.action == "log.replay",
            "{}",
            sample.descriptor.action
        );
    }
}

#[test]
fn the_open_routes_need_no_key_leave_no_record_and_name_no_tenant() {
    let site = Site::new();
    let server = site.serve();
    server.alice().say("secret-conversation", "s");
    for path in ["/healthz", "/readyz", "/metrics", "/openapi.json"] {
        for caller in [server.stranger(), server.alice()] {
            let reply = caller.get(path);
            assert!(
                reply.status == 200
                    && !["secret-conversation", ALICE, "slot-1"].iter().any(|it| reply.text.contains(it))
            );
        }
    }
    let metrics = server.stranger().get("/metrics").text;
    assert!(
        metrics.contains("docket_log_position 5\n")
            && metrics.contains(r#"docket_requests_total{action="events.append",status="201"} 1"#)
    );
    assert_eq!(server.records("").len(), 5);
}
