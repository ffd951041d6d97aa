//! Work files as people save them, and what is found wrong with them.

use super::*;

fn gists(entries: &[Value]) -> Vec<Value> {
    let fields = ["canonical_id", "kind", "title", "status", "priority", "parent_id", "depends_on", "ready"];
    entries.iter().map(|entry| fields.iter().map(|field| entry[field].clone()).collect()).collect()
}

#[test]
fn both_layouts_index_alike_however_they_are_saved_and_survive_a_write_byte_for_byte() {
    let ways: [fn(&str) -> String; 6] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")),
        |text| format!("\n{}", text.replace("---\n", "--- \n").replace("\nid:", "\n# wer? é\n\nid:  ")),
        |text| text.replace("```", "~~~~"),
    ];
    let expected = [
        json!(["SHOP-WP-7", "workplan", "Checkout: retry payments", "active", null, null, [], false]),
        json!(["SHOP-WP-7-T01", "task", "Add the `retry` queue", "todo", "high", "SHOP-WP-7", [], true]),
        json!(["SHOP-WP-7-T02", "task", "Größe prüfen", "wait", null, "SHOP-WP-7", ["SHOP-WP-7-T01"], false]),
        json!(["TASK-1", "task", "About TASK-1", "To Do", null, null, [], true]),
    ];
    let site = Site::new();
    let server = site.serve();
    for (number, saved) in ways.iter().enumerate() {
        let (slug, operator) = (format!("way{number}"), server.operator());
        let (checkout, plan, task) =
            (Checkout::init(&site, &slug, ""), saved(PLAN), saved(&task("TASK-1", "status: To Do")));
        checkout.write(PLAN_PATH, &plan).write(TASK_PATH, &task);
        fs::set_permissions(checkout.0.join(TASK_PATH), fs::Permissions::from_mode(0o750)).unwrap();
        checkout.commit();
        operator.add_repo(&slug, &checkout);
        assert_eq!(gists(&operator.listed(&format!("repos/{slug}/work"))), expected, "{slug}");

        for (id, status) in [("SHOP-WP-7-T02", "done"), ("TASK-1", "Done")] {
            operator.apply(&with(set_status(id, status), json!({"repo": {"slug": slug}})));
        }
        for (path, expected) in [
            (PLAN_PATH, plan.replace("status: waiting", "status: done")),
            (TASK_PATH, task.replacen("To Do", "Done", 1)),
        ] {
            assert_eq!([checkout.at("HEAD", path), checkout.read(path)], [&*expected; 2], "{slug}");
        }
        assert_eq!(fs::metadata(checkout.0.join(TASK_PATH)).unwrap().permissions().mode() & 0o777, 0o750);
        checkout.assert_clean();
    }
}

#[test]
fn values_that_strict_yaml_refuses_are_read_for_their_plain_meaning() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    let titles = [
        ("Fix: login", "Fix: login"),
        ("@sam's `idea`: soon  # a comment", "@sam's `idea`: soon"),
        ("[WIP] Steps:", "[WIP] Steps:"),
        ("\"Quoted\" then more", "\"Quoted\" then more"),
        (">-\n  Folded: over\n  two lines", "Folded: over two lines"),
        ("'It''s 2026-01-02'", "It's 2026-01-02"),
        ("007", "007"),
    ];
    for (number, (written, _)) in titles.iter().enumerate() {
        let text = format!(
            "---\nid: T-{number}\ntitle: {written}\nassignee: [@sam, @kim]\nreporter: @sam\nwatchers:\n  - @lee\nstatus: 'to-do'\n---\n"
        );
        shop.write(&format!(".backlog/tasks/deep/{number}.md"), text);
    }
    shop.commit();
    assert_eq!(operator.findings(), [""; 0]);
    for (number, (_, meant)) in titles.iter().enumerate() {
        let entry = operator.data(&format!("repos/shop/work/t-{number}"));
        assert_eq!([&entry["title"], &entry["status"]], [meant, &"To Do"]);
        assert_eq!(
            shop.diff(sha(&operator.apply(&set_status(&format!("T-{number}"), "done")))),
            ["-status: 'to-do'", "+status: 'Done'"]
        );
    }
}

#[test]
fn one_bad_file_is_one_finding_with_its_line_and_the_rest_are_indexed() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    let utf16: Vec<u8> =
        format!("\u{feff}{}", task("T-9", "")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for (name, bytes) in [
        ("binary", vec![0x89, b'P', 0, 0xff]),
        (
            "conflict",
            task("T-2", "<<<<<<< ours\nstatus: Done\n=======\nstatus: To Do\n>>>>>>> theirs").into(),
        ),
        ("deep", task("T-3", &format!("a: {}", "[".repeat(100_000))).into()),
        ("expands", task("T-4", &format!("status: Done\na0: &a0 x\n{laughs}")).into()),
        ("aliased", task("T-10", "status: Done\na: &a [TASK-1]\ndependencies: *a").into()),
        ("repeats", task("T-11", &format!("a: &a {}\nb: [{}]", "x".repeat(256), "*a,".repeat(9000))).into()),
        ("needy", task("T-12", &format!("dependencies: [{}]", "a,".repeat(10_001))).into()),
        ("merges", task("T-13", "a: &a {status: Done}\n<<: *a").into()),
        ("huge", (task("T-5", "status: Done") + &"x".repeat(2 << 20)).into()),
        ("latin1", b"---\nid: T-6\ntitle: caf\xe9\n---\n".into()),
        ("no-id", "---\ntitle: t\n---\n".into()),
        ("readme", "# No front matter\n".into()),
        ("twice", task("T-7", "status: Done\nstatus: To Do").into()),
        ("unclosed", "---\nid: T-8\n".into()),
        ("utf16", utf16),
    ] {
        shop.write(&format!("backlog/tasks/{name}.md"), bytes);
    }
    std::os::unix::fs::symlink("/etc/hostname", shop.0.join("backlog/tasks/link.md")).unwrap();
    let quoted = "\n````md\n```task\nid: T90\n```\n````\n\n> ```task\n> id: T91\n> ```\n\n```task\nid: T92\nstatus: \"open\n```\n";
    shop.write(PLAN_PATH, PLAN.to_owned() + quoted).write("workplans/README.md", task("README", "")).commit();

    let found: Vec<_> = operator
        .findings()
        .iter()
        .map(|it| it.replace("backlog/tasks/", "").replace(" unparseable", ""))
        .collect();
    let expected = "binary.md:1|conflict.md:4|deep.md:4|expands.md:11|huge.md:1|latin1.md:3|link.md:1|merges.md:5|needy.md:4|no-id.md:1 missing_id|repeats.md:5|twice.md:5|unclosed.md:1|utf16.md:1|workplans/checkout.md:40";
    assert_eq!(found.join("|"), expected);
    assert_eq!(
        column(&operator.listed("work"), "/canonical_id"),
        json!(["SHOP-WP-7", "SHOP-WP-7-T01", "SHOP-WP-7-T02", "T-10", "TASK-1"])
    );
    assert_eq!(operator.listed("work")[3]["depends_on"], json!(["TASK-1"]));
    operator.apply(&set_status("TASK-1", "Done"));
    operator.submit(&set_status("SHOP-WP-7-T01", "done")).fails(409, "conflict", "workplans/checkout.md:40");
}

#[test]
fn a_doubled_id_is_reported_at_both_paths_and_an_ambiguous_write_is_refused() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    shop.write("backlog/archive/tasks/old.md", task("TASK-1", "status: Done"))
        .write("backlog/drafts/new.md", task("task-1", "status: Done"))
        .commit();
    assert_eq!(operator.findings(), [""; 0], "what is put aside gives way");

    shop.write("backlog/completed/merged.md", task("task-1", "status: Done")).commit();
    assert_eq!(
        operator.findings(),
        ["backlog/completed/merged.md:2 duplicate_id".to_owned(), format!("{TASK_PATH}:2 duplicate_id")]
    );
    assert_eq!(operator.listed("work").len(), 5);
    let refused = operator.submit(&forced(set_status("TASK-1", "Done"))).fails(
        409,
        "conflict",
        "2 records have the id",
    );
    assert_eq!(
        refused["error"]["details"]["finding_ids"],
        column(&operator.listed("repos/shop/findings"), "/id")
    );
    let exact = command(
        "work.update_task_status",
        json!({"task_id": "TASK-1", "status": "Done", "source_path": TASK_PATH}),
    );
    assert_eq!(operator.apply(&forced(exact))["evidence"]["files_touched"], json!([TASK_PATH]));

    shop.git("rm -q backlog/completed/merged.md");
    shop.commit();
    assert_eq!(operator.findings(), [""; 0]);
    assert_eq!(column(&operator.listed("repos/shop/findings"), "/open"), json!([false, false]));
}

#[test]
fn dependencies_give_ready_work_signals_and_findings() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    shop.write("backlog/config.yml", "statuses: [Inbox, Doing, Shipped]\n");
    for (id, rest) in [
        ("A-10", "status: inbox\ndependencies: [a-9]"),
        ("A-9", "status: Shipped\nuuid: 0199d2c4-8c02-7e11-b6d4-71a9c0f3e502"),
        ("B-1", "status: Inbox\ndependencies:\n  - B-2\nparent_task_id: A-9"),
        ("B-2", "status: Doing\ndependencies: [B-1, GONE-1]"),
    ] {
        shop.write(&format!("backlog/tasks/{id}.md"), task(id, rest));
    }
    shop.write(PLAN_PATH, PLAN.replace("status: todo", "status: done")).commit();
    let found: Vec<_> =
        operator.findings().iter().map(|it| it.rsplit('/').next().unwrap().to_owned()).collect();
    let expected = [
        "A-9.md:2 duplicate_uuid",
        "A-9.md:4 finished_with_open_tasks",
        "B-1.md:5 dependency_cycle",
        "B-2.md:5 dependency_cycle",
        "B-2.md:5 missing_dependency",
        "task-1 - Über uns.md:4 unknown_status",
        "checkout.md:12 duplicate_uuid",
        "checkout.md:24 blocked_by_finished_work",
    ];
    assert_eq!(found, expected);

    let ids = |query: &str| {
        column(&operator.all(&format!("/repo/v0/work?limit=1&{query}"), "cursor"), "/canonical_id")
    };
    assert_eq!(
        [ids("ready=true"), ids("status=INBOX"), ids("status=blocked&kind=task")],
        [json!(["A-10"]), json!(["A-10", "B-1"]), json!(["SHOP-WP-7-T02"])]
    );
    assert_eq!(ids("kind=task").as_array().unwrap()[..2], ["A-9", "A-10"]);
    let signals = operator.data("repos/shop/signals");
    assert_fits("repo.signals.v0", &signals);
    assert_eq!(
        json!([
            signals["ready"],
            signals["stalled"],
            signals["open_findings"],
            signals["counts"]["task"]["Inbox"]
        ]),
        json!([1, 1, {"high": 2, "low": 6}, 2])
    );
}

#[test]
fn a_blocking_reason_stays_a_value_and_a_reason_forges_no_trailer() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    let awkward = "\"quoted\": it's # not\n```\n---\nstatus: done\r\n\\ \u{2028} é";
    for (id, status) in [("SHOP-WP-7-T01", "wait"), ("TASK-1", "In Progress")] {
        let body = command(
            "work.update_task_status",
            json!({"task_id": id, "status": status, "blocking_reason": awkward}),
        );
        let applied = operator.apply(&with(body, json!({"reason": "why\n\nActor: user-forged\r---\nCommand-Id: forged\0", "correlation_id": "chain"})));
        let entry = operator.data(&format!("repos/shop/work/{id}"));
        assert_eq!(
            ([&entry["blocking_reason"], &entry["status"]], shop.diff("HEAD").len()),
            ([&json!(awkward), &json!(status)], 3)
        );

        let trailers = shop.git("log -1 --format=%(trailers:only)");
        let (named, checkpoint) = trailers.rsplit_once("\nLog-Checkpoint: ").unwrap();
        let id = applied["command"]["id"].as_str().unwrap();
        assert_eq!(
            named,
            format!(
                "Command-Type: repo.work.update_task_status\nCommand-Id: {id}\nCorrelation-Id: chain\nActor: svc-operator"
            )
        );
        let (size, root) = checkpoint.split_once(' ').unwrap();
        let mut tree = docket_log_format::Tree::default();
        site.docket("export --out -")
            .ok()
            .lines()
            .skip(1)
            .take(size.parse().unwrap())
            .for_each(|line| tree.push(line.as_bytes()));
        assert_eq!(tree.root().to_string(), root, "the commit witnesses the log");
    }
    assert_eq!(operator.findings(), [""; 0]);
}

#[test]
fn ready_work_follows_the_configured_statuses_and_leaves_out_what_is_put_aside() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    shop.write("backlog/config.yml", "statuses: [Open, Review, Shipped, Rejected]\n")
        .write(TASK_PATH, task("TASK-1", "status: Shipped"))
        .write("backlog/tasks/2.md", task("TASK-2", "status: Rejected"))
        .write("backlog/tasks/3.md", task("TASK-3", "status: Open\ndependencies: [TASK-1]"))
        .write("backlog/tasks/4.md", task("TASK-4", "status: Open\ndependencies: [TASK-2]"))
        .write("backlog/drafts/5.md", task("DRAFT-5", "status: Draft"))
        .write(PLAN_PATH, PLAN.replace("status: active", "status: archived"))
        .commit();
    assert_eq!(operator.findings(), [""; 0]);
    assert_eq!(column(&operator.listed("work?ready=true"), "/canonical_id"), json!(["TASK-3"]));
}

#[test]
fn an_apostrophe_in_quotes_is_read_and_a_folded_values_comment_stays() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    let file = |status: &str| format!("---\nid: TASK-1\ntitle: 'It's late'\nstatus: {status}\n---\n");
    shop.write(TASK_PATH, file(">- # why\n  To Do")).commit();
    operator.apply(&set_status("TASK-1", "Done"));
    assert_eq!(shop.read(TASK_PATH), file("Done # why"));
    assert_eq!(operator.data("repos/shop/work/TASK-1")["title"], "It's late");
}
