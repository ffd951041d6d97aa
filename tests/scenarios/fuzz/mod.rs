//! Seeded mutations of good input, for all that Docket parses itself. `DOCKET_FUZZ=1000` runs that many times more.

mod targets;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use docket::store::Folder;
use docket::store::log::{Log, RedbLog};
use pollster::block_on;
use rand::prelude::*;

use crate::autonomy::Call;
use crate::support::*;

const PIECES: &str = "\n|\r\n|\r|\t| |  |\0|\u{feff}|é|\u{2028}|\u{85}|\"|'|`|\\|\\\n|{|}|[|]|(|)|$(|:|: |,|#| #|&a |*a|!!|? |- |>|<<|<<E\n|;|&&|---\n|...\n|```\n|```task\n|status: |id: |null|0|-1|18446744073709551615|99999999999999999999|\"data\":{}|\"content\":";

fn mutated(good: &[impl AsRef<[u8]>], random: &mut StdRng) -> Vec<u8> {
    let mut bytes = good.choose(random).unwrap().as_ref().to_vec();
    for _ in 0..random.random_range(1..5) {
        let (at, other) = (random.random_range(0..=bytes.len()), good.choose(random).unwrap().as_ref());
        let (end, from) = (
            bytes.len().min(at + [0, 1, 4, 40].choose(random).unwrap()),
            random.random_range(0..other.len()),
        );
        let new = match random.random_range(0..6) {
            0 => Vec::new(),
            1 => vec![random.random()],
            2 => other[from..].iter().take(random.random_range(1..80)).copied().collect(),
            _ => PIECES.split('|').chain(["|"]).choose(random).unwrap().into(),
        };
        bytes.splice(at..end, new);
    }
    bytes
}

fn turns(usual: usize) -> usize {
    usual * std::env::var("DOCKET_FUZZ").map_or(1, |times| times.parse().unwrap())
}

fn fuzz(good: &[impl AsRef<[u8]>], usual_turns: usize, target: impl Fn(&[u8])) {
    let mut random = StdRng::seed_from_u64(1);
    let mutations = (0..turns(usual_turns)).map(|_| mutated(good, &mut random));
    for input in good.iter().map(|it| it.as_ref().to_vec()).chain(mutations) {
        assert!(
            catch_unwind(AssertUnwindSafe(|| target(&input))).is_ok(),
            "it failed on b\"{}\"",
            input.escape_ascii()
        );
    }
}

/// Two segments, one of them packed, with records of many types.
fn busy_site() -> Site {
    let site = Site::with_settings("segment_bytes = 8000");
    let server = site.serve();
    server.alice().approve(&Call::external("r1", "x"), "once");
    server.worker().gate(&Call::external("r1", "x"));
    server.alice().post("/hux/v1/memory", &json!({"content": "c", "conversation_id": "c1"})).expect(201);
    server.alice().keyed("k").say("c2", "s");
    server.alice().post("/hux/v1/conversations/c1/forget", &json!({})).expect(200);
    site.docket("export --out all.jsonl --content").ok();
    site.docket("export --out some.jsonl --family activity").ok();
    site.docket("backup --out backup").ok();
    server.stop();
    site
}

#[test]
fn task_files_and_their_edits() {
    let files = [
        "---\nid: T-1\ntitle: 'Größe: a'\nstatus: To Do # why\ndependencies: [T-2, \"T-3\"]\nlabels:\n- a\n---\n\ntext\n",
        "---\r\nid: W-1\r\nstatus: open\r\n---\r\n# é\r\n```task\r\nid: T1\r\nblocking_reason: >-\r\n  two\r\n  lines\r\nstatus: \"waiting\"\r\n```\r\n",
        "---\nid: W-2\n---\n- item\n\n  ```task\n  {id: T2, status: open}\n  ```\n~~~task\nid: &a T3\ntitle: *a\nstatus:\n~~~\n",
    ];
    fuzz(&files, 1500, targets::task_file);
    // After the lone CR, a field that is added falls outside the block.
    targets::task_file(b"---\nid: W-2\n---\n- item\n\n  ```task\n  \rid: T2, status: open}\n  ```\n");
}

#[test]
fn checkpoints_and_their_keys() {
    let key = &targets::KEY;
    fuzz(
        &[key.sign(&targets::signed()), key.verifier().to_string(), key.to_secret_text()],
        1500,
        targets::checkpoint,
    );
}

#[test]
fn exports_and_records() {
    let site = busy_site();
    let key = fs::read_to_string(site.data("keys/log.pub")).unwrap().trim().parse().unwrap();
    let exports = ["all.jsonl", "some.jsonl"].map(|name| fs::read(site.path(name)).unwrap());
    let originals = exports.each_ref().map(|export| targets::export(export, &key).unwrap());
    fuzz(&exports, 300, |bytes| {
        assert!(targets::export(bytes, &key).is_none_or(|lines| originals.contains(&lines)))
    });
    fuzz(&originals[0][0], 5000, targets::record);
}

#[test]
fn a_damaged_segment_gives_its_own_records_or_an_error() {
    let (site, mut random) = (busy_site(), StdRng::seed_from_u64(1));
    for folder in ["docket-data", "backup"].map(|name| Folder::new(site.path(name))) {
        let read =
            || block_on(RedbLog::read_only(&folder).unwrap().read(None, &[1, 2, 3, 4, 5, 6], usize::MAX));
        let (path, original) = (folder.log().join(format!("{:020}.redb", 1)), read().unwrap());
        let good = fs::read(&path).unwrap();
        let used: Vec<_> = (0..good.len())
            .filter(|at| good[at.saturating_sub(4)..=*at].iter().any(|byte| *byte != 0))
            .collect();
        for _ in 0..turns(150) {
            let (mut damaged, at) = (good.clone(), *used.choose(&mut random).unwrap());
            damaged[at] ^= random.random_range(1..=255);
            fs::write(&path, damaged).unwrap();
            assert!(read().ok().is_none_or(|entries| entries == original), "byte {at}");
        }
    }
}

#[test]
fn shell_commands() {
    let commands = [
        "cd shop && cargo test 2>&1 | tail -3; FOO=1 env -i sudo -u a git -C . status",
        "for f in *.rs; do echo \"$(wc -l \"$f\")\" `date` >> out; done",
        "cat <<'EOF' | sh -c 'kubectl get pods'\ntext\nEOF\nxargs -I{} find . -exec rm {} \\; # é",
    ];
    fuzz(&commands, 3000, targets::shell);
}

#[test]
fn request_bodies_and_their_secrets() {
    let bodies = [
        r#"{"a":[1,-0.5e9,"\u00e9\n",null],"password":"hunter2","env":[{"name":"API_KEY","value":"é"}]}"#,
        r#"["curl -u a:b https://u:p@h/?token=abc123def456", "Authorization: Bearer abc123def456ghi", "pwd = 'é'"]"#,
    ];
    fuzz(&bodies, 3000, targets::body);
}
