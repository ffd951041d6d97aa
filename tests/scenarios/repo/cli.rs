//! `docket repo` and `docket work`, with a server and without one.

use super::*;
use crate::shapes::steady;

#[test]
fn a_days_use_prints_the_same_with_a_server_and_without_one() {
    for serving in [true, false] {
        let site = Site::new();
        let (_server, shop) = (Some(site.serve()).filter(|_| serving), Checkout::shop(&site));
        let run = |arguments: &str| {
            let Ran { code, stdout, stderr } = site.docket(arguments);
            format!("$ docket {arguments}\n{stdout}{stderr}exit {}\n", code.unwrap())
        };
        let mut transcript = [
            "repo add shop/backlog",
            "work list --ready",
            "work status task-1 in-progress --reason today",
            "work status TASK-1 in_progress",
        ]
        .map(run)
        .concat();
        shop.write("backlog/tasks/2.md", "---\nid: TASK-2\ntitle: \"\\e[2Jcleared\"\nstatus: Later\n---\n")
            .commit();
        transcript += &[
            "work show TASK-2",
            "repo findings",
            "work status TASK-2 soon",
            "work status SHOP-WP-7 done",
            "work show none",
            "repo reconcile shop",
            "repo list",
        ]
        .map(run)
        .concat();

        let mut settings = steady();
        settings.add_filter(r"\b[0-9a-f]{8}-[0-9a-f-]{27}\b", "[uuid]");
        settings.add_filter(r"\b[0-9a-f]{10}\b", "[sha]");
        settings.add_filter(r"/\S+/shop", "[path]");
        settings.bind(|| insta::assert_snapshot!("a_days_use", transcript));
        assert_eq!(shop.commits(), 4);
        shop.assert_clean();
    }
}

#[test]
fn the_repository_that_you_are_in_is_the_one_meant() {
    let site = Site::new();
    let (shop, twin) = (Checkout::shop(&site), Checkout::init(&site, "My Twin", "").filled());
    site.docket("repo add shop").ok();
    let in_twin = |arguments: &str| {
        Ran::of(site.command(arguments).current_dir(twin.0.join("backlog")).env("DOCKET_DATA", site.data("")))
    };
    in_twin("repo add").ok();
    site.docket("work status TASK-1 done").fails(2, "TASK-1 is in My-Twin and shop; say which with --repo");
    site.docket("repo findings").fails(2, "say which repository");
    in_twin("work status TASK-1 done").ok();
    assert_eq!((twin.commits(), shop.commits()), (2, 1));
    assert_eq!(site.docket("work list --status done --json").json()["items"][0]["repo"], "My-Twin");
    site.docket("repo add docket-data").fails(1, "is not in a Git repository");
    site.docket("repo add shop --slug second").fails(1, "is registered already, as shop");
}

#[test]
fn a_write_from_a_checkout_that_is_not_registered_must_name_its_repository() {
    let site = Site::new();
    let shop = Checkout::shop(&site);
    site.docket("repo add shop").ok();
    shop.git("worktree add -q -b side nested");
    let in_nested = |arguments: &str| {
        Ran::of(site.command(arguments).current_dir(shop.0.join("nested")).env("DOCKET_DATA", site.data("")))
    };
    in_nested("work status TASK-1 done").fails(2, "nested is not registered");
    assert_eq!(shop.commits(), 1);
    let uuid = in_nested("work show TASK-1 --json").json()["uuid"].as_str().unwrap().to_owned();
    assert!(in_nested(&format!("work status {uuid} done --repo shop")).ok().ends_with(" on main of shop\n"));
}

#[test]
fn git_does_not_see_a_store_that_is_made_inside_a_checkout() {
    let site = Site::new();
    let shop = Checkout::shop(&site);
    let added = Ran::of(site.command("repo add").current_dir(&shop.0));
    assert!(added.stderr.contains("made a new store in") && shop.0.join("docket-data/keys/log.key").exists());
    assert_eq!(shop.git("status --porcelain -uall"), "");
}

#[test]
fn an_uncommitted_change_is_found_at_once_and_closes_when_it_is_thrown_away() {
    let site = Site::new();
    let (_server, operator, shop) = serving_shop(&site);
    shop.write(TASK_PATH, task("TASK-1", "status: In Progress"));
    assert!(site.docket("repo findings").ok().contains("[uncommitted_change, high]"));
    let forced = site.docket("work status TASK-1 done --force --reason now");
    assert!(forced.stderr.contains("keeps its uncommitted change"), "{}", forced.stderr);
    shop.git("checkout -q .");
    eventually("the finding closed", || {
        operator.listed("repos/shop/findings?open_only=true").is_empty().then_some(())
    });
}
