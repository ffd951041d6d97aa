//! After forgetting, the text cannot be had by any route, nor from anything left on the disk.

use std::fs;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::autonomy::Call;
use crate::support::embedded::Embedded;

/// Each stands in all the text of one thing.
const WORDS: [&str; 6] =
    ["inconversation", "inmemory", "inartifact", "inpromoted", "inowners", "inelsewhere"];

/// This many words are kept in a file, and not in the log.
const LARGE: usize = 4000;

/// Something of every family, and the requests that made it.
struct World {
    requests: Vec<(String, Value)>,
    memory: Value,
    artifact: Value,
}

impl World {
    fn made_by(alice: &Caller) -> Self {
        let mut requests = Vec::new();
        let mut make = |list: &str, body: Value| {
            requests.push((format!("/hux/v1/{list}"), body.clone()));
            alice.keyed(&(requests.len() - 1).to_string()).make(list, body)
        };
        let [talk, remembered, made, promoted, owned, elsewhere] = WORDS;
        let project = make("projects", json!({"name": owned, "description": owned, "tags": [owned]}));
        let source = make("sources", json!({"title": owned, "url": format!("https://example.com/{owned}")}));
        let passage = make("passages", json!({"source_id": source["id"], "text": owned, "locator": owned}));
        make("notebooks", json!({"question": owned}));
        make("conversations/c1/events", message(talk));
        make("conversations/c2/events", message(elsewhere));
        make("conversations", json!({"id": "c1", "title": talk, "tags": [talk]}));
        make("notebooks", json!({"question": talk, "notes": talk, "conversation_id": "c1"}));
        let cited = json!({"conversation_id": "c1", "message_id": "m", "claim": talk, "dedupe_key": talk, "passage_ids": [passage["id"]], "support": "supports"});
        make("citations", cited);
        make("approvals", Call::external("run", talk).approval_body());
        make("runs/other/stop", json!({"conversation_id": "c1", "reason": talk}));
        let texts = |word: &str| json!({"content": word, "topic": word, "kind": word, "reason": word, "source": word, "title": word, "type": word, "mime": word, "conversation_id": "c1"});
        let (memory, artifact, kept) = (
            make("memory", texts(remembered)),
            make("artifacts", texts(made)),
            make("artifacts", texts(promoted)),
        );
        alice.with("If-Match", 1).make("memory", json!({"content": remembered, "supersedes": memory["id"]}));
        alice.act("POST", &artifact, "/versions", json!({"content": made.repeat(LARGE)})).expect(201);
        alice.act("POST", &kept, "/promote", json!({"project_id": project["id"], "version": 1})).expect(200);
        Self { requests, memory, artifact }
    }

    /// All that the routes, retries, searches and exports give.
    fn told(&self, site: &Site, server: &Server) -> String {
        let (alice, mut told) = (server.alice(), String::new());
        for (key, (path, body)) in self.requests.iter().enumerate() {
            let again = alice.keyed(&key.to_string()).post(path, body).expect(200);
            told += &again.to_string();
            if again["schema"] == "hux.artifact.v1" {
                told.extend(
                    ["/diff", "/versions/1/content", "/versions/2/content"]
                        .map(|rest| alice.get(&(path_of(&again) + rest)).text),
                );
            }
        }
        let lists = "memory memory/retrieve projects conversations conversations/c1/events conversations/c2/events artifacts sources \
                     passages citations notebooks approvals runs runs/other/receipt audit privacy/export";
        told.extend(
            lists
                .split_whitespace()
                .map(|list| alice.get(&format!("/hux/v1/{list}")).expect(200).to_string()),
        );
        for word in WORDS {
            told.extend(
                ["memory/retrieve?q", "memory?topic"]
                    .map(|query| alice.get(&format!("/hux/v1/{query}={word}")).text),
            );
        }
        for line in site.docket("export --content --out -").ok().lines() {
            let line: Value = serde_json::from_str(line).unwrap();
            let content = line["content"].as_str().map(|content| BASE64_STANDARD.decode(content).unwrap());
            told += &(line.to_string() + &String::from_utf8_lossy(&content.unwrap_or_default()));
        }
        told + &site.server_log()
    }
}

/// Each sealed content of the log and each blob, with the position that it is bound to.
fn ciphertexts(site: &Site) -> Vec<(u64, Vec<u8>)> {
    let blobs =
        fs::read_dir(site.data("blobs")).unwrap().map(|file| (0, fs::read(file.unwrap().path()).unwrap()));
    let in_the_log = stored::records(site).into_iter().map(|record| (record.position, record.sealed));
    in_the_log.filter(|(_, sealed)| sealed.len() > 1).chain(blobs).collect()
}

/// What trying every key of the key file on them gives, going by `log-format/FORMAT.md` alone.
fn decrypted(site: &Site, ciphertexts: &[(u64, Vec<u8>)]) -> String {
    let mut plain = String::new();
    for slot in fs::read(site.data("keys/content.bin")).unwrap().chunks(64) {
        let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &slot[..32]).unwrap());
        for (position, sealed) in ciphertexts {
            let (nonce, mut rest) =
                (Nonce::try_assume_unique_for_key(&sealed[..12]).unwrap(), sealed[12..].to_vec());
            plain.extend(
                key.open_in_place(nonce, Aad::from(position.to_be_bytes()), &mut rest)
                    .map(|it| String::from_utf8_lossy(it)),
            );
        }
    }
    plain
}

fn words_in(text: &str) -> Vec<&'static str> {
    WORDS.into_iter().filter(|word| text.contains(word)).collect()
}

/// Makes the world, forgets by the route that `path` gives, and holds exactly `left` to remain.
fn assert_forgets(path: impl Fn(&World) -> String, left: &[&str]) -> Value {
    let site = Site::new();
    let server = site.serve();
    let world = World::made_by(&server.alice());
    server.alice().with("X-Hux-Subject", BOB).say("c1", "of another owner");
    server.stop();
    let before = ciphertexts(&site);
    assert_eq!(words_in(&decrypted(&site, &before)), WORDS);
    assert!(!WORDS.iter().any(|word| site.holds(word)));

    let server = site.start(site.command("serve --cards all --listen 127.0.0.1:0").env("RUST_LOG", "debug"));
    assert_eq!(words_in(&world.told(&site, &server)), WORDS);
    assert_eq!(site.docket("replay --check --json").json()["matches"], true);
    fs::write(site.path("earlier.txt"), server.operator().get("/admin/v1/checkpoint").text).unwrap();

    let path = path(&world);
    let reply = if path.starts_with("/admin") { server.operator() } else { server.alice() }
        .post(&path, &json!({}))
        .expect(200);
    assert_eq!(words_in(&decrypted(&site, &before)), left, "the files from before, with the keys from after");
    assert_eq!(words_in(&world.told(&site, &server)), left);
    assert_eq!(site.docket("replay --check --json").json()["matches"], true);
    site.docket("verify --checkpoint earlier.txt").ok();
    server.kill();

    fs::remove_dir_all(site.data("views")).unwrap();
    let server = site.serve();
    assert_eq!(words_in(&world.told(&site, &server)), left);
    assert_eq!(server.alice().with("X-Hux-Subject", BOB).history("c1")[0]["summary"], "of another owner");
    reply
}

fn all_but(gone: &str) -> Vec<&'static str> {
    WORDS.into_iter().filter(|word| *word != gone).collect()
}

#[test]
fn a_forgotten_memory_is_gone_with_its_edits() {
    let memory = assert_forgets(|world| path_of(&world.memory) + "/forget", &all_but("inmemory"));
    assert_eq!((&memory["status"], &memory["erased"]), (&json!("forgotten"), &json!(true)));
}

#[test]
fn a_forgotten_artifact_is_gone_with_all_its_versions() {
    let artifact = assert_forgets(|world| path_of(&world.artifact) + "/forget", &all_but("inartifact"));
    assert_eq!((artifact.get("versions"), &artifact["erased"]), (None, &json!(true)));
}

fn counts(receipt: &Value) -> [usize; 3] {
    ["memory_ids", "artifact_ids", "promoted_artifact_ids"].map(|ids| receipt[ids].as_array().unwrap().len())
}

#[test]
fn a_forgotten_conversation_takes_its_memories_and_unpromoted_artifacts_along() {
    let receipt = assert_forgets(
        |_| "/hux/v1/conversations/c1/forget".into(),
        &["inpromoted", "inowners", "inelsewhere"],
    );
    assert_eq!((&receipt["conversations"], counts(&receipt)), (&json!(1), [2, 1, 1]));
}

#[test]
fn an_erased_owner_has_nothing_left_whoever_asked_for_it() {
    for path in ["/hux/v1/privacy/erase".to_owned(), format!("/admin/v1/subjects/slot-1/{ALICE}/erase")] {
        let receipt = assert_forgets(|_| path.clone(), &[]);
        assert_eq!((&receipt["conversations"], counts(&receipt)), (&json!(2), [2, 2, 0]));
    }
}

#[test]
#[ignore = "needs strace"]
fn an_erasure_that_a_kill_cut_short_is_finished_with_its_blobs_at_the_next_start() {
    let site = Site::new();
    let server = site.serve();
    let world = World::made_by(&server.alice());
    server.stop();
    // The records reach the disk, and SIGKILL comes in place of the second write to the file of keys.
    let mut strace = Command::new("strace");
    strace.args("-f -qq -o /dev/null -e trace=pwrite64 -e inject=pwrite64:signal=KILL:when=2 -P".split(' '));
    strace.arg(site.data("keys/content.bin")).arg(BINARY).current_dir(site.path(""));
    let server = site.start(strace.args("serve --cards all --listen 127.0.0.1:0".split(' ')));
    server.alice().try_send("POST", "/hux/v1/privacy/erase", b"").unwrap_err();
    eventually("it has died", || docket::store::Folder::new(site.data("")).lock().ok());
    let blobs: Vec<_> = fs::read_dir(site.data("blobs"))
        .unwrap()
        .map(|file| (0, fs::read(file.unwrap().path()).unwrap()))
        .collect();
    assert_eq!(words_in(&decrypted(&site, &blobs)), ["inartifact"]);

    let server = site.serve();
    assert!(fs::read(site.data("keys/content.bin")).unwrap().iter().all(|byte| *byte == 0));
    assert_eq!(
        (fs::read_dir(site.data("blobs")).unwrap().count(), words_in(&world.told(&site, &server)).len()),
        (0, 0)
    );
    assert_eq!(server.alice().each("approvals?limit=9", "/status"), json!(["cancelled"]));
}

#[test]
fn an_owners_export_has_all_that_is_theirs_and_nothing_else() {
    let site = Site::new();
    let server = site.serve();
    World::made_by(&server.alice());
    server.alice().with("X-Hux-Subject", BOB).say("c1", "of another owner");
    let by_operator = server.operator().get(&format!("/admin/v1/subjects/slot-1/{ALICE}/export")).expect(200);
    let export = server.alice().get("/hux/v1/privacy/export").expect(200);
    assert_eq!(export, by_operator);
    let text = export.to_string();
    assert!(
        words_in(&text) == WORDS
            && text.contains(&BASE64_STANDARD.encode("inpromoted"))
            && !text.contains("another owner")
    );
}

#[test]
fn the_sweep_forgets_what_has_been_idle_for_too_long() {
    const DAY: i64 = 86_400;
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    let (alice, bob) = (server.alice(), server.alice().with("X-Hux-Subject", BOB));
    assert_eq!(alice.get("/hux/v1/privacy/policy").expect(200)["revision"], 0);
    (0..70).for_each(|n| drop(alice.say(&format!("old-{n}"), "s")));
    let memory = alice.make("memory", json!({"content": "c", "conversation_id": "old-0"}));
    [&alice, &bob].into_iter().for_each(|owner| drop(owner.say("lively", "s")));
    alice.put("/hux/v1/privacy/policy", &json!({"retention_days": 30})).expect(201);
    server.pass_seconds(20 * DAY);
    alice.say("lively", "s");

    let server = server.restart(&site);
    server.pass_seconds(11 * DAY);
    let (alice, bob) = (server.alice(), server.alice().with("X-Hux-Subject", BOB));
    let receipts = || {
        server
            .records("family=privacy")
            .iter()
            .filter(|it| it["data"]["state"]["cause"] == "retention")
            .count()
    };
    eventually("the sweep has run", || (receipts() == 70).then_some(()));
    assert_eq!(
        (&alice.history("old-69")[0]["erased"], &alice.again(&memory)["status"]),
        (&json!(true), &json!("forgotten"))
    );
    assert!([&alice, &bob].iter().all(|owner| owner.history("lively")[0]["summary"] == "s"));
}

#[test]
fn the_policy_says_when_the_sweep_is_over_two_days_late() {
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    server.controls.timers_are_off.store(true, SeqCst);
    let server = server.restart(&site);
    let is_stale =
        |server: &Embedded| server.alice().get("/hux/v1/privacy/policy").json["audit_stale"] == true;
    server.alice().put("/hux/v1/privacy/policy", &json!({"retention_days": 30})).expect(201);
    server.pass_seconds(2 * 86_400);
    assert!(!is_stale(&server));
    server.pass_seconds(1);
    assert!(is_stale(&server));

    server.controls.timers_are_off.store(false, SeqCst);
    let server = server.restart(&site);
    eventually("the sweep has caught up", || (!is_stale(&server)).then_some(()));
}

#[test]
fn after_a_clock_that_was_far_ahead_the_sweep_goes_on_and_the_policy_says_that_it_cannot_be_on_time() {
    const TEN_YEARS: i64 = 315_360_000;
    let site = Site::new();
    let server = Embedded::at_noon(&site);
    server.alice().say("old", "s");
    server.pass_seconds(TEN_YEARS);
    server.alice().say("new", "s");
    server.pass_seconds(30 * 86_400 - TEN_YEARS);
    let policy = server.alice().put("/hux/v1/privacy/policy", &json!({"retention_days": 1})).expect(201);
    assert_eq!(policy["audit_stale"], true);
    eventually("the sweep has run", || (server.alice().history("old")[0]["erased"] == true).then_some(()));
}
