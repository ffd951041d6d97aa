//! Running a store for years: packing, the reserve, its status, keys that change hands, TLS, and later versions.

use std::fs::{self, File};
use std::process::Command;

use flate2::read::GzDecoder;
use rustix::process::Signal;

use crate::autonomy::Call;
use crate::backups::{fill, reads};
use crate::support::*;

fn log_bytes(site: &Site) -> u64 {
    let mut segments = stored::segments(site);
    segments.pop();
    segments.iter().map(|path| fs::metadata(path).unwrap().len()).sum()
}

#[test]
fn closed_segments_are_packed_and_a_flipped_bit_in_one_is_reported_with_its_position() {
    let site = Site::with_settings("segment_bytes = 1_000_000");
    let server = site.serve();
    server.alice().say_many("c1", 4500);
    let (history, export) = (server.alice().history("c1"), site.docket("export --out - --content").ok());
    eventually("the segments were packed", || (log_bytes(&site) < export.len() as u64 / 2).then_some(()));
    assert_eq!(server.alice().history("c1"), history);
    server.stop();

    let records = stored::records(&site);
    assert!(
        export
            .lines()
            .filter(|line| !line.starts_with(r#"{"docket""#))
            .zip(&records)
            .all(|(line, it)| line == it.line)
    );
    const COMPRESSED_ROW: &[u8] = b"\x01\x28\xb5\x2f\xfd";
    let segment = stored::segments(&site).remove(1);
    let mut bytes = fs::read(&segment).unwrap();
    for row in memchr::memmem::find_iter(&bytes, COMPRESSED_ROW).collect::<Vec<_>>() {
        bytes[row + 100] ^= 1;
    }
    fs::write(&segment, bytes).unwrap();
    let first: u64 = segment.file_stem().unwrap().to_str().unwrap().parse().unwrap();
    let verdict: Value = serde_json::from_str(&site.docket("verify --json").fails(1, "is damaged")).unwrap();
    assert_eq!(verdict["position"], first);
}

#[test]
fn within_the_reserve_only_what_is_urgent_goes_on() {
    let site = Site::new();
    let server = site.serve();
    let approvals = ["a", "b"].map(|command| server.worker().ask(&Call::external("r1", command)));
    let (key, _) = server.add_key(json!({"name": "k"}));
    server.stop();
    fs::write(site.data("docket.toml"), format!("reserve_bytes = {}", i64::MAX)).unwrap();

    let server = site.serve();
    let alice = server.alice();
    for refused in [
        alice.post(&events("c1"), &message("s")),
        alice.choose(&approvals[0], "once"),
        server.worker().get("/hux/v1/runs/r1/budget"),
        server.operator().post("/admin/v1/keys", &json!({"name": "k"})),
    ] {
        refused.refused(503, "unavailable", "reserve");
    }
    alice.get(&events("c1")).expect(200);
    alice.choose(&approvals[1], "deny").expect(200);
    server.worker().stop("r1", true).expect(201);
    alice.post("/hux/v1/privacy/erase", &json!({})).expect(200);
    for command in [&format!("key revoke {key}"), "export --out log.jsonl", "backup --out backup"] {
        site.docket(command).ok();
    }
    assert!(site.docket("status").ok().contains("only what is urgent goes on"));
    assert!(server.stranger().get("/metrics").text.contains("docket_disk_reserve_reached 1"));
}

#[test]
fn status_gives_the_position_the_families_and_the_days_left() {
    let site = Site::new();
    let server = site.serve();
    server.alice().say_many("c1", 50);
    let status = site.docket("status --json").json();
    assert_fits("admin.status.v1", &status);
    let bytes = |family: &str| {
        stored::records(&site)
            .iter()
            .filter(|it| it.family == family)
            .map(|it| it.line.len() + it.sealed.len())
            .sum::<usize>()
    };
    server.stop();
    assert_eq!(
        (&status["position"], &status["families"]["activity"]),
        (&json!(54), &json!({"records": 50, "bytes": bytes("activity")}))
    );
    let disk = |field: &str| status["disk"][field].as_u64().unwrap();
    assert_eq!(disk("days_until_full"), (disk("free") - disk("reserve")) / disk("growth_per_day"));
    assert_eq!(site.docket("status --json").json()["lag"], 0);
}

#[test]
fn a_rotated_key_works_through_its_overlap_and_its_successor_takes_its_place() {
    let site = Site::new();
    let server = embedded::Embedded::at_noon(&site);
    let old = server.alice().keyed("k");
    let event = old.say("c1", "s");
    let rotated = site.docket("key rotate router --overlap 90m --json").json();
    assert_fits("admin.rotated_key.v1", &rotated);
    assert_eq!(rotated["key"], fs::read_to_string(site.data("keys/router.key")).unwrap().trim());
    server.pass_seconds(90 * 60 - 1);
    old.get(&events("c1")).expect(200);
    server.pass_seconds(1);
    old.get(&events("c1")).refused(401, "unauthorized", "expired");
    assert_eq!(server.alice().keyed("k").post(&events("c1"), &message("s")).expect(200), event);

    site.docket("key rotate operator --overlap 0").ok();
    site.docket(&format!("key rotate {}", rotated["replaces"]["id"].as_str().unwrap()))
        .fails(1, "has expired");
}

#[test]
fn a_lost_operator_key_is_recovered_from_the_folder_and_that_is_logged() {
    let site = Site::new();
    let recover = || {
        fs::remove_file(site.data("keys/operator.key")).unwrap();
        site.docket("key list").fails(1, "operator.key");
        site.docket("key recover").ok();
    };
    let server = site.serve();
    recover();
    server.stop();
    recover();
    assert_eq!(site.docket("log --family audit").ok().matches("action=keys.recover").count(), 2);
}

#[test]
#[ignore = "needs openssl"]
fn it_speaks_tls_and_takes_a_new_certificate_at_a_hangup() {
    let site = Site::new();
    let certify = |copy: &str| {
        let options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=docket -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem";
        Ran::of(Command::new("openssl").args(options.split(' ')).current_dir(site.path(""))).ok();
        fs::copy(site.path("cert.pem"), site.path(copy)).unwrap();
    };
    certify("first.pem");
    site.docket("serve --tls-cert cert.pem").fails(2, "go together");
    site.docket("serve --tls-cert key.pem --tls-key key.pem").fails(1, "cannot use key.pem as a certificate");
    let server = site.serve_with("--listen 127.0.0.1:0 --tls-cert cert.pem --tls-key key.pem");
    let status = |url: &str, trusting: &str| {
        let mut command =
            site.command(&format!("status --url {url} --key-file docket-data/keys/operator.key"));
        Ran::of(command.env("SSL_CERT_FILE", site.path(trusting)))
    };
    status(&server.url, "first.pem").ok();
    status(&server.url.replace("https", "http"), "first.pem").fails(1, "cannot reach");
    site.docket("status").ok();

    certify("second.pem");
    status(&server.url, "second.pem").fails(1, "certificate");
    server.signal(Signal::HUP);
    eventually("the new certificate is used", || {
        status(&server.url, "second.pem").code.filter(|code| *code == 0)
    });
}

/// Each archive is a data folder, and what could be read from it when it was written.
#[test]
fn the_stores_of_every_format_open_whole() {
    let stores = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores");
    if let Ok(name) = std::env::var("KEEP_STORE") {
        keep_a_store(&format!("{stores}/{name}.tar.gz"));
    }
    let archives: Vec<_> = fs::read_dir(stores).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!archives.is_empty());
    for archive in archives {
        let site = Site::new();
        tar::Archive::new(GzDecoder::new(File::open(archive).unwrap())).unpack(site.path("")).unwrap();
        let server = site.serve();
        let then: Value = serde_json::from_slice(&fs::read(site.path("reads.json")).unwrap()).unwrap();
        assert_holds(&reads(&server.alice(), &server.operator()), &then);
        site.docket("verify --checkpoint checkpoint.txt").ok();
        server.alice().keyed("first").post(&events("c1"), &message("Grüße, 世界")).expect(200);
        server.alice().say("c1", "and it goes on");
    }
}

/// A later version may add fields.
fn assert_holds(now: &Value, then: &Value) {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter().for_each(|(name, then)| assert_holds(&now[name], then))
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then))
        }
        _ => assert_eq!(now, then),
    }
}

fn keep_a_store(path: &str) {
    let site = Site::with_settings("segment_bytes = 30_000");
    let server = site.serve();
    fill(&site, &server);
    site.write("reads.json", reads(&server.alice(), &server.operator()).to_string());
    site.write("checkpoint.txt", server.operator().get("/admin/v1/checkpoint").text);
    eventually("the segments were packed", || (log_bytes(&site) < 500_000).then_some(()));
    server.stop();
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(
        File::create_new(path).unwrap(),
        flate2::Compression::best(),
    ));
    archive.append_dir_all("docket-data", site.data("")).unwrap();
    ["reads.json", "checkpoint.txt"]
        .iter()
        .for_each(|name| archive.append_path_with_name(site.path(name), name).unwrap());
    archive.into_inner().unwrap().finish().unwrap();
}
