//! Writes leave other people's work as it was, in every kind of repository.

use super::*;

fn set_done() -> Value {
    set_status("TASK-1", "Done")
}

#[test]
fn the_commit_holds_one_change_and_other_work_stays_staged_or_unstaged() {
    for options in ["", "--object-format=sha256", "--ref-format=reftable"] {
        let site = Site::new();
        let is_supported = Command::new("git")
            .args(["init", "-q"])
            .args(options.split_whitespace())
            .arg(site.path("probe"))
            .output()
            .unwrap()
            .status
            .success();
        if !is_supported {
            assert!(options.contains("reftable"), "only that is newer than the oldest Git supported");
            continue;
        }
        let (server, shop) = (site.serve(), Checkout::init(&site, "shop", options).filled());
        server.operator().add_repo("shop", &shop);
        shop.write("notes.txt", "staged\n").write("new.txt", "staged\n").git("add -A");
        shop.write("notes.txt", "unstaged\n").write("untracked.txt", "");
        let status = shop.git("status --porcelain");

        server.operator().apply(&set_done());
        assert_eq!(
            (shop.diff("HEAD"), shop.git("status --porcelain")),
            (vec!["-status: To Do".into(), "+status: Done".into()], status)
        );
        assert_eq!([shop.at("", "notes.txt"), shop.read("notes.txt")], ["staged\n", "unstaged\n"]);
        assert_eq!(shop.git("for-each-ref --format=%(refname)"), "refs/heads/main");
        shop.git("fsck --strict");
        let revision = server.operator().data("repos/shop/revision?host_id=local");
        assert_eq!(
            json!([revision["head_sha"], revision["branch"], revision["dirty"]]),
            json!([shop.head(), "main", true])
        );
    }
}

#[test]
fn an_uncommitted_edit_blocks_a_write_and_survives_a_forced_one() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    let edited = |status: &str, added: &str| task("TASK-1", format!("status: {status}\n{added}").trim_end());
    shop.write(TASK_PATH, edited("To Do", "staged: 1")).git("add -A");
    shop.write(TASK_PATH, edited("To Do", "staged: 1\nunstaged: 2"));
    let refused = operator.submit(&set_done()).fails(409, "conflict", "not committed");
    assert_eq!(
        refused["error"]["details"]["finding_ids"],
        column(&operator.listed("repos/shop/findings?open_only=true"), "/id")
    );

    operator.apply(&forced(set_done()));
    let versions = || [shop.at("HEAD", TASK_PATH), shop.at("", TASK_PATH), shop.read(TASK_PATH)];
    assert_eq!(
        versions(),
        [edited("Done", ""), edited("Done", "staged: 1"), edited("Done", "staged: 1\nunstaged: 2")]
    );

    shop.write(TASK_PATH, edited("Mine", ""));
    operator.apply(&forced(set_status("TASK-1", "To Do")));
    assert_eq!(
        versions(),
        [edited("To Do", ""), edited("To Do", "staged: 1"), edited("Mine", "")],
        "an edit of that very field stays"
    );
    shop.git("reset -q --hard");
    operator.apply(&set_done());
    assert_eq!(operator.findings(), [""; 0]);
}

#[test]
fn a_detached_head_a_merge_and_someone_elses_lock_are_refused_until_they_are_gone() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    let body = set_done();
    let refused = |saying| {
        assert_eq!(operator.submit(&body).fails(409, "conflict", saying)["error"]["retryable"], true)
    };
    shop.git("checkout -q --detach");
    refused("detached");
    shop.write("other.txt", "").commit();
    let other = shop.head();
    shop.git("checkout -q main");
    shop.git(&format!("merge -q --no-ff --no-commit {other}"));
    refused("a merge is in progress");
    shop.git("merge --abort");

    for lock in [".git/index.lock", ".git/refs/heads/main.lock"] {
        shop.write(lock, "theirs");
        assert_eq!(
            (operator.data("repos/shop/revision")["dirty"].clone(), operator.findings()),
            (json!(false), vec![]),
            "reads take no lock"
        );
        refused(".lock");
        assert_eq!(shop.read(lock), "theirs");
        fs::remove_file(shop.0.join(lock)).unwrap();
        shop.assert_clean();
    }
    operator.apply(&body);
    assert_eq!(shop.commits(), 2);
}

#[test]
fn a_linked_worktree_moves_its_own_branch_only_and_a_bare_repository_takes_writes() {
    let site = Site::new();
    let (server, main) = (site.serve(), Checkout::init(&site, "main", "").filled());
    let (operator, linked, bare) =
        (server.operator(), Checkout(site.path("linked")), Checkout(site.path("bare.git")));
    main.git("worktree add -q -b side ../linked");
    main.git("clone -q --bare . ../bare.git");
    operator.add_repo("shop", &linked);
    assert_eq!(operator.apply(&set_done())["evidence"]["git_refs"], json!(["refs/heads/side"]));
    assert_eq!((linked.commits(), main.commits()), (2, 1));
    linked.assert_clean();
    main.assert_clean();

    operator.apply(&command("set_host_path", json!({"path": bare.0})));
    operator.apply(&set_done());
    assert_eq!((bare.commits(), bare.diff("HEAD").len()), (2, 2));
    bare.git("worktree add -q ../of-bare main");
    operator.submit(&set_status("TASK-1", "To Do")).fails(409, "conflict", "checked out in a work tree");
}

#[test]
fn autocrlf_and_a_sparse_checkout_give_a_one_line_diff_and_a_clean_tree() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    shop.git("config core.autocrlf true");
    fs::remove_file(shop.0.join(TASK_PATH)).unwrap();
    shop.git("checkout -q -- .");
    operator.apply(&command(
        "work.update_task_status",
        json!({"task_id": "TASK-1", "status": "Done", "blocking_reason": "none left"}),
    ));
    assert_eq!(shop.diff("HEAD"), ["-status: To Do", "+status: Done", "+blocking_reason: none left"]);
    assert_eq!(shop.read(TASK_PATH), shop.at("HEAD", TASK_PATH).replace('\n', "\r\n"));
    shop.assert_clean();

    shop.git("sparse-checkout set workplans");
    operator.apply(&set_status("TASK-1", "To Do"));
    assert!(!shop.0.join("backlog").exists());
    shop.assert_clean();
}

#[test]
fn no_program_that_the_repository_names_is_ever_run() {
    let site = Site::new();
    let (server, shop) = (site.serve(), Checkout::shop(&site));
    shop.write(".gitattributes", "* filter=trap diff=trap\n").commit();
    let trap = site.path("trap");
    let script = format!("echo \"$0\" >> {}; cat", site.path("ran").display());
    write_script(&trap, &script);
    for hook in
        ["pre-commit", "post-commit", "reference-transaction", "post-index-change", "fsmonitor-watchman"]
    {
        write_script(&shop.0.join(".git/hooks").join(hook), &script);
    }
    for key in [
        "filter.trap.clean",
        "filter.trap.smudge",
        "diff.trap.textconv",
        "core.fsmonitor",
        "gpg.program",
        "core.pager",
        "core.sshCommand",
        "hook.x.command",
    ] {
        shop.git(&format!("config {key} {}", trap.display()));
    }
    shop.write(
        ".git/config",
        shop.read(".git/config") + "[commit]\ngpgsign = true\n[hook \"x\"]\nevent = reference-transaction\n",
    );
    // Files that look changed are those that Git would run a filter on.
    shop.write(PLAN_PATH, PLAN).write(TASK_PATH, shop.read(TASK_PATH));

    let operator = server.operator();
    operator.add_repo("shop", &shop);
    assert_eq!(operator.data("repos/shop/revision")["dirty"], false);
    operator.apply(&set_done());
    operator.apply(&command("work.writeback_ids", json!({})));
    assert!(!site.path("ran").exists());
    shop.git("hash-object notes.txt");
    assert!(site.path("ran").exists(), "the trap works");
}

#[test]
fn no_link_is_followed_and_no_checkout_is_pointed_at_another_repository() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    let victim = Checkout::init(&site, "victim", "").filled();
    fs::remove_dir_all(shop.0.join("backlog")).unwrap();
    std::os::unix::fs::symlink(victim.0.join("backlog"), shop.0.join("backlog")).unwrap();
    fs::remove_file(shop.0.join(PLAN_PATH)).unwrap();
    std::os::unix::fs::symlink(victim.0.join(PLAN_PATH), shop.0.join(PLAN_PATH)).unwrap();
    operator.apply(&forced(set_done()));
    operator.apply(&forced(set_status("SHOP-WP-7-T01", "done")));

    fs::remove_dir_all(shop.0.join(".git")).unwrap();
    shop.write(".git", format!("gitdir: {}\n", victim.0.join(".git").display()));
    operator.submit(&forced(set_done())).fails(409, "conflict", "now leads to another repository");
    victim.assert_clean();
    assert_eq!(victim.commits(), 1);
}

#[test]
fn a_commit_by_hand_makes_reads_stale_until_the_server_has_caught_up() {
    let site = Site::new();
    let (server, shop) = (serve_with_git_hooked(&site), Checkout::shop(&site));
    let operator = server.operator();
    operator.add_repo("shop", &shop);
    fs::write(
        site.path("on-ls-tree"),
        format!("until [ -e {} ]; do sleep 0.05; done", site.path("go").display()),
    )
    .unwrap();
    let head = shop.write(TASK_PATH, task("TASK-1", "status: Done")).commit();
    let gist = || {
        ["status", "stale", "head_sha"].map(|field| operator.data("repos/shop/work/TASK-1")[field].clone())
    };
    assert_eq!(gist()[..2], [json!("To Do"), json!(true)]);
    fs::write(site.path("go"), "").unwrap();
    eventually("the index caught up", || {
        (gist() == [json!("Done"), json!(false), json!(head)]).then_some(())
    });

    shop.write("backlog/tasks/2.md", task("TASK-2", "status: Done")).commit();
    assert!(
        operator.apply(&command("reconcile", json!({})))["result"]["parsed"].as_u64() <= Some(1),
        "only what has changed is parsed"
    );
}

#[test]
fn a_path_that_is_missing_no_repository_or_an_empty_one_is_named() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    fs::create_dir(site.path("plain")).unwrap();
    for (path, saying) in [
        ("nowhere", "cannot be opened"),
        ("plain", "is not a Git repository"),
        ("shop/backlog", "not its top folder"),
        ("shop/notes.txt", "not a folder"),
    ] {
        operator.submit(&command("set_host_path", json!({"path": site.path(path)}))).fails(
            422,
            "validation_error",
            saying,
        );
    }
    fs::rename(&shop.0, site.path("away")).unwrap();
    let body = set_done();
    operator.submit(&body).fails(503, "unavailable", "cannot be opened");
    assert!(operator.data("repos/shop")["checkout_error"].as_str().unwrap().contains("cannot be opened"));
    fs::rename(site.path("away"), &shop.0).unwrap();
    operator.apply(&body);

    operator.apply(&command("register", json!({"slug": "empty"})));
    let on_empty =
        |kind, params| operator.submit(&with(command(kind, params), json!({"repo": {"slug": "empty"}})));
    on_empty("reconcile", json!({})).fails(409, "conflict", "no path on the host local");
    on_empty("set_host_path", json!({"path": Checkout::init(&site, "empty", "").0})).expect(200);
    on_empty("reconcile", json!({})).fails(409, "conflict", "has no commit yet");
    operator.get("/repo/v0/repos/empty/revision").fails(409, "conflict", "has no commit yet");
}

#[test]
fn a_hung_git_is_unavailable_in_time_and_holds_up_nothing_else() {
    let site = Site::with_settings("git_timeout_seconds = 5");
    let (server, shop, other) =
        (serve_with_git_hooked(&site), Checkout::shop(&site), Checkout::init(&site, "other", "").filled());
    let (operator, body) = (server.operator(), set_done());
    operator.add_repo("shop", &shop);
    operator.add_repo("other", &other);
    fs::write(site.path("on-update-index"), "trap '' TERM; sleep 600").unwrap();
    std::thread::scope(|scope| {
        let hung = scope.spawn(|| operator.submit(&body));
        eventually("git hung", || site.path("on-ran").exists().then_some(()));
        server.alice().say("c1", "s");
        operator.apply(&with(set_done(), json!({"repo": {"slug": "other"}})));
        assert_eq!(operator.data("repos/shop/work/TASK-1")["status"], "To Do");
        assert!(!hung.is_finished());
        let reply = hung.join().unwrap().fails(503, "unavailable", "did not finish within 5 seconds");
        assert_eq!(
            (&reply["error"]["retryable"], &reply["command"]["state"]),
            (&json!(true), &json!("rejected"))
        );
    });
    shop.assert_clean();
    operator.apply(&body);
    assert_eq!(shop.commits(), 2);
}
