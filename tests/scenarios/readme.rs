//! Runs the README's own commands.

use std::process::Command;

use crate::support::*;

const README: &str = include_str!("../../README.md");
const CARGO_RUN: &str = "cargo run --release -q --";

#[test]
fn the_first_screen_posts_streams_replays_exports_and_verifies() {
    let blocks: Vec<_> =
        README.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    let serve = blocks[0].lines().find_map(|line| line.strip_prefix("cargo run --release -- ")).unwrap();
    let site = Site::new();
    // Only the port and the way to the binary differ from what a reader types.
    let server =
        site.start(site.command(serve.split('#').next().unwrap()).env("DOCKET_LISTEN", "127.0.0.1:0"));
    let default_address = docket::settings::Settings::default().listen;
    assert!(blocks[2].contains(&default_address) && blocks[2].contains(CARGO_RUN));
    let script = blocks[2].replace(&default_address, server.address()).replace(CARGO_RUN, BINARY);

    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).current_dir(site.path("")).env_clear().env("PATH", path_variable());
    let printed = Ran::of(&mut shell).ok();
    let event = &server.records("family=activity")[0]["data"]["id"];
    assert_eq!(
        printed.matches(event.as_str().unwrap()).count(),
        2,
        "once posted and once streamed: {printed}"
    );
    for expected in ["\nid: 1\ndata: {", "replayed 7 records, digest ", "ok: all 8 records"] {
        assert!(printed.contains(expected), "{expected:?} is not in {printed}");
    }
}
