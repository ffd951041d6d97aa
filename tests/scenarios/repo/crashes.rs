//! Kills, races and commits by hand: one commit for each command, and none lost.

use rand::prelude::*;

use super::*;

/// After a kill: a restart and a retry leave one commit, a clean index and a log that agrees.
fn assert_settles(site: &Site, shop: &Checkout, body: &Value, commits_before: usize) -> Server {
    let server = serve_with_git_hooked(site);
    // An orphaned Git may still hold a lock for a moment, which a retry outlasts.
    let applied = eventually("the retry was applied", || {
        Some(server.operator().submit(body)).filter(|it| it.json["error"]["retryable"] != true)
    })
    .expect(200);
    assert_eq!(
        (sha(&applied), shop.commits(), shop.diff("HEAD").len()),
        (&*shop.head(), commits_before + 1, 2)
    );
    assert_eq!(applied["evidence"]["files_touched"], json!([TASK_PATH]));
    shop.assert_clean();

    let events = server.operator().listed("events");
    let of_kind = |kind: &str| -> Vec<_> {
        events
            .iter()
            .filter(|it| it["type"] == kind && it["payload"]["command_id"] == applied["command"]["id"])
            .collect()
    };
    assert_eq!(column(of_kind("repo.command.applied"), "/payload/git_sha"), json!([shop.head()]));
    assert_eq!(of_kind("repo.command.prepared").len(), of_kind("repo.command.undone").len() + 1);
    let entry = server.operator().data("repos/shop/work/TASK-1");
    assert_eq!(
        [&entry["status"], &entry["head_sha"]],
        [&body["command"]["params"]["status"], &json!(shop.head())]
    );
    server
}

fn toggle(round: usize) -> Value {
    set_status("TASK-1", ["Done", "To Do"][round % 2])
}

#[test]
fn a_kill_before_during_or_after_each_step_of_a_writeback() {
    let site = Site::new();
    let (mut server, shop) = (serve_with_git_hooked(&site), Checkout::shop(&site));
    server.operator().add_repo("shop", &shop);
    let kills = ["kill -9 $PPID; exit 1", "real \"$@\"; kill -9 $PPID; exit 1", "kill -9 $PPID; sleep 0.3"];
    let steps = ["status", "cat-file", "fast-import", "ls-files", "update-index", "update-ref"];
    for (round, (step, kill)) in steps.iter().flat_map(|step| kills.map(|kill| (step, kill))).enumerate() {
        let body = toggle(round);
        fs::write(site.path(&format!("on-{step}")), kill).unwrap();
        assert!(
            server.operator().try_send("POST", "/repo/v0/commands", body.to_string().as_bytes()).is_err(),
            "{step}: {kill}"
        );
        server.kill();
        if *step == "update-index" {
            // One that outlasts the retry leaves its draft behind, until the next writeback.
            std::thread::sleep(std::time::Duration::from_millis(600));
        }
        server = assert_settles(&site, &shop, &body, round + 1);
    }
    assert_eq!(site.docket("replay --check --json").json()["matches"], true);
}

#[test]
fn a_kill_at_any_moment_after_the_branch_has_moved() {
    let site = Site::new();
    let (mut server, shop) = (serve_with_git_hooked(&site), Checkout::shop(&site));
    server.operator().add_repo("shop", &shop);
    let mut random = StdRng::seed_from_u64(1);
    for round in 0..12 {
        let (body, before) = (toggle(round), shop.read(".git/refs/heads/main"));
        server.operator().with("Prefer", "respond-async").submit(&body).expect(202);
        let started = std::time::Instant::now();
        while shop.read(".git/refs/heads/main") == before && started.elapsed() < PATIENCE {
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
        std::thread::sleep(std::time::Duration::from_micros(random.random_range(0..6000)));
        server.kill();
        server = assert_settles(&site, &shop, &body, round + 1);
    }
}

#[test]
fn work_done_by_hand_while_the_server_was_down_is_kept() {
    let site = Site::new();
    let (server, shop, body) = (serve_with_git_hooked(&site), Checkout::shop(&site), toggle(0));
    server.operator().add_repo("shop", &shop);
    fs::write(site.path("on-update-ref"), "real \"$@\"; kill -9 $PPID; exit 1").unwrap();
    assert!(server.operator().try_send("POST", "/repo/v0/commands", body.to_string().as_bytes()).is_err());
    let ours = shop.head();
    // Git tells people to remove a stale lock.
    fs::remove_file(shop.0.join(".git/index.lock")).unwrap();
    shop.write("notes.txt", "by hand\n").git("commit -q -m by-hand notes.txt");

    let server = site.serve();
    eventually("it was finished unasked", || {
        server.operator().listed("commands?state=running").is_empty().then_some(())
    });
    assert_eq!((sha(&server.operator().apply(&body)), shop.commits()), (&*ours, 3));
    shop.assert_clean();
}

#[test]
fn twenty_concurrent_commands_all_land_in_a_linear_history() {
    let site = Site::new();
    let (server, operator, shop) = serving_shop(&site);
    let blocks: String =
        (0..20).map(|number| format!("## Task\n```task\nid: T{number}\nstatus: todo\n```\n")).collect();
    shop.write("workplans/big.md", format!("---\nid: BIG-1\nstatus: active\n---\n{blocks}")).commit();
    let mut made = in_parallel(20, |number| {
        sha(&server.operator().apply(&set_status(&format!("BIG-1-T{number}"), "done"))).to_owned()
    });
    let mut landed: Vec<_> = shop.git("rev-list --first-parent -20 HEAD").lines().map(String::from).collect();
    made.sort();
    landed.sort();
    assert_eq!((made, shop.commits(), operator.listed("work?status=done").len()), (landed, 22, 20));
    shop.assert_clean();
}

#[test]
fn a_commit_made_by_hand_in_the_middle_is_never_lost_or_reverted() {
    let site = Site::new();
    let (server, shop) = (serve_with_git_hooked(&site), Checkout::shop(&site));
    server.operator().add_repo("shop", &shop);
    let git =
        format!("env -i PATH='{}' git -c user.name=Test -c user.email=test@example.com", path_variable());
    let by_porcelain = format!("echo line >> notes.txt; {git} commit -q -a -m by-hand </dev/null");
    // Plumbing takes no index lock, so it can move the branch even while ours is held.
    let by_plumbing = format!(
        "{git} update-ref HEAD $({git} commit-tree -p HEAD -m by-hand 'HEAD^{{tree}}' </dev/null) </dev/null"
    );
    for (round, (step, by_hand)) in
        [("cat-file", &by_porcelain), ("fast-import", &by_porcelain), ("update-ref", &by_plumbing)]
            .into_iter()
            .enumerate()
    {
        fs::write(site.path(&format!("on-{step}")), by_hand).unwrap();
        assert_eq!(sha(&server.operator().apply(&toggle(round))), shop.head());
        assert_eq!(
            (shop.commits(), shop.git("log -1 --format=%s HEAD~"), shop.diff("HEAD").len()),
            (3 + 2 * round, "by-hand".into(), 2)
        );
        shop.assert_clean();
    }
    assert_eq!(shop.at("HEAD", "notes.txt"), "one\nline\nline\n");

    // Just after the branch moves, a commit would take the old index and revert ours; Git refuses it.
    let too_soon = format!(
        "real \"$@\"; {git} commit -q --allow-empty -m too-soon 2> {}; exit 0",
        site.path("said").display()
    );
    fs::write(site.path("on-update-ref"), too_soon).unwrap();
    assert_eq!(sha(&server.operator().apply(&toggle(3))), shop.head());
    assert!(fs::read_to_string(site.path("said")).unwrap().contains("index.lock"));
    shop.assert_clean();
}
