//! `docket backup` and `docket restore`.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use crate::autonomy::Call;
use crate::kept::path_of;
use crate::repo::Checkout;
use crate::support::*;

/// Restores into a site of its own. `{}` stands for the folder of `from`.
fn restored(from: &Site, arguments: &str) -> (Site, Value) {
    let (site, folder) = (Site::new(), from.path("").display().to_string());
    let report = site.docket(&format!("restore --json {}", arguments.replace("{}", &folder))).json();
    site.docket("verify").ok();
    (site, report)
}

/// Something of every family, some of it erased.
pub fn fill(site: &Site, server: &Server) {
    let alice = server.alice();
    server.operator().add_repo("shop", &Checkout::shop(site));
    alice.keyed("first").say("c1", "Grüße, 世界");
    alice.say_many("c1", 60);
    alice.say("gone", "s");
    alice.post("/hux/v1/conversations/gone/forget", &json!({})).expect(200);
    alice.set_policy("global", json!({"level": "autonomous"}));
    let call = Call::external("r1", "git push");
    alice.approve(&call, "once");
    server.worker().gate(&call);
    alice.stop("r1", false);
    alice.make("memory", json!({"content": "likes green tea"}));
    alice.make("projects", json!({"name": "p"}));
    alice.make("sources", json!({"title": "t", "url": "https://example.com/a"}));
    for size in [10, 40_000] {
        alice.make("artifacts", json!({"title": "a", "content": "x".repeat(size)}));
    }
}

/// What a client can read of that, but for where the log stands.
pub fn reads(alice: &Caller, operator: &Caller) -> Value {
    let lists = "conversations/c1/events conversations/gone/events approvals runs memory memory/retrieve?q=tea projects sources artifacts";
    let mut reads: Vec<_> = lists
        .split(' ')
        .map(|list| alice.get(&format!("/hux/v1/{list}")).expect(200)["items"].clone())
        .collect();
    for artifact in reads.last().unwrap().as_array().unwrap().clone() {
        reads.push(json!(alice.get(&(path_of(&artifact) + "/versions/1/content")).text.len()));
    }
    reads.extend(
        ["policies/global", "runs/r1/receipt"].map(|path| alice.get(&format!("/hux/v1/{path}")).expect(200)),
    );
    reads.push(operator.get("/repo/v0/work").expect(200)["items"].clone());
    json!(reads)
}

#[test]
fn an_export_with_content_restores_to_the_same_records_and_reads() {
    let site = Site::with_settings("segment_bytes = 20_000");
    let server = site.serve();
    fill(&site, &server);
    let before = reads(&server.alice(), &server.operator());
    site.docket("export --out log.jsonl --content").ok();

    let (copy, report) = restored(&site, "{}/log.jsonl --as-is");
    assert_eq!((&report["epoch"], &report["has_new_log_key"]), (&json!(2), &json!(true)));
    let again = copy.serve();
    let alice = again.stranger().holding(&server.key("router")).speaking_for(ALICE, "chat");
    assert_eq!(reads(&alice, &again.operator()), before);
    let (old, new) =
        (fs::read_to_string(site.path("log.jsonl")).unwrap(), copy.docket("export --out - --content").ok());
    let count = old.lines().count() - 2;
    assert!(old.lines().skip(1).take(count).eq(new.lines().skip(1).take(count)));

    assert_eq!(alice.keyed("first").post(&events("c1"), &message("Grüße, 世界")).expect(200), before[0][0]);
    alice.keyed("first").post(&events("c1"), &message("other")).refused(409, "conflict", "another payload");
    alice.get(&format!("{}?epoch=1", events("c1"))).refused(409, "conflict", "epoch 2");
    assert!(!copy.holds("green tea"));
    let rotated = copy.docket("key rotate router --json").json();
    assert_eq!(rotated["key"], again.key("router"));
}

#[test]
fn backups_taken_under_load_copy_only_what_is_new_and_restore_to_a_store_that_verifies() {
    let site = Site::with_settings("segment_bytes = 50_000");
    let server = site.serve();
    let (mut position, mut rounds) = (0, 0);
    std::thread::scope(|scope| {
        let write = |thread| (0..60).for_each(|_| server.alice().say_many(&format!("c{thread}"), 5));
        let writers = scope.spawn(move || in_parallel(4, write));
        while !writers.is_finished() || rounds < 3 {
            let done = site.docket("backup --out backup --json").json();
            position += done["copied"].as_u64().unwrap();
            assert_eq!(done["position"], position);
            rounds += 1;
        }
    });
    assert_eq!(site.docket("verify backup --json").json()["records"], position);
    site.docket("serve --data backup").fails(1, "docket restore");

    let (copy, report) = restored(&site, "{}/backup --as-is");
    assert_eq!((&report["position"], &report["has_new_log_key"]), (&json!(position), &json!(false)));
    let history = copy.serve().alice().history("c0");
    assert!(!history.is_empty() && server.alice().history("c0").starts_with(&history));
    copy.docket(&format!("backup --out {}", site.path("backup").display())).ok();
    site.docket("backup --out backup").fails(1, "use a new folder");
}

#[test]
fn what_was_revoked_forgotten_or_stopped_after_the_backup_stays_so_and_no_approval_releases_twice() {
    let site = Site::new();
    let server = site.serve();
    let (alice, call) = (server.alice(), Call::external("r1", "git push"));
    let (key_id, secret) = server.issue_key(json!({"name": "leaked", "scopes": ["log:read"]}));
    let memory = alice.make("memory", json!({"content": "my address"}));
    alice.approve(&call, "once");
    site.docket("backup --out backup").ok();

    assert_eq!(server.worker().gate(&call), "approved");
    site.docket(&format!("key revoke {key_id}")).ok();
    alice.act("POST", &memory, "/forget", json!({})).expect(200);
    alice.stop("r2", false).expect(201);
    site.docket("export --out later.jsonl").ok();

    for (how, is_reapplied) in [("--reapply {}/later.jsonl", true), ("--as-is", false)] {
        let (copy, report) = restored(&site, &format!("{{}}/backup {how}"));
        let server = copy.serve();
        let status = server.stranger().holding(&secret).get("/admin/v1/checkpoint").status;
        let is_forgotten = server.alice().again(&memory)["erased"] == true;
        let is_stopped = server.worker().gate(&Call::local("r2", "read_files")) == "run_stopped";
        assert_eq!([status == 401, is_forgotten, is_stopped], [is_reapplied; 3]);
        assert_eq!(
            (&*server.worker().gate(&call), &report["approvals_cancelled"]),
            ("approval_required", &json!(1))
        );
    }

    assert_eq!(site.docket("backup --out backup --json").json()["content_keys_erased"], 1);
    // Not even a cut from before the erasure brings it back now.
    let before = &server.records("family=memory")[0]["position"];
    let (copy, _) = restored(&site, &format!("{{}}/backup --as-is --until {before}"));
    assert_eq!(copy.serve().alice().again(&memory)["erased"], true);
}

#[test]
fn until_cuts_at_a_position_or_a_time_and_keeps_a_decision_whole() {
    let site = Site::new();
    let server = embedded::Embedded::at_noon(&site);
    for _ in 0..3 {
        server.alice().say_many("c1", 4);
        server.pass_seconds(60);
    }
    site.docket("backup --out backup").ok();
    for (until, events) in [("5", 4), ("8", 4), ("9", 8), ("2030-01-01T12:01:30Z", 8)] {
        let (copy, _) = restored(&site, &format!("{{}}/backup --as-is --until {until}"));
        assert_eq!(copy.serve().alice().history("c1").len(), events, "{until}");
    }
    site.docket("restore backup --data new --as-is --until 999").fails(1, "beyond the source");
    site.docket("restore backup --data new --as-is --until 2001-01-01").fails(1, "before the first record");
}

#[test]
fn a_restore_overwrites_nothing_and_one_that_fails_or_is_killed_leaves_no_store() {
    let site = Site::new();
    site.serve().alice().say_many("c1", 20);
    let export = site.docket("export --out - --content").ok();
    site.write("log.jsonl", &export);
    let before = site.files();
    site.docket("restore log.jsonl --as-is").fails(1, "a restore overwrites nothing");
    assert!(site.files() == before);
    site.docket("backup --out docket-data").fails(1, "neither empty nor a backup");
    site.docket("restore log.jsonl --data new").fails(2, "--as-is");

    let other = Site::new();
    other.docket("key add k").ok();
    site.write("other.jsonl", other.docket("export --out -").ok());
    site.write("changed.jsonl", export.replace("svc-router", "svc-forged"));
    for (arguments, saying) in [
        ("changed.jsonl --as-is", "at least one was changed"),
        ("other.jsonl --as-is", "made with --content"),
        ("log.jsonl --reapply other.jsonl", "cannot use the export to reapply"),
    ] {
        site.docket(&format!("restore {arguments} --data new")).fails(1, saying);
        site.docket("status --data new").fails(1, "holds no store");
    }

    let mut restore = site.command("restore - --as-is --data new").stdin(Stdio::piped()).spawn().unwrap();
    restore.stdin.as_mut().unwrap().write_all(&export.as_bytes()[..export.len() / 2]).unwrap();
    eventually("the restore has begun", || site.path("new/log").exists().then_some(()));
    restore.kill().and_then(|()| restore.wait()).unwrap();
    site.docket("serve --data new").fails(1, "has not finished");
    site.docket("restore log.jsonl --as-is --data new").ok();
    site.docket("verify --data new").ok();
}

#[test]
fn a_backup_that_meets_damage_leaves_the_one_before_whole() {
    let site = Site::new();
    site.serve().alice().say("c1", "s");
    let first = site.docket("backup --out backup --json").json();
    let server = site.serve();
    server.alice().say("to-be-damaged", "s");
    server.stop();
    stored::flip_a_bit_in(&site, "to-be-damaged");
    site.docket("backup --out backup").fails(1, "is damaged");
    assert_eq!(restored(&site, "{}/backup --as-is").1["position"], first["position"]);
    site.docket("backup --out never").fails(1, "is damaged");
    site.docket("restore never --as-is --data new").fails(1, "no backup into it was ever finished");
}

#[test]
fn a_backup_is_not_harmed_by_another_history_nor_added_to_once_a_file_is_lost() {
    let site = Site::new();
    let upload = |server: Server, letter: &str| {
        server.alice().say_many("c1", 3);
        server.alice().make("artifacts", json!({"title": "a", "content": letter.repeat(40_000)}));
    };
    upload(site.serve(), "a");
    site.docket("backup --out backup").ok();
    let (other, _) = restored(&site, "{}/backup --as-is --until 3");
    (0..2).for_each(|_| upload(other.serve(), "b"));
    other.docket(&format!("backup --out {}", site.path("backup").display())).fails(1, "use a new folder");
    site.docket("verify backup").ok();
    assert_eq!(restored(&site, "{}/backup --as-is").1["epoch"], 3, "no two restores share an epoch");

    fs::remove_file(fs::read_dir(site.path("backup/blobs")).unwrap().next().unwrap().unwrap().path())
        .unwrap();
    site.docket("backup --out backup").fails(1, "this backup is broken");
}

#[test]
fn a_restored_store_with_a_key_of_its_own_can_be_reapplied_and_held_to_old_checkpoints() {
    let site = Site::new();
    site.write("earlier.txt", site.serve().operator().get("/admin/v1/checkpoint").text);
    let size = site.docket("export --out log.jsonl --content --json").json()["records"].clone();
    let (next, _) = restored(&site, "{}/log.jsonl --as-is");
    let old = site.path("").display().to_string();
    next.docket(&format!(
        "verify --checkpoint {old}/earlier.txt --checkpoint-key {old}/docket-data/keys/log.pub"
    ))
    .ok();

    let as_alice = |server: &Server| {
        server
            .stranger()
            .holding(fs::read_to_string(site.data("keys/router.key")).unwrap().trim())
            .speaking_for(ALICE, "chat")
    };
    let server = next.serve();
    as_alice(&server).gate(&Call::local("child", "read_files").with("parent_run_id", "parent"));
    let receipt = as_alice(&server).stop("parent", false).expect(201);
    next.docket(&format!("export --out {old}/later.jsonl --after {size}")).ok();
    let (last, _) = restored(&site, "{}/log.jsonl --reapply {}/later.jsonl");
    assert_eq!(as_alice(&last.serve()).get("/hux/v1/runs/child/receipt").expect(200), receipt);
}

#[test]
fn a_cut_source_takes_a_tail_from_its_end_and_ended_first_keys_are_made_anew() {
    let site = Site::new();
    let server = site.serve();
    (0..3).for_each(|_| drop(server.alice().say("c1", "s")));
    let size = site.docket("backup --out backup --json").json()["position"].clone();
    server.alice().post("/hux/v1/conversations/c1/forget", &json!({})).expect(200);
    site.docket("key rotate router --overlap 0").ok();
    site.docket(&format!("export --after {size} --out tail.jsonl")).ok();

    let (copy, report) = restored(&site, "{}/backup --until 5 --reapply {}/tail.jsonl");
    assert_eq!(report["new_keys"], json!(["router"]));
    assert_eq!(column(&copy.serve().alice().history("c1"), "/erased"), json!([true]));
}

#[test]
fn a_backup_with_another_signing_key_or_for_a_newer_reader_is_refused() {
    let (site, other) = (Site::new(), Site::new());
    for it in [&site, &other] {
        it.serve().stop();
    }
    site.docket("backup --out backup").ok();
    fs::copy(other.data("keys/log.key"), site.path("backup/keys/log.key")).unwrap();
    site.docket("verify backup").fails(1, "not the key that goes with log.pub");

    let mut mark: Value =
        serde_json::from_slice(&fs::read(site.path("backup/backup.json")).unwrap()).unwrap();
    mark["header"]["store"]["min_reader_contract_version"] = json!("9.0.0");
    site.write("backup/backup.json", mark.to_string());
    site.docket("backup --out backup").fails(1, "9.0.0");
}

#[test]
fn following_ends_with_an_error_once_the_store_has_been_restored() {
    let site = Site::new();
    let server = site.serve();
    site.docket("backup --out backup").ok();
    let mut follower =
        site.command("log --follow").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(follower.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    server.stop();
    fs::remove_dir_all(site.data("")).unwrap();
    site.docket("restore backup --as-is").ok();
    let _server = site.serve();
    Ran::at_the_end_of(follower).fails(1, "the store was restored");
}

#[test]
fn root_leaves_no_file_of_its_own_in_another_users_store() {
    let site = Site::new();
    site.serve().stop();
    // Only root can give a file away, and only root could do the harm.
    if std::os::unix::fs::chown(site.data("manifest.json"), Some(65534), None).is_ok() {
        ["verify", "key recover"]
            .into_iter()
            .for_each(|it| drop(site.docket(it).fails(1, "sudo -u '#65534'")));
    }
}
