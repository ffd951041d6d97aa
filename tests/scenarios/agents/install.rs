use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::hook::{HOSTS, Host, assert_blocked};
use super::*;

const CLAUDE: &str = "\u{feff}{\r\n\t\"model\": \"opus\",\r\n\t\"hooks\": {\"PreToolUse\": [{\"matcher\": \"Bash\", \"hooks\": [{\"type\": \"command\", \"command\": \"mine.sh\"}]}]},\r\n\t\"big\": 1.50\r\n}\r\n";
const HERMES: &str =
    "# my model\nmodel: opus\nhooks:\n  pre_tool_call:\n    - command: mine.sh  # mine\nbig: 1.50\n";

#[test]
fn install_adds_a_hook_that_blocks_and_keeps_the_rest_of_the_settings() {
    for host in HOSTS {
        let site = Site::new();
        let server = site.serve();
        let (home, before) = (site.path("my home's"), host.pick(CLAUDE, HERMES));
        let file = home.join(host.pick(".claude/settings.json", ".hermes/config.yaml"));
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, before).unwrap();
        let docket = |command: &str| {
            Ran::of(site.command(&format!("hook {command} --host {}", host.name())).env("HOME", &home))
        };
        docket("doctor").fails(1, "docket hook install");

        docket("install --wait 5").ok();
        let installed = docket("install --wait 0 --json").json();
        let (text, key_file) = (fs::read_to_string(&file).unwrap(), installed["key_file"].as_str().unwrap());
        let mut rest = text.chars();
        assert!(
            before.trim_start_matches('\u{feff}').chars().all(|letter| rest.any(|it| it == letter)),
            "{text}"
        );
        assert_eq!(
            (
                text.matches("hook --host").count(),
                fs::metadata(key_file).unwrap().permissions().mode() & 0o777
            ),
            (host.pick(6, 5), 0o600)
        );
        let keys = server.operator().all("/admin/v1/keys?limit=9", "cursor");
        assert_eq!(
            (keys.len(), &keys[3]["trust"], &keys[3]["subject"]),
            (4, &json!("worker"), &json!("usr_0000000000000001"))
        );
        assert!(!docket("doctor").ok().contains("FAIL"));
        assert_eq!(server.local_owner().get("/hux/v1/approvals").json["items"], json!([]));

        let settings: Value =
            host.pick(serde_json::from_str(&text).ok(), serde_saphyr::from_str(&text).ok()).unwrap();
        let pointer = host.pick("/hooks/PreToolUse/1/hooks/0/command", "/hooks/pre_tool_call/1/command");
        let command = settings.pointer(pointer).unwrap().as_str().unwrap();
        let as_the_host = |command: &str, call: Value| {
            host.verdict(start(Command::new("sh").args(["-c", command]), &call.to_string()))
        };
        assert_eq!(as_the_host(command, host.read("a")), "pass");
        assert_blocked(as_the_host(command, host.shell("git push")), "approval");
        assert_blocked(
            as_the_host(&command.replace(BINARY, "/gone"), host.read("a")),
            host.pick("/gone", "could not be asked"),
        );

        fs::write(&file, text.replace("300", "5")).unwrap();
        assert!(
            docket("doctor").fails(1, "is not sound").contains("FAIL  it answers before the host gives up")
        );
        fs::write(&file, text).unwrap();
        server.stop();
        assert!(docket("doctor").fails(1, "is not sound").contains("no server is running"));
    }
}

#[test]
fn settings_that_cannot_be_read_are_left_alone() {
    let site = Site::new();
    for (host, text, saying) in [
        (Host::Claude, "{\"a\": ", "line 1"),
        (Host::Claude, "{\"hooks\": []}", "not a map"),
        (Host::Claude, "{\"a\": 1\n\"b\": 2}", "line 2"),
        (Host::Hermes, "- a", "not a map"),
    ] {
        site.write("settings", text);
        let mut install = site.command(&format!("hook install --host {} --settings settings", host.name()));
        Ran::of(install.env("HOME", site.path(""))).fails(1, saying);
        assert_eq!(fs::read_to_string(site.path("settings")).unwrap(), text);
    }
    assert!(!site.data("").exists());
}

#[test]
fn install_makes_no_store_and_takes_a_worker_key_that_it_is_given() {
    let (site, elsewhere) = (Site::new(), Site::new());
    let server = site.serve();
    let install = |options: &str| {
        Ran::of(elsewhere.command(&format!("hook install --json{options}")).env("HOME", elsewhere.path("")))
    };
    install("").fails(1, "holds no store");
    let key = site.docket(&format!("key add agent --trust worker --tenant slot-1 --subject {ALICE}")).ok();
    elsewhere.write("docket.key", &key);
    let installed = install(&format!(" --url {} --key-file docket.key", server.url)).json();
    assert_eq!(fs::read_to_string(installed["key_file"].as_str().unwrap()).unwrap(), key);
    assert!(!elsewhere.data("").exists());
}
