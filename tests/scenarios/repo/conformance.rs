//! C1 to C8 of the contract, and the rest of its commands and reads.

use super::*;

#[test]
fn c1_get_repository_returns_the_dto_and_no_storage_fields() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    let repo = operator.data("repos/SHOP");
    assert_fits("repo.repository.v0", &repo);
    let expected = json!({
        "uuid": repo["uuid"], "slug": "shop", "remote_url": null, "description": null, "classification": null, "lifecycle": "active",
        "host_paths": {"local": shop.0.canonicalize().unwrap()}, "agents": {"coach": null, "lead": null, "director": null},
        "head_sha": shop.head(), "observed_at": repo["observed_at"], "stale": false, "checkout_error": null, "backlog_statuses": ["To Do", "In Progress", "Done"],
        "work_counts": {"workplan": {"active": 1}, "task": {"To Do": 1, "todo": 1, "wait": 1}},
    });
    assert_eq!(repo, expected);
    assert_eq!(operator.data(&format!("repos/{}", repo["uuid"].as_str().unwrap())), expected);
}

#[test]
fn c2_reconcile_is_idempotent_on_a_clean_tree() {
    let site = Site::new();
    let (_server, operator, _shop) = serving_shop(&site);
    let (work, seen) = (operator.listed("work"), operator.listed("events").len());
    for (full, parsed) in [(false, 0), (true, 2)] {
        let result = operator.apply(&command("reconcile", json!({"full": full})))["result"].clone();
        assert_eq!(
            [&result["parsed"], &result["indexed"], &result["removed"], &result["findings_opened"]],
            [parsed, 0, 0, 0]
        );
    }
    let once = ["repo.command.accepted", "repo.command.running", "repo.reconciled", "repo.command.applied"];
    assert_eq!(column(&operator.listed("events")[seen..], "/type"), json!([once, once].concat()));
    assert_eq!(operator.listed("work"), work);
}

#[test]
fn c3_update_task_status_replays_under_the_same_key_with_one_commit() {
    let site = Site::new();
    let (server, operator, shop) = serving_shop(&site);
    let body = set_status("shop-wp-7-t01", "In-Progress");
    let replies = in_parallel(10, |_| {
        server.operator().apply(&with(body.clone(), json!({"reason": "not part of the payload"})))
    });
    let again = operator.apply(&body);
    assert!(replies.iter().all(|it| {
        ["command", "result", "evidence", "correlation_id"].iter().all(|part| it[part] == again[part])
    }));
    assert_eq!(
        (shop.commits(), shop.diff("HEAD")),
        (
            2,
            ["-status: todo   # after the freeze", "+status: progress   # after the freeze"]
                .map(String::from)
                .into()
        )
    );
    assert_eq!(operator.data("repos/shop/work/SHOP-WP-7-T01")["status"], "progress");
    operator.submit(&with(body, json!({"params": {"task_id": "shop-wp-7-t01", "status": "done"}}))).fails(
        409,
        "conflict",
        "another payload",
    );
}

#[test]
fn c4_a_stale_expected_head_sha_is_precondition_failed() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    let (old, new) = (shop.head(), shop.write("notes.txt", "two\n").commit());
    let stale = with(set_status("TASK-1", "Done"), json!({"expected_head_sha": old}));
    for _ in 0..2 {
        let reply = operator.submit(&stale).fails(412, "precondition_failed", "HEAD is");
        assert_eq!(
            [
                &reply["error"]["details"]["head_sha"],
                &reply["command"]["state"],
                &reply["evidence"]["status"]
            ],
            [&*new, "rejected", "rejected"]
        );
    }
    assert_eq!((shop.head(), operator.listed("commands?state=rejected").len()), (new.clone(), 1));
    operator.apply(&with(set_status("TASK-1", "Done"), json!({"expected_head_sha": new})));
}

#[test]
fn c5_no_scope_is_unauthorized_and_a_policys_no_is_policy_denied() {
    let site = Site::new();
    let (server, _, shop) = serving_shop(&site);
    let (body, agent) = (set_status("TASK-1", "Done"), json!({"type": "agent", "id": "agt-a"}));
    let nobody = server.stranger().submit(&body).fails(401, "unauthorized", "Authorization");
    assert_eq!((&nobody["actor"], &nobody["authz"]["decision"]), (&Value::Null, &json!("deny")));
    let (_, reader) = server.add_key(json!({"name": "reader", "scopes": ["repo:read"]}));
    let refused = reader.submit(&body).fails(403, "unauthorized", "repo:command:work_status");
    assert_eq!(
        refused["authz"],
        json!({"subject": "svc-reader", "scopes": ["repo:read"], "decision": "deny"})
    );

    let (_, amber) = server.add_key(
        json!({"name": "a", "actor": agent, "lane": "amber", "scopes": ["repo:command:work_status"]}),
    );
    amber.submit(&body).fails(403, "policy_denied", "outside the green lane");
    assert_eq!(shop.commits(), 1);
    let (_, green) = server.add_key(
        json!({"name": "a", "actor": agent, "lane": "green", "scopes": ["repo:command:work_status"]}),
    );
    green.submit(&forced(body.clone())).fails(403, "unauthorized", "repo:admin");
    green.submit(&with(body.clone(), json!({"actor": {"type": "human", "id": "user-a"}}))).fails(
        403,
        "unauthorized",
        "held by agt-a",
    );
    assert_eq!(green.apply(&body)["actor"], agent, "the refusals left the key free");
}

#[test]
fn c6_an_applied_file_command_always_has_a_git_sha() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    for (kind, params) in [
        ("work.update_task_status", json!({"task_id": "TASK-1", "status": "in progress"})),
        ("work.update_workplan_status", json!({"workplan_id": "SHOP-WP-7", "status": "completed"})),
        ("work.writeback_ids", json!({})),
        ("agents.assign", json!({"lead": "agt-lead"})),
    ] {
        let (before, applied) = (shop.commits(), operator.apply(&command(kind, params.clone())));
        assert_fits("repo.command.v0", &applied);
        assert_eq!(
            (sha(&applied), shop.commits(), &applied["evidence"]["git_refs"]),
            (&*shop.head(), before + 1, &json!(["refs/heads/main"]))
        );
        assert_eq!(
            applied["evidence"]["files_touched"],
            json!(shop.git("show --format= --name-only").lines().collect::<Vec<_>>())
        );
        for (path, hash) in applied["evidence"]["content_hashes"].as_object().unwrap() {
            assert_eq!(*hash, docket::operation::canonical::content_hash(shop.at("HEAD", path).as_bytes()));
        }
        let needless = operator.apply(&command(kind, params));
        assert_eq!(
            (sha(&needless), &needless["evidence"]["files_touched"], shop.commits()),
            (sha(&applied), &json!([]), before + 1)
        );
        shop.assert_clean();
    }
    assert_eq!(operator.data("repos/shop/work/SHOP-WP-7")["status"], "finished");
    operator.apply(&command("agents.assign", json!({"lead": null, "coach": "agt-coach"})));
    assert_eq!(shop.read(".repo-agents.yaml"), "lead: null\ncoach: agt-coach\n");
    assert_eq!(
        operator.data("repos/shop")["agents"],
        json!({"coach": "agt-coach", "lead": null, "director": null})
    );
}

#[test]
fn c7_a_rebuilt_index_matches_the_earlier_entries() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    let uuids = column(&operator.listed("work"), "/uuid");
    assert_eq!(
        operator.apply(&command("work.writeback_ids", json!({})))["result"]["written"]
            .as_object()
            .unwrap()
            .len(),
        2
    );
    let earlier = operator.listed("work");
    assert_eq!(column(&earlier, "/uuid"), uuids, "the UUIDs that are written are those that were shown");
    assert_eq!(operator.apply(&command("rebuild_index", json!({"kinds": ["task"]})))["result"]["indexed"], 3);
    assert_eq!(operator.listed("work"), earlier);

    let elsewhere = Site::new();
    let other = elsewhere.serve();
    other.operator().add_repo("shop", &shop);
    assert_eq!(column(&other.operator().listed("work"), "/uuid"), uuids);

    let rename = |uuid: &Value| command("work.writeback_ids", json!({"record_ref": "TASK-1", "uuid": uuid}));
    let fresh = json!(docket::operation::new_uuid());
    operator.submit(&rename(&fresh)).fails(409, "conflict", "only `force`");
    operator.submit(&forced(rename(&uuids[0]))).fails(409, "conflict", "has that UUID");
    operator.apply(&forced(rename(&fresh)));
    assert_eq!(operator.data(&format!("work/{}", fresh.as_str().unwrap()))["canonical_id"], "TASK-1");
}

#[test]
fn c8_every_event_has_a_correlation_id_and_no_secret() {
    let site = Site::new();
    let (server, operator, shop) = serving_shop(&site);
    let secret = format!("ghp_{}", "x7Kq".repeat(9));
    let other = json!({"slug": "other", "remote_url": format!("https://me:{secret}@example.com/o.git"), "description": format!("uses {secret}")});
    operator.apply(&command("register", other));
    shop.write(
        "backlog/tasks/2.md",
        format!("---\nid: TASK-2\ntitle: Rotate {secret}\nstatus: To Do\n---\nprivate body"),
    )
    .commit();
    let blocked = command(
        "work.update_task_status",
        json!({"task_id": "TASK-2", "status": "Done", "blocking_reason": secret}),
    );
    operator.apply(&with(blocked, json!({"reason": secret, "correlation_id": "chain"})));

    let events = operator.listed("events");
    events.iter().for_each(|event| assert_fits("repo.event.v0", event));
    assert_eq!(column(&events, "/seq"), json!((1..=events.len()).collect::<Vec<_>>()));
    assert_eq!(events.last().unwrap()["correlation_id"], "chain");
    assert_eq!(operator.data("repos/other")["remote_url"], "https://example.com/o.git");
    server.stop();
    assert!(!site.holds(&secret) && !site.holds("private body") && !shop.git("log -1").contains(&secret));
}

#[test]
fn events_resume_by_seq_for_one_repository_or_all() {
    let site = Site::new();
    let (_server, operator, _shop) = serving_shop(&site);
    operator.apply(&command("register", json!({"slug": "other"})));
    let past = operator.listed("events?repo=shop");
    let mut own =
        operator.with("Last-Event-ID", past.len() - 1).stream("/repo/v0/events/stream?repo=shop&after_seq=0");
    let mut all = operator.stream(&format!("/repo/v0/events/stream?after_seq={}", past.len()));
    operator.apply(&set_status("TASK-1", "Done"));

    let (last, live) = (past.len() as u64, past.len() as u64 + 4);
    assert_eq!(own.next(), Some((last, past.last().unwrap().clone())));
    assert_eq!((own.ids(2), all.ids(4)), (vec![live, live + 1], (last + 1..=live).collect()));
    let paged = operator.all("/repo/v0/events?repo=shop&limit=3", "after_seq");
    assert_eq!(
        paged,
        operator
            .listed("events")
            .into_iter()
            .filter(|it| it["repo_uuid"] == past[0]["repo_uuid"])
            .collect::<Vec<_>>()
    );
    operator.get("/repo/v0/events/stream?repo=shop&after_seq=999").fails(409, "conflict", "beyond the head");
    operator.get("/repo/v0/events/stream?after_seq=x").fails(400, "validation_error", "after_seq");
}

#[test]
fn an_async_command_answers_202_and_is_read_back() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    let mut body = set_status("TASK-1", "Done");
    body["command"].as_object_mut().unwrap().remove("idempotency_key");
    let accepted = operator.keyed("k").with("Prefer", "wait=1, respond-async").submit(&body).expect(202);
    assert_eq!([&accepted["command"]["state"], &accepted["evidence"]["status"]], ["accepted"; 2]);
    let path = format!("commands/{}", accepted["command"]["id"].as_str().unwrap());
    let ended = eventually("it was applied", || {
        Some(operator.data(&path)).filter(|it| it["command"]["state"] == "applied")
    });
    assert_eq!(
        (sha(&ended), operator.listed("commands?repo=shop&state=applied").last()),
        (&*shop.head(), Some(&ended))
    );
}

#[test]
fn repositories_are_listed_by_their_classification_and_an_archived_one_takes_no_writes() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    operator.apply(&command(
        "register",
        json!({"slug": "Billing", "classification": {"domain": "money", "category": "service"}}),
    ));
    operator.submit(&command("register", json!({"slug": "billing"}))).fails(
        409,
        "conflict",
        "registered already",
    );
    shop.write(
        ".repo-classification.yaml",
        "repo_classification:\n  domain: retail\n  category: service\n  capability_tags: [cart, pay]\n",
    )
    .commit();
    operator.apply(&command("reconcile", json!({})));
    operator.submit(&command("set_lifecycle", json!({"lifecycle": "archived"}))).fails(
        422,
        "validation_error",
        "command.reason",
    );
    operator.apply(&command("set_lifecycle", json!({"lifecycle": "archived", "reason": "sold"})));

    let slugs =
        |query: &str| column(&operator.all(&format!("/repo/v0/repos?limit=1&{query}"), "cursor"), "/slug");
    assert_eq!(
        [slugs("category=service"), slugs("tag=pay&domain=retail"), slugs("lifecycle=active")],
        [json!(["Billing", "shop"]), json!(["shop"]), json!(["Billing"])]
    );
    operator.submit(&set_status("TASK-1", "Done")).fails(409, "conflict", "archived");
}

#[test]
fn bad_commands_and_reads_are_named() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    let good = || set_status("TASK-1", "Done");
    for (body, saying) in [
        (with(good(), json!({"type": "repo.push"})), "command.type: unknown variant"),
        (with(good(), json!({"forse": true})), "unknown field `forse`"),
        (with(good(), json!({"idempotency_key": null})), "command.idempotency_key: it is required"),
        (with(good(), json!({"repo": null})), "command.repo"),
        (with(good(), json!({"api_version": "0.2"})), "command.api_version"),
        (with(good(), json!({"force": true})), "command.reason"),
        (with(good(), json!({"expected_head_sha": "main"})), "command.expected_head_sha"),
        (with(good(), json!({"params": {"task_id": "TASK-1"}})), "command.params.status: it is required"),
        (
            with(good(), json!({"params": {"task_id": "TASK-1", "status": "Done", "title": "x"}})),
            "unknown field `title`",
        ),
        (set_status("TASK-1", "finished"), "must be one of To Do, In Progress, Done"),
        (command("reconcile", json!({"paths": ["../x"]})), "command.params.paths"),
        (command("set_host_path", json!({"path": "shop"})), "must be an absolute path"),
    ] {
        operator.submit(&body).fails(422, "validation_error", saying);
    }
    operator.submit(&with(good(), json!({"repo": {"slug": "none"}}))).fails(
        404,
        "not_found",
        "no repository",
    );
    operator.submit(&set_status("SHOP-WP-7", "done")).fails(404, "not_found", "no task at HEAD");
    operator.send("POST", "/repo/v0/commands", "{").fails(400, "validation_error", "not JSON");
    operator.get("/repo/v0/work?state=done").fails(422, "validation_error", "unknown field `state`");
    operator.get("/repo/v0/repos/shop/revision?host_id=other").fails(422, "validation_error", "host_id");
    for path in ["repos/none", "repos/shop/work/TASK-01", "commands/cmd_none", "nowhere"] {
        operator.get(&format!("/repo/v0/{path}")).fails(404, "not_found", "no ");
    }
    assert_eq!(shop.commits(), 1);
}

#[test]
fn with_the_checkout_moved_away_replay_rebuilds_the_same_index_from_the_log() {
    let site = Site::new();
    let (server, operator, shop) = serving_shop(&site);
    operator.apply(&set_status("SHOP-WP-7-T01", "done"));
    let reads = |caller: Caller| {
        (caller.listed("work"), caller.listed("repos/shop/findings"), caller.data("repos/shop/signals"))
    };
    let (before, live) = (reads(operator), site.docket("replay --check --json").json());
    server.stop();

    fs::rename(&shop.0, site.path("away")).unwrap();
    fs::remove_dir_all(site.data("views")).unwrap();
    assert_eq!(
        (&site.docket("replay --json").json()["digest"], &live["matches"]),
        (&live["digest"], &json!(true))
    );
    assert_eq!(reads(site.serve().operator()), before);
}

/// With `UPDATE_CONTRACTS=1` it writes the file.
#[test]
fn the_published_catalog_is_current() {
    use docket_contracts::repo::*;
    let params = |kind: CommandType| kind.params_schema(&mut Default::default());
    let descriptors: Vec<_> =
        docket::pipeline::Catalog::standard().0.iter().map(|entry| entry.descriptor).collect();
    let reads = descriptors.iter().filter(|it| it.is_repo() && it.wrapper.is_none()).map(|it| {
        let port = if it.action.contains("WorkRecord") { "port.work" } else { "port.repo" };
        json!({"operation": it.action, "route": format!("GET {}", it.path), "scope": "repo:read", "port": port})
    });
    let commands = CommandType::ALL
        .iter()
        .map(|it| json!({"type": it, "scope": it.scope(), "commits": it.commits(), "params": params(*it)}));
    let scopes =
        docket_contracts::access::Scope::ALL.iter().filter(|scope| scope.as_str().starts_with("repo:"));
    let catalog = json!({
        "contract": CONTRACT_ID, "version": CONTRACT_VERSION, "scopes": scopes.collect::<Vec<_>>(),
        "reads": reads.collect::<Vec<_>>(), "commands": commands.collect::<Vec<_>>(), "events": EventType::ALL,
    });
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/contracts/repo-catalog.json");
    if std::env::var_os("UPDATE_CONTRACTS").is_some() {
        fs::write(path, format!("{catalog:#}\n")).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == format!("{catalog:#}\n"),
        "run this test with UPDATE_CONTRACTS=1"
    );
}
