//! Backlog.md's own tasks, held to what its command line and a YAML library make of them.

use std::io::Write;
use std::process::Stdio;

use super::*;

const NODE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node");

fn as_a_yaml_library_reads(shop: &Checkout, entries: &[Value]) -> Vec<[String; 3]> {
    let mut node = Command::new("node")
        .arg(format!("{NODE}/front-matter.mjs"))
        .current_dir(&shop.0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    write!(node.stdin.take().unwrap(), "{}", column(entries, "/source_path")).unwrap();
    serde_json::from_slice(&node.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
#[ignore = "needs the folder of outside test data in DOCKET_CORPUS, Node.js, and `npm install` in tests/node"]
fn corpus_of_backlog_md_tasks() {
    let site = Site::new();
    let (server, shop) = (site.serve(), Checkout::init(&site, "shop", ""));
    let archive =
        fs::File::open(Path::new(&std::env::var("DOCKET_CORPUS").unwrap()).join("backlog-md.tar.gz"))
            .unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(&shop.0).unwrap();
    shop.commit();
    let operator = server.operator();
    operator.add_repo("shop", &shop);

    let entries = operator.listed("work");
    assert_eq!(
        (entries.len(), &operator.data("repos/shop/signals")["open_findings"]["high"]),
        (664, &json!(0))
    );
    let mut expected = Vec::new();
    for (entry, [id, title, status]) in entries.iter().zip(as_a_yaml_library_reads(&shop, &entries)) {
        assert_eq!([&entry["canonical_id"], &entry["title"]], [&id, &title]);
        assert_eq!(entry["status"], status.replace("To do", "To Do"));

        let new = if status == "In Progress" { "Done" } else { "In Progress" };
        let applied = operator.apply(&set_status(&id, new));
        let diff: Vec<_> = shop.diff(sha(&applied)).iter().map(|line| line.replace('"', "")).collect();
        assert_eq!(diff, [format!("-status: {status}"), format!("+status: {new}")]);
        expected.push([id, title, new.to_owned()]);
    }
    shop.assert_clean();
    assert_eq!(as_a_yaml_library_reads(&shop, &entries), expected);

    let backlog = |arguments: &[&str]| {
        Ran::of(
            Command::new(format!("{NODE}/node_modules/.bin/backlog"))
                .args(arguments)
                .arg("--plain")
                .current_dir(&shop.0),
        )
        .ok()
    };
    let listed = ["In Progress", "Done"].map(|status| (status, backlog(&["task", "list", "-s", status])));
    let on_the_board: Vec<_> = entries
        .iter()
        .zip(&expected)
        .filter(|(entry, _)| entry["source_path"].as_str().unwrap().starts_with("backlog/tasks/"))
        .collect();
    assert_eq!(on_the_board.len(), 158);
    for (_, [id, _, new]) in on_the_board {
        assert!(
            listed.iter().all(|(status, list)| list.contains(&format!("{id} - ")) == (status == new)),
            "{id} is not listed as {new}"
        );
    }
}
