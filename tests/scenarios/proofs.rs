//! What an auditor can show without trusting the server.

use std::fs::{self, File};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use docket_log_format::merkle::{leaf_hash, verify_consistency, verify_inclusion};
use docket_log_format::{Hash, Tree};

use crate::support::embedded::Embedded;
use crate::support::*;

const VERIFY: &str = "verify log.jsonl --log-key docket-data/keys/log.pub";

fn proof(operator: &Caller, query: &str) -> Value {
    let reply = operator.get(&format!("/admin/v1/proofs/{query}")).expect(200);
    assert_fits("admin.proof.v1", &reply);
    reply["hashes"].clone()
}

fn record_lines(export: &str) -> Vec<&str> {
    export.lines().filter(|line| line.starts_with(r#"{"position":"#)).collect()
}

#[test]
fn proofs_hold_across_segments_flushes_restarts_and_replays() {
    let site = Site::new();
    let mut server = Embedded::start(&site, Vec::new());
    for round in 0..3 {
        server.alice().say_many("c1", 170);
        match round {
            0 => server = server.restart(&site),
            1 => drop(site.docket("replay").ok()),
            _ => {}
        }
    }
    let (export, operator) = (site.docket("export --out -").ok(), server.holder_of("operator"));
    let (lines, mut tree) = (record_lines(&export), Tree::default());
    let roots: Vec<_> = lines.iter().map(|line| (tree.push(line.as_bytes()), tree.root()).1).collect();
    let at = |size: u64| (size, &roots[size as usize - 1]);
    let hashes = |query: String| serde_json::from_value::<Vec<Hash>>(proof(&operator, &query)).unwrap();

    let sizes = [1, 2, 63, 64, 65, 128, 200, 256, 511, lines.len() as u64];
    for (inner, size) in sizes.iter().flat_map(|a| sizes.map(|b| (*a, b))).filter(|(a, b)| a <= b) {
        let leaf = leaf_hash(lines[inner as usize - 1].as_bytes());
        assert!(verify_inclusion(
            inner - 1,
            &leaf,
            at(size),
            &hashes(format!("inclusion?position={inner}&size={size}"))
        ));
        assert!(verify_consistency(
            at(inner),
            at(size),
            &hashes(format!("consistency?from={inner}&to={size}"))
        ));
    }
    operator.get("/admin/v1/proofs/inclusion?position=0&size=3").refused(400, "invalid", "position");
    operator.get("/admin/v1/proofs/consistency?from=4&to=3").refused(400, "invalid", "from");
    operator.get("/admin/v1/proofs/inclusion?position=1&size=99999").refused(
        409,
        "conflict",
        "beyond the head",
    );
}

#[test]
#[ignore = "needs Go, with golang.org/x/mod"]
fn gos_sumdb_accepts_our_checkpoints_and_proofs() {
    let site = Site::new();
    let server = site.serve();
    let operator = server.operator();
    let checkpoints = [1, 58, 300, 7].map(|events| {
        server.alice().say_many("c1", events);
        let note = operator.get("/admin/v1/checkpoint").text;
        (note.lines().nth(1).unwrap().parse::<usize>().unwrap(), note)
    });
    let (export, key) =
        (site.docket("export --out -").ok(), fs::read_to_string(site.data("keys/log.pub")).unwrap());
    let (size, newer) = &checkpoints[3];
    let claims = json!(checkpoints.each_ref().map(|(from, older)| json!({
        "key": key.trim(), "older": older, "newer": newer, "position": from, "record": record_lines(&export)[from - 1],
        "inclusion": proof(&operator, &format!("inclusion?position={from}&size={size}")),
        "consistency": proof(&operator, &format!("consistency?from={from}&to={size}")),
    })));
    let go = |claims: &Value| {
        site.write("claims.json", claims.to_string());
        let mut go = Command::new("go");
        go.args(["run", "tests/go/main.go"]).current_dir(env!("CARGO_MANIFEST_DIR"));
        // Debian's packages of Go libraries are laid out for builds without modules.
        go.env("GO111MODULE", "off").env("GOPATH", "/usr/share/gocode");
        Ran::of(go.stdin(File::open(site.path("claims.json")).unwrap()))
    };
    assert_eq!(go(&claims).ok(), "4 accepted\n");
    for (field, failing) in [("record", "inclusion"), ("older", "consistency")] {
        let mut mixed_up = claims.clone();
        mixed_up[1][field] = claims[2][field].clone();
        go(&mixed_up).fails(1, failing);
    }
}

#[test]
fn an_earlier_checkpoint_exposes_a_history_that_was_signed_anew_with_the_real_key() {
    let site = Site::new();
    let server = site.serve();
    server.alice().say_many("c1", 5);
    site.write("earlier.txt", server.operator().get("/admin/v1/checkpoint").text);
    let export = site.docket("export --out -").ok();
    site.write("log.jsonl", stored::signed_anew(&site, &export, |records| drop(records.remove(5))));
    site.docket(VERIFY).ok();
    site.docket(&format!("{VERIFY} --checkpoint earlier.txt")).fails(1, "history was rewritten");
}

#[test]
fn changed_or_withheld_content_is_caught_with_its_position() {
    let site = Site::new();
    let server = site.serve();
    server.alice().say("c1", "pay 10");
    let export = site.docket("export --out - --content").ok();
    let line = export.lines().find(|line| line.contains(r#""docket":"content""#)).unwrap();
    let content = serde_json::from_str::<Value>(line).unwrap()["content"].as_str().unwrap().to_owned();
    let changed = String::from_utf8(BASE64_STANDARD.decode(&content).unwrap()).unwrap().replace("10", "99");
    site.write("log.jsonl", export.replace(&content, &BASE64_STANDARD.encode(changed)));
    site.docket(VERIFY).fails(1, "the content of position 4 is not what its record commits to");
    site.write("log.jsonl", export.replace(line, ""));
    site.docket(VERIFY).fails(1, "the content of position 4 is missing");
}

#[test]
fn a_filtered_export_proves_what_it_says_and_no_record_can_be_dropped_from_a_range() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    for hour in 0..4 {
        server.alice().with("X-Correlation-Id", format!("hour-{hour}")).say_many("c1", 70);
        server.alice().with("X-Hermes-Tenant-Identity", "slot-2").say("c1", "s");
        server.pass_seconds(3600);
    }
    let whole = site.docket("export --out -").ok();
    let hours = "--since 2030-01-01T13:00:00Z --until 2030-01-01T14:30:00Z";
    // A range comes with the record on either side.
    for (filter, proves, events) in [
        ("--family activity".into(), "range", 284),
        (format!("--family activity {hours} --content"), "range", 144),
        (hours.into(), "range", 143),
        ("--family activity --since 2031-01-01".into(), "range", 1),
        ("--family memory".into(), "range", 0),
        ("--family audit".into(), "range", 0),
        ("--tenant slot-2".into(), "inclusion", 4),
        ("--correlation hour-1 --family activity".into(), "inclusion", 70),
    ] {
        site.docket(&format!("export --out log.jsonl {filter}")).ok();
        let verified = site.docket(&format!("{VERIFY} --json")).json();
        let found = verified["families"]["activity"].as_u64().unwrap_or(0);
        assert_eq!((verified["proves"].as_str().unwrap(), found), (proves, events), "{filter}");
    }

    // An operator can put any record's hash in its place, and the root still holds.
    let export = site.docket(&format!("export --out - --family activity {hours}")).ok();
    let all_of_the_family = site.docket("export --out - --family activity").ok();
    for (export, index) in
        [(&export, 0), (&export, 1), (&export, 143), (&all_of_the_family, 0), (&all_of_the_family, 283)]
    {
        let line = record_lines(export)[index];
        let through = record_lines(&whole).iter().position(|it| *it == line).unwrap() + 1;
        let hash = leaf_hash(line.as_bytes());
        let hidden =
            export.replace(line, &format!(r#"{{"docket":"proof","through":{through},"hashes":["{hash}"]}}"#));
        site.write("log.jsonl", &hidden);
        site.docket(VERIFY)
            .fails(1, if index == 1 { "was due to go on with" } else { "nothing shows that no record" });
        site.write(
            "log.jsonl",
            hidden.replacen(r#""filters":{"#, r#""filters":{"tenant_slot":"slot-1","#, 1),
        );
        assert!(site.docket(VERIFY).ok().contains("proves only that they are in the log"));
    }
}
