//! The work index and writebacks, beside Backlog.md's command line and a bare `git commit`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::docket::Docket;
use crate::http::{Connection, Request};
use crate::process::output_of;
use crate::workload;

const BACKLOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/node/node_modules/.bin/backlog");
const GENERATED_TASKS: usize = 10_000;
const TURNS: usize = 15;

struct Checkout(TempDir);

impl Checkout {
    fn filled_by(fill: impl FnOnce(&Path) -> anyhow::Result<()>) -> anyhow::Result<Self> {
        let checkout = Self(TempDir::new()?);
        fill(checkout.0.path())?;
        for step in [
            "init -q",
            "config user.name Bench",
            "config user.email bench@example.com",
            "config gc.auto 0",
            "add -A",
            "commit -q -m tasks",
            // Packed, as a clone is.
            "gc -q",
            "config core.fsync all",
        ] {
            checkout.run("git", step.split(' '))?;
        }
        // Git reads every file that is as new as its index, until the index is written again.
        std::thread::sleep(Duration::from_secs(1));
        checkout.run("git", ["status"]).map(|_| checkout)
    }

    fn of_backlog_md(archive: &Path) -> anyhow::Result<Self> {
        Self::filled_by(|root| {
            output_of(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(root))?;
            let config = root.join("backlog/config.yml");
            // It must commit as Docket does, and is spared its look at remotes and other branches.
            let ours =
                [("auto_commit", true), ("remote_operations", false), ("check_active_branches", false)];
            let old = fs::read_to_string(&config)?;
            let kept = old.lines().filter(|line| !ours.iter().any(|(name, _)| line.starts_with(name)));
            let lines = kept.map(String::from).chain(ours.map(|(name, value)| format!("{name}: {value}")));
            Ok(fs::write(config, lines.collect::<Vec<_>>().join("\n"))?)
        })
    }

    fn generated() -> anyhow::Result<Self> {
        Self::filled_by(|root| {
            fs::create_dir_all(root.join("backlog/tasks"))?;
            let body = "- [ ] Something that must hold when the task is done\n".repeat(40);
            (1..=GENERATED_TASKS).try_for_each(|n| {
                let needs = if n % 10 == 0 { format!("TASK-{}", n / 2) } else { String::new() };
                let text = format!(
                    "---\nid: TASK-{n}\ntitle: Task number {n}\nstatus: To Do\ndependencies: [{needs}]\n---\n\n{body}"
                );
                Ok(fs::write(root.join(format!("backlog/tasks/task-{n}.md")), text)?)
            })
        })
    }

    fn run<'a>(&self, program: &str, arguments: impl IntoIterator<Item = &'a str>) -> anyhow::Result<String> {
        output_of(Command::new(program).args(arguments).current_dir(&self.0))
    }

    fn commits(&self) -> anyhow::Result<usize> {
        Ok(self.run("git", ["rev-list", "--count", "HEAD"])?.parse()?)
    }

    fn commit_by_hand(&self, path: &str, turn: usize) -> anyhow::Result<String> {
        let file = self.0.path().join(path);
        fs::write(&file, fs::read_to_string(&file)?.replacen("\ntitle:", &format!("\n# {turn}\ntitle:"), 1))?;
        self.run("git", ["commit", "-q", "-m", "by hand", "--only", path])
    }
}

/// Prints the median of the milliseconds that each turn gives, and returns it.
async fn median(name: &str, mut turn: impl AsyncFnMut(usize) -> anyhow::Result<f64>) -> anyhow::Result<f64> {
    let mut times = Vec::new();
    for number in 0..TURNS {
        times.push(turn(number).await?);
    }
    times.sort_by(f64::total_cmp);
    println!("| {name} | {:.1} |", times[TURNS / 2]);
    Ok(times[TURNS / 2])
}

async fn milliseconds<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<f64> {
    let started = Instant::now();
    work.await.map(|_| started.elapsed().as_secs_f64() * 1000.0)
}

fn status(turn: usize) -> &'static str {
    ["In Progress", "To Do"][turn % 2]
}

async fn submit(connection: &mut Connection, kind: &str, params: Value) -> anyhow::Result<Value> {
    let body = json!({"command": {"type": kind, "repo": {"slug": "bench"}, "params": params}}).to_string();
    let request = Request {
        method: "POST",
        path: "/repo/v0/commands",
        subject: &workload::subject(0),
        idempotency_key: &workload::random_key(),
        body: &body,
    };
    Ok(serde_json::from_slice(connection.call(request, 200).await?)?)
}

/// Docket's figures on one checkout: a full index, and a writeback by HTTP and by the command line.
async fn docket_on(binary: &Path, checkout: &Checkout, (id, path): (&str, &str)) -> anyhow::Result<[f64; 3]> {
    let add =
        ["repo", "add", checkout.0.path().to_str().context("the path is not UTF-8")?, "--slug", "bench"];
    let index = median("`docket repo add`: register and index all, into an empty store", async |_| {
        let docket = Docket::start(binary)?;
        milliseconds(async { docket.run(add) }).await
    })
    .await?;

    let docket = Docket::start(binary)?;
    docket.run(add)?;
    let (mut connection, commits) = (docket.connect_as_operator().await?, checkout.commits()?);
    median("`docket work list`", async |_| milliseconds(async { docket.run(["work", "list"]) }).await)
        .await?;
    let by_http = median("status writeback, HTTP", async |turn| {
        let params = json!({"task_id": id, "status": status(turn)});
        milliseconds(submit(&mut connection, "repo.work.update_task_status", params)).await
    })
    .await?;
    let by_command_line = median("status writeback, `docket work status`", async |turn| {
        milliseconds(async { docket.run(["work", "status", id, status(TURNS + turn)]) }).await
    })
    .await?;
    ensure!(checkout.commits()? == commits + 2 * TURNS, "a writeback made no commit");

    median("reconcile after a commit to one file, HTTP", async |turn| {
        checkout.commit_by_hand(path, turn)?;
        milliseconds(async {
            let reply = submit(&mut connection, "repo.reconcile", json!({})).await?;
            ensure!(reply["result"]["parsed"].as_u64() <= Some(1), "it parsed more than the one file");
            Ok(())
        })
        .await
    })
    .await?;
    median("`git commit --only` of one file, with `core.fsync=all`", async |turn| {
        milliseconds(async { checkout.commit_by_hand(path, turn) }).await
    })
    .await?;
    Ok([index, by_http, by_command_line])
}

pub async fn measure(binary: &Path, corpus: Option<PathBuf>) -> anyhow::Result<()> {
    match corpus {
        Some(corpus) => beside_backlog_md(binary, &corpus.join("backlog-md.tar.gz")).await?,
        None => eprintln!("Backlog.md is left out, since DOCKET_CORPUS is not set"),
    }
    println!("| {GENERATED_TASKS} generated tasks | ms |\n|---|---|");
    docket_on(binary, &Checkout::generated()?, ("TASK-5000", "backlog/tasks/task-5000.md")).await?;
    println!();
    Ok(())
}

async fn beside_backlog_md(binary: &Path, archive: &Path) -> anyhow::Result<()> {
    let checkout = Checkout::of_backlog_md(archive)?;
    let to_do = ["grep", "-z", "-l", "^status: To Do", "--", "backlog/tasks"];
    let path = checkout.run("git", to_do)?.split('\0').next().unwrap_or_default().to_owned();
    let text = fs::read_to_string(checkout.0.path().join(&path))?;
    let id = text.lines().find_map(|line| line.strip_prefix("id: ")).context("the task has no id")?;

    println!("| Backlog.md's own tasks | ms |\n|---|---|");
    let [index, by_http, by_command_line] = docket_on(binary, &checkout, (id, &path)).await?;
    let backlog = async |arguments: &[&str]| {
        milliseconds(async { checkout.run(BACKLOG, arguments.iter().copied()) }).await
    };
    let list =
        median("`backlog task list --plain`", async |_| backlog(&["task", "list", "--plain"]).await).await?;
    let commits = checkout.commits()?;
    let edit = median("`backlog task edit` with `auto_commit`", async |turn| {
        backlog(&["task", "edit", id, "-s", status(turn)]).await
    })
    .await?;
    ensure!(checkout.commits()? == commits + TURNS, "an edit made no commit");
    println!(
        "\nBeside Backlog.md {}: index {:.1}×, writeback {:.1}× by HTTP and {:.1}× by the command line\n",
        checkout.run(BACKLOG, ["--version"])?,
        list / index,
        edit / by_http,
        edit / by_command_line
    );
    Ok(())
}
