//! `docket demo`.

mod agent;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use clap::Args;
use docket_contracts::cards::Cards;
use tokio::signal::unix::{SignalKind, signal};

use super::serve::Serve;
use super::{Exit, Global};

/// Their ids count from 1.
const TASKS: [(&str, &str, &str); 6] = [
    ("Show delivery dates at checkout", "Done", "medium"),
    ("Retry failed card payments", "In Progress", "high"),
    ("Send a receipt by email", "In Progress", "medium"),
    ("Let guests track an order", "To Do", "medium"),
    ("Refund part of an order", "To Do", "high"),
    ("Translate the basket page", "To Do", "low"),
];

/// Try it out: a scripted agent asks to make a commit in a temporary repository, and you decide in the console
#[derive(Args)]
pub struct Demo {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
}

impl Demo {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let folder = tempfile::Builder::new().prefix("docket-demo-").tempdir()?;
        let (shop, data) = (folder.path().join("shop"), folder.path().join("data"));
        make_repository(&shop)?;
        // Naming the key keeps DOCKET_KEY out of it.
        let global = Global {
            key_file: Some(data.join("keys/operator.key")),
            data: Some(data),
            url: None,
            json: global.json,
        };
        let serve = Serve { listen: Some(self.listen), cards: Some(Cards::all()), ..Serve::default() };
        let until_the_terminal_closes = async {
            signal(SignalKind::hangup())?.recv().await;
            Err::<(), _>(Exit(129).into())
        };
        serve.run_beside(&global, "error", async {
            tokio::try_join!(agent::play(&shop, &global), until_the_terminal_closes).map(drop)
        })
    }
}

fn make_repository(shop: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(shop.join("backlog/tasks"))?;
    for (number, (title, status, priority)) in (1..).zip(TASKS) {
        let text =
            format!("---\nid: TASK-{number}\ntitle: {title}\nstatus: {status}\npriority: {priority}\n---\n");
        fs::write(shop.join(format!("backlog/tasks/task-{number}.md")), text)?;
    }
    for arguments in
        ["init -q -b main", "add .", "-c user.name=Demo -c user.email=demo@example.com commit -q -m Start"]
    {
        let mut git = Command::new("git");
        // None of the user's settings, hooks or signing applies.
        git.env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        let ran = git
            .args(arguments.split(' '))
            .current_dir(shop)
            .output()
            .context("cannot run git; is it installed?")?;
        ensure!(ran.status.success(), "git failed: {}", String::from_utf8_lossy(&ran.stderr));
    }
    Ok(())
}
