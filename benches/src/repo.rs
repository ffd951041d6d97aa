//! The work index and writebacks, beside Backlog.md's command line and a bare `git commit`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::http::{Connection, Request};
use crate::load::median_of;
use crate::process::output_of;
use crate::scores::Figure::Seconds;
use crate::scores::Scores;
use crate::{Plan, workload};

const BACKLOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/node/node_modules/.bin/backlog");
const GENERATED_TASKS: usize = 10_000;

pub struct Checkout(TempDir);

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

    pub fn path(&self) -> anyhow::Result<&str> {
        self.0.path().to_str().context("the path is not UTF-8")
    }

    pub fn generated(tasks: usize) -> anyhow::Result<Self> {
        Self::filled_by(|root| {
            fs::create_dir_all(root.join("backlog/tasks"))?;
            let body = "- [ ] Something that must hold when the task is done\n".repeat(40);
            (1..=tasks).try_for_each(|n| {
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

/// Prints the median of the seconds that each turn gives, and returns it.
async fn median(
    plan: &Plan,
    name: &str,
    mut turn: impl AsyncFnMut(usize) -> anyhow::Result<f64>,
) -> anyhow::Result<f64> {
    let mut times = Vec::new();
    for number in 0..plan.turns {
        times.push(turn(number).await?);
    }
    Ok(median_of(times)).inspect(|seconds| println!("| {name} | {} |", Seconds(*seconds)))
}

async fn seconds<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<f64> {
    let started = Instant::now();
    work.await.map(|_| started.elapsed().as_secs_f64())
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

/// Docket's figures on one checkout: a full index and a writeback, both by the command line. Then a bare commit's.
async fn docket_on(plan: &Plan, checkout: &Checkout, (id, path): (&str, &str)) -> anyhow::Result<[f64; 3]> {
    let add = ["repo", "add", checkout.path()?, "--slug", "bench"];
    let index = median(plan, "`docket repo add`: register and index all, into an empty store", async |_| {
        let docket = plan.docket()?;
        seconds(async { docket.run(add) }).await
    })
    .await?;

    let docket = plan.docket()?;
    docket.run(add)?;
    let (mut connection, commits) = (docket.connect_as_operator().await?, checkout.commits()?);
    median(plan, "`docket work list`", async |_| seconds(async { docket.run(["work", "list"]) }).await)
        .await?;
    median(plan, "status writeback, HTTP", async |turn| {
        let params = json!({"task_id": id, "status": status(turn)});
        seconds(submit(&mut connection, "repo.work.update_task_status", params)).await
    })
    .await?;
    let by_command_line = median(plan, "status writeback, `docket work status`", async |turn| {
        seconds(async { docket.run(["work", "status", id, status(plan.turns + turn)]) }).await
    })
    .await?;
    ensure!(checkout.commits()? == commits + 2 * plan.turns, "a writeback made no commit");

    median(plan, "reconcile after a commit to one file, HTTP", async |turn| {
        checkout.commit_by_hand(path, turn)?;
        seconds(async {
            let reply = submit(&mut connection, "repo.reconcile", json!({})).await?;
            ensure!(reply["result"]["parsed"].as_u64() <= Some(1), "it parsed more than the one file");
            Ok(())
        })
        .await
    })
    .await?;
    let bare = median(plan, "`git commit --only` of one file, with `core.fsync=all`", async |turn| {
        seconds(async { checkout.commit_by_hand(path, turn) }).await
    })
    .await?;
    Ok([index, by_command_line, bare])
}

pub async fn measure(plan: &Plan, scores: &mut Scores) -> anyhow::Result<()> {
    match &plan.corpus {
        Some(corpus) => beside_backlog_md(plan, &corpus.join("backlog-md.tar.gz"), scores).await?,
        None => eprintln!("Backlog.md is left out, since DOCKET_CORPUS is not set"),
    }
    if !plan.is_quick {
        println!("| {GENERATED_TASKS} generated tasks | |\n|---|---|");
        docket_on(plan, &Checkout::generated(GENERATED_TASKS)?, ("TASK-5000", "backlog/tasks/task-5000.md"))
            .await?;
        println!();
    }
    Ok(())
}

async fn beside_backlog_md(plan: &Plan, archive: &Path, scores: &mut Scores) -> anyhow::Result<()> {
    let checkout = Checkout::of_backlog_md(archive)?;
    let to_do = ["grep", "-z", "-l", "^status: To Do", "--", "backlog/tasks"];
    let path = checkout.run("git", to_do)?.split('\0').next().unwrap_or_default().to_owned();
    let text = fs::read_to_string(checkout.0.path().join(&path))?;
    let id = text.lines().find_map(|line| line.strip_prefix("id: ")).context("the task has no id")?;

    println!("| the tasks of Backlog.md {} | |\n|---|---|", checkout.run(BACKLOG, ["--version"])?);
    let [index, writeback, bare] = docket_on(plan, &checkout, (id, &path)).await?.map(Seconds);
    let backlog =
        async |arguments: &[&str]| seconds(async { checkout.run(BACKLOG, arguments.iter().copied()) }).await;
    let list =
        median(plan, "`backlog task list --plain`", async |_| backlog(&["task", "list", "--plain"]).await)
            .await?;
    let commits = checkout.commits()?;
    let edit = median(plan, "`backlog task edit` with `auto_commit`", async |turn| {
        backlog(&["task", "edit", id, "-s", status(turn)]).await
    })
    .await?;
    ensure!(checkout.commits()? == commits + plan.turns, "an edit made no commit");
    println!();
    scores
        .add("full index of Backlog.md's tasks", index, "`backlog task list --plain`", Seconds(list))
        .required(10.0)
        .goal(30.0);
    scores.add("task status writeback", writeback, "`backlog task edit`", Seconds(edit)).required(20.0);
    scores.add("task status writeback", writeback, "a bare `git commit`", bare).goal(1.0);
    Ok(())
}
