//! `docket repo` and `docket work`, with a server and without one.

use super::*;
use crate::shapes::steady;

#[test]
fn a_days_use_prints_the_same_with_a_server_and_without_one() {
    for serving in [true, false] {
        let site = Site::new();
        let (_server, shop) = (serving.then(|| site.serve()), Checkout::shop(&site));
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
}
