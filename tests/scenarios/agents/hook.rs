use super::*;

/// A host, with its payloads as its own types and source have them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Host {
    Claude,
    Hermes,
}

pub(super) const HOSTS: [Host; 2] = [Host::Claude, Host::Hermes];

impl Host {
    pub fn name(self) -> &'static str {
        self.pick("claude-code", "hermes")
    }

    pub fn pick<T>(self, claude: T, hermes: T) -> T {
        if self == Self::Claude { claude } else { hermes }
    }

    fn call(self, tool: &str, input: Value) -> Value {
        self.pick(
            json!({"session_id": "s1", "transcript_path": "/t.jsonl", "cwd": "/srv/shop", "hook_event_name": "PreToolUse",
                "tool_name": tool, "tool_input": input, "tool_use_id": "call-1"}),
            json!({"hook_event_name": "pre_tool_call", "tool_name": tool, "tool_input": input, "session_id": "s1", "cwd": "/srv/shop",
                "extra": {"task_id": "t", "tool_call_id": "call-1", "turn_id": "1"}}),
        )
    }

    pub fn read(self, path: &str) -> Value {
        self.call(self.pick("Read", "read_file"), json!({self.pick("file_path", "path"): path}))
    }

    pub fn shell(self, command: &str) -> Value {
        self.call(self.pick("Bash", "terminal"), json!({"command": command}))
    }

    /// What the host makes of it: `pass`, `allow`, or why it is blocked. Hermes 0.19 ignores the exit code.
    pub fn verdict(self, hook: Child) -> String {
        let Ran { code, stdout, stderr } = Ran::at_the_end_of(hook);
        let reply: Value =
            if stdout.is_empty() { Value::Null } else { serde_json::from_str(&stdout).unwrap() };
        let claudes = &reply["hookSpecificOutput"];
        match self {
            Self::Claude if code == Some(2) => stderr,
            Self::Claude if claudes["permissionDecision"] == "deny" => {
                claudes["permissionDecisionReason"].to_string()
            }
            Self::Claude if claudes["permissionDecision"] == "allow" => "allow".into(),
            Self::Hermes if reply["action"] == "block" => reply["message"].to_string(),
            _ => format!("pass{stdout}{stderr}"),
        }
    }

    fn start(self, site: &Site, wait: u64, payload: &Value) -> Child {
        start(&mut site.command(&format!("hook --host {} --wait {wait}", self.name())), &payload.to_string())
    }

    fn ask(self, site: &Site, payload: &Value) -> String {
        self.verdict(self.start(site, 0, payload))
    }
}

#[track_caller]
pub(super) fn assert_blocked(verdict: String, saying: &str) {
    assert!(verdict.contains(saying) && !verdict.starts_with("pass"), "expected {saying:?}: {verdict}");
}

#[test]
fn a_read_passes_and_a_push_waits_for_a_human_and_then_passes_once() {
    for host in HOSTS {
        let site = Site::new();
        let server = site.serve();
        let (me, push) = (server.local_owner(), host.shell("cargo test && git push origin main"));
        assert_eq!(host.ask(&site, &host.read("src/main.rs")), "pass");

        let mut waiting = host.start(&site, 20, &push);
        let approval = me.pending();
        assert_eq!([&approval["external"], &approval["verified"]], [true; 2]);
        assert_eq!(
            (&approval["capability"], &approval["request"]["arguments"]),
            (&json!("git_push"), &push["tool_input"])
        );
        assert!(waiting.try_wait().unwrap().is_none());
        me.decide("always");
        assert_eq!(host.verdict(waiting), host.pick("allow", "pass"));

        // No answer is a no, and a late one still holds, for that call alone.
        assert_blocked(host.verdict(host.start(&site, 1, &push)), "none came in 1 seconds");
        me.decide("once");
        assert_blocked(host.ask(&site, &host.shell("git push --force")), "docket approvals approve apr_");
        let mut elsewhere = site.command(&format!("hook --host {} --wait 0", host.name()));
        assert_blocked(
            host.verdict(start(elsewhere.env("CLAUDE_PROJECT_DIR", "/srv"), &push.to_string())),
            "approval",
        );
        me.decide("deny");
        assert_eq!(host.ask(&site, &push), host.pick("allow", "pass"));

        let waiting = host.start(&site, 20, &host.shell("git push --force"));
        me.decide("deny");
        assert_blocked(host.verdict(waiting), "a human denied it");
        me.post("/hux/v1/runs/s1/stop", &json!({"conversation_id": "s1"})).expect(201);
        assert_blocked(host.ask(&site, &host.read("a")), "the run was stopped");
    }
}

#[test]
fn whatever_goes_wrong_blocks_the_call_and_says_why() {
    let site = Site::new();
    let server = site.serve();
    let hook = |host: Host| site.command(&format!("hook --wait 0 --host {}", host.name()));
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    for host in HOSTS {
        let (read, other) =
            (host.read("a").to_string(), host.pick(Host::Hermes, Host::Claude).read("a").to_string());
        for (input, saying) in [
            ("", "cannot be read"),
            ("[]", "no hook_event_name"),
            (&deep, "cannot be read"),
            (&other, "is not an event of --host"),
            (&read.replace("tool_name", "name"), "no tool_name"),
        ] {
            assert_blocked(host.verdict(start(&mut hook(host), input)), saying);
        }
        assert_blocked(
            host.verdict(start(hook(host).env("DOCKET_KEY", "dkt_wrong"), &read)),
            "not one of this store's",
        );
    }

    server.signal(rustix::process::Signal::STOP);
    let hung = HOSTS.map(|host| (host, host.start(&site, 0, &host.read("a"))));
    hung.into_iter().for_each(|(host, hook)| assert_blocked(host.verdict(hook), "Docket could not decide"));
    let url = server.url.clone();
    server.kill();
    for host in HOSTS {
        assert_blocked(host.ask(&site, &host.read("a")), "no server is running");
        let by_url =
            start(hook(host).env("DOCKET_URL", &url).env("DOCKET_KEY", "k"), &host.read("a").to_string());
        assert_blocked(host.verdict(by_url), "cannot reach the server");
    }
}

#[test]
fn the_policys_rules_grants_and_folders_hold() {
    let (site, host) = (Site::new(), Host::Claude);
    let server = site.serve();
    std::fs::create_dir(site.path("shop")).unwrap();
    std::os::unix::fs::symlink("/etc/new-file", site.path("shop/link")).unwrap();
    let (me, shop) = (server.local_owner(), std::fs::canonicalize(site.path("shop")).unwrap());
    let rules = json!([{"tool": "Bash", "pattern": "^make ship", "capability": "shell", "external": true}, {"tool": "mcp__docs__*", "capability": "web_search"}]);
    let grants =
        json!([{"capability": "network", "decision": "deny"}, {"capability": "deploy", "decision": "deny"}]);
    me.set_policy("global", json!({"level": "autonomous", "rules": rules, "grants": grants, "budgets": {"scope": {"paths": [shop]}}}));
    for (mut call, expected) in [
        (host.shell("cargo test"), "pass"),
        (host.shell("ls; make ship"), "needs a human's approval"),
        (host.shell("ls; curl example.com"), "the policy denies shell or network"),
        (host.shell("git push; kubectl apply -f a"), "the policy denies"),
        (host.call("mcp__docs__search", json!({})), "pass"),
        (host.call("mcp__mail__send", json!({})), "needs a human's approval"),
        (host.read("notes/a.md"), "pass"),
        (host.call("patch", json!({"patch": "*** Begin Patch\n*** Update File: a.py"})), "pass"),
        (
            host.call("patch", json!({"path": "a.py", "patch": "*** Move File: a.py -> ../a.py"})),
            "outside the folders",
        ),
        (host.read("../secrets"), "outside the folders"),
        (host.call("Write", json!({"file_path": "link", "content": "x"})), "outside the folders"),
        (host.call("Glob", json!({"pattern": "/etc/*"})), "outside the folders"),
    ] {
        call["cwd"] = json!(shop);
        let verdict = host.ask(&site, &call);
        assert!(verdict.contains(expected), "{call}: {verdict}");
    }
    let unclosed =
        json!({"level": "safe", "rules": [{"tool": "Bash", "pattern": "(", "capability": "shell"}]});
    me.put("/hux/v1/policies/conversation:c1", &unclosed).refused(422, "unprocessable", "rules[0].pattern");
}

#[test]
fn calls_results_and_tokens_are_recorded_and_what_nothing_meters_says_so() {
    let site = Site::new();
    let server = site.serve();
    let me = server.local_owner();
    for host in HOSTS {
        let tell = |mut payload: Value, changes: Value| {
            payload.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
            let mut hook = site.command(&format!("hook --host {}", host.name()));
            hook.env("DOCKET_CONVERSATION_ID", host.name())
                .env("DOCKET_RUN_ID", format!("run-{}", host.name()));
            assert_eq!(host.verdict(start(&mut hook, &payload.to_string())), "pass");
        };
        let (call, long) = (host.read("a.txt"), "é".repeat(400_000));
        tell(call.clone(), json!({}));
        tell(call.clone(), host.pick(
            json!({"hook_event_name": "PostToolUse", "tool_response": {"text": long}, "duration_ms": 7}),
            json!({"hook_event_name": "post_tool_call", "extra": {"result": long, "status": "ok", "duration_ms": 7, "error_message": null}}),
        ));
        let history = me.history(host.name());
        assert_eq!(column(&history, "/kind"), json!(["tool.call", "tool.result"]));
        assert_eq!(history[0]["detail"]["arguments"], call["tool_input"]);
        assert_eq!(
            (&history[1]["detail"]["ok"], &history[1]["detail"]["duration_ms"]),
            (&json!(true), &json!(7))
        );

        tell(call.clone(), host.pick(
            json!({"agent_id": "a1"}),
            json!({"hook_event_name": "post_api_request", "tool_name": null, "extra": {"usage": {"total_tokens": 1200}}}),
        ));
        let budget = me.get(&format!("/hux/v1/runs/run-{}/budget", host.name())).expect(200);
        let found = json!([budget["unmetered"], budget["spent"]["tokens"], budget["spent"]["subagents"]]);
        assert_eq!(
            found,
            host.pick(json!([["tokens", "spend_micros"], 0, 1]), json!([["spend_micros"], 1200, 0]))
        );
    }
}

#[test]
fn a_subagents_end_and_a_result_that_is_cut_through_an_emoji_are_recorded() {
    let site = Site::new();
    let server = site.serve();
    for event in [
        r#""PostToolUse", "tool_name": "Bash", "tool_response": "\\ud83d \ud83d\ude00 \ud83d""#,
        r#""SubagentStop""#,
    ] {
        let payload = format!(r#"{{"session_id": "s1", "agent_id": "a1", "hook_event_name": {event}}}"#);
        assert_eq!(
            Host::Claude.verdict(start(&mut site.command("hook --host claude-code"), &payload)),
            "pass"
        );
    }
    assert_eq!(server.local_owner().history("s1")[0]["detail"]["output"], "\\ud83d 😀 \u{fffd}");
    assert_eq!(server.local_owner().get("/hux/v1/runs/s1:a1").expect(200)["status"], "completed");
}
