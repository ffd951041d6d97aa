//! The repo manager on real Git repositories, and what its tests make them with.

mod cli;
mod conformance;
mod corpus;
mod crashes;
mod edits;
mod files;
mod git;
mod governance;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

pub const PLAN_PATH: &str = "workplans/checkout.md";
pub const PLAN: &str = r#"---
id: SHOP-WP-7
type: workplan
title: "Checkout: retry payments"
status: active
state_hub_workstream_id: "0199d2c4-7b1e-7c52-9f0a-3d1c5e8b2a01"
---

## Add the `retry` queue

```task
id: SHOP-WP-7-T01
status: todo   # after the freeze
priority: high
state_hub_task_id: "0199d2c4-8c02-7e11-b6d4-71a9c0f3e502"
```

status: a line of prose

## Größe prüfen

```task
id: T02
status: waiting
depends_on: [T01]
```
"#;

const TASK_PATH: &str = "backlog/tasks/task-1 - Über uns.md";

fn task(id: &str, rest: &str) -> String {
    format!("---\nid: {id}\ntitle: About {id}\n{rest}\ncreated_date: 2026-01-02\n---\n\nstatus: To Do\n")
}

/// A repository that is worked on as a person would, with `git`.
pub struct Checkout(pub PathBuf);

impl Checkout {
    fn init(site: &Site, name: &str, options: &str) -> Self {
        let checkout = Self(site.path(name));
        fs::create_dir(&checkout.0).unwrap();
        checkout.git(&format!("init -q -b main {options}"));
        checkout
    }

    /// One of each layout, committed.
    pub fn shop(site: &Site) -> Self {
        Self::init(site, "shop", "").filled()
    }

    fn filled(self) -> Self {
        self.write(PLAN_PATH, PLAN)
            .write(TASK_PATH, task("TASK-1", "status: To Do"))
            .write("notes.txt", "one\n")
            .commit();
        self
    }

    fn command(&self) -> Command {
        let mut git = Command::new("git");
        git.current_dir(&self.0).env_clear().env("PATH", path_variable()).env("GIT_CONFIG_NOSYSTEM", "1");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "core.quotepath=off"]);
        git
    }

    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        Ran::of(self.command().args(arguments.split_whitespace())).ok().trim_end().to_owned()
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.0.join(path).parent().unwrap()).unwrap();
        fs::write(self.0.join(path), bytes).unwrap();
        self
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.join(path)).unwrap()
    }

    fn at(&self, revision: &str, path: &str) -> String {
        Ran::of(self.command().args(["cat-file", "blob", &format!("{revision}:{path}")])).ok()
    }

    pub fn commit(&self) -> String {
        self.git("add -A");
        self.git("commit -q -m by-hand");
        self.head()
    }

    fn head(&self) -> String {
        self.git("rev-parse HEAD")
    }

    fn commits(&self) -> usize {
        self.git("rev-list --count HEAD").parse().unwrap()
    }

    /// The lines that a commit removed and added.
    fn diff(&self, commit: &str) -> Vec<String> {
        let diff = self.git(&format!("show --format= -U0 {commit}"));
        let is_change = |line: &&str| {
            line.starts_with(['+', '-']) && !line.starts_with("+++") && !line.starts_with("--- ")
        };
        diff.lines().filter(is_change).map(String::from).collect()
    }

    /// Nothing is changed or staged, and nothing of Docket's is left behind.
    #[track_caller]
    fn assert_clean(&self) {
        assert_eq!(self.git("status --porcelain --ignored"), "");
        let own = fs::read_dir(self.0.join(self.git("rev-parse --git-dir"))).unwrap();
        let left: Vec<_> = own
            .map(|it| it.unwrap().file_name().into_string().unwrap())
            .filter(|it| it.starts_with("index."))
            .collect();
        assert_eq!(left, [""; 0]);
    }
}

fn write_script(path: &Path, body: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A server whose `git` first runs the shell script `on-SUBCOMMAND`, once, if the site has one.
fn serve_with_git_hooked(site: &Site) -> Server {
    let (real, hook) = (format!("PATH='{}' git", path_variable()), site.path("on-").display().to_string());
    let body = format!(
        "real() {{ {real} \"$@\"; }}\nif mv \"{hook}$1\" \"{hook}ran\" 2>/dev/null; then . \"{hook}ran\"; fi\n{real} \"$@\""
    );
    if !site.path("bin/git").exists() {
        write_script(&site.path("bin/git"), &body);
    }
    let path = format!("{}:{}", site.path("bin").display(), path_variable());
    site.start(site.command("serve --cards all --listen 127.0.0.1:0").env("PATH", path))
}

pub fn command(kind: &str, params: Value) -> Value {
    let key = docket::operation::new_uuid();
    json!({"command": {"type": format!("repo.{kind}"), "repo": {"slug": "shop"}, "params": params, "idempotency_key": key}})
}

fn set_status(id: &str, status: &str) -> Value {
    command("work.update_task_status", json!({"task_id": id, "status": status}))
}

/// A command with more members.
fn with(mut body: Value, members: Value) -> Value {
    body["command"].as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    body
}

fn forced(body: Value) -> Value {
    with(body, json!({"force": true, "reason": "it cannot wait"}))
}

impl Caller {
    #[track_caller]
    fn submit(&self, body: &Value) -> Reply {
        self.post("/repo/v0/commands", body)
    }

    #[track_caller]
    fn apply(&self, body: &Value) -> Value {
        let reply = self.submit(body).expect(200);
        assert_eq!([&reply["command"]["state"], &reply["evidence"]["status"]], ["applied"; 2]);
        reply
    }

    /// Registers a checkout under that slug, and indexes it.
    #[track_caller]
    pub fn add_repo(&self, slug: &str, checkout: &Checkout) {
        let steps = [
            ("register", json!({"slug": slug})),
            ("set_host_path", json!({"host_id": "local", "path": checkout.0})),
            ("reconcile", json!({})),
        ];
        for (kind, params) in steps {
            self.apply(&with(command(kind, params), json!({"repo": {"slug": slug}})));
        }
    }

    #[track_caller]
    fn data(&self, path: &str) -> Value {
        self.get(&format!("/repo/v0/{path}")).expect(200)["data"].clone()
    }

    #[track_caller]
    fn listed(&self, path: &str) -> Vec<Value> {
        self.all(&format!("/repo/v0/{path}{}limit=500", if path.contains('?') { '&' } else { '?' }), "cursor")
    }

    /// The open findings after a reconcile, each as `path:line rule`.
    fn findings(&self) -> Vec<String> {
        self.apply(&command("reconcile", json!({})));
        let gist = |it: &Value| {
            format!("{}:{} {}", it["path"].as_str().unwrap(), it["line"], it["rule"].as_str().unwrap())
        };
        let mut findings: Vec<_> =
            self.listed("repos/shop/findings?open_only=true").iter().map(gist).collect();
        findings.sort();
        findings
    }
}

impl Reply {
    /// Holds it to be the repo contract's error with those words, and gives the whole reply.
    #[track_caller]
    fn fails(self, status: u16, code: &str, saying: &str) -> Value {
        let error = &self.json["error"];
        let says_it = error["message"].as_str().is_some_and(|message| message.contains(saying));
        assert!(
            self.status == status && error["code"] == code && says_it,
            "expected {status} {code} {saying:?}: {}",
            self.text
        );
        assert_fits("repo.failure.v0", &self.json);
        self.json
    }
}

/// A server with the shop registered and indexed.
fn serving_shop(site: &Site) -> (Server, Caller, Checkout) {
    let (server, shop) = (site.serve(), Checkout::shop(site));
    let operator = server.operator();
    operator.add_repo("shop", &shop);
    (server, operator, shop)
}

fn sha(reply: &Value) -> &str {
    reply["evidence"]["git_sha"].as_str().unwrap()
}
