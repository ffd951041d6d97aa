//! The command line. Each command is a file, and doc comments are its help.

mod agent_key;
mod approvals;
mod backup;
mod client;
mod console;
mod demo;
mod draft;
mod events;
mod export;
mod follow;
mod hook;
mod key;
mod link;
mod log;
mod mcp;
mod output;
mod owner;
mod policy;
mod replay;
mod repo;
mod report;
mod restore;
mod run;
mod runs;
mod serve;
mod source;
mod status;
mod time;
mod trace;
mod verify;
mod work;

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::store::Folder;

/// An event-sourced command processor for teams that let AI agents act for them.
#[derive(Parser)]
#[command(
    name = "docket",
    version,
    after_help = "Exit codes: 0 done, 1 failed or found a fault, 2 bad usage."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Options for every command")]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Serve),
    Demo(demo::Demo),
    Console(console::Console),
    Approvals(approvals::Approvals),
    Runs(runs::Runs),
    Stop(runs::Stop),
    Events(events::Events),
    Policy(policy::Policy),
    Hook(hook::Hook),
    Run(run::Run),
    Mcp(mcp::Mcp),
    Status(status::Status),
    Backup(backup::Backup),
    Restore(restore::Restore),
    Replay(replay::Replay),
    Export(export::Export),
    Verify(verify::Verify),
    #[command(subcommand)]
    Report(report::Report),
    Trace(trace::Trace),
    #[command(subcommand)]
    Key(key::KeyCommand),
    Log(log::Log),
    #[command(subcommand)]
    Repo(repo::RepoCommand),
    Work(work::Work),
    /// Print a shell's completions, for example: source <(docket completions bash)
    Completions {
        shell: clap_complete::Shell,
    },
}

#[derive(Args, Clone)]
struct Global {
    /// The data folder [env: DOCKET_DATA] [default: ./docket-data]
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A server to use in place of the data folder [env: DOCKET_URL]
    #[arg(long, global = true)]
    url: Option<String>,
    /// A file with the key to call with [env: DOCKET_KEY, the key itself] [default: one in DIR/keys]
    #[arg(long, global = true, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

impl Global {
    fn folder(&self) -> Folder {
        Folder::new(
            self.data
                .clone()
                .or_else(|| variable("DOCKET_DATA").map(PathBuf::from))
                .unwrap_or("docket-data".into()),
        )
    }

    /// A folder that is named on the command line wins over a server in the environment.
    fn url(&self) -> Option<String> {
        let url = self.url.clone().or_else(|| variable("DOCKET_URL").filter(|_| self.data.is_none()))?;
        Some(url.trim_end_matches('/').to_owned())
    }

    /// For what is of no use without a server, and must not keep one from starting.
    fn server(&self) -> anyhow::Result<String> {
        let folder = self.folder();
        self.url().or_else(|| folder.running_server()).with_context(|| {
            format!("no server is running on {}; start one with `docket serve --cards all`, or name one with --url", folder.path().display())
        })
    }

    fn key(&self) -> anyhow::Result<Option<String>> {
        self.key_file.as_deref().map_or_else(|| Ok(variable("DOCKET_KEY")), |path| read_text(path).map(Some))
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// A small text file, without what editors and shells add to one.
fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n"))
}

/// Bad usage that only shows once the arguments are taken together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// The exit code is another program's, which has said all that there is to say.
#[derive(Debug, thiserror::Error)]
#[error("exit code {0}")]
struct Exit(u8);

pub fn main() -> ExitCode {
    let Cli { command, global } = match Cli::try_parse() {
        Ok(cli) => cli,
        // It repeats the argument, which may be a database's URL.
        Err(error) if error.use_stderr() && error.to_string().contains("://") => {
            output::hint(crate::operation::scrub::cleaned(&error.to_string()));
            return ExitCode::from(2);
        }
        Err(error) => error.exit(),
    };
    let done = match command {
        Command::Serve(serve) => serve.run(&global),
        Command::Demo(demo) => demo.run(&global),
        Command::Console(console) => block_on(console.run(&global)),
        Command::Approvals(approvals) => block_on(approvals.run(&global)),
        Command::Runs(runs) => block_on(runs.run(&global)),
        Command::Stop(stop) => block_on(stop.run(&global)),
        Command::Events(events) => block_on(events.run(&global)),
        Command::Policy(policy) => block_on(policy.run(&global)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "docket", &mut script);
            output::bytes(&script)
        }
        Command::Hook(hook) => hook.run(&global),
        Command::Run(run) => block_on(run.run(&global)),
        Command::Mcp(mcp) => block_on(mcp.run(&global)),
        Command::Status(status) => block_on(status.run(&global)),
        Command::Backup(backup) => block_on(backup.run(&global)),
        Command::Restore(restore) => restore.run(&global),
        Command::Report(report) => report.run(&global),
        Command::Trace(trace) => block_on(trace.run(&global)),
        Command::Replay(replay) => block_on(replay.run(&global)),
        Command::Export(export) => block_on(export.run(&global)),
        Command::Verify(verify) => block_on(verify.run(&global)),
        Command::Key(key) => block_on(key.run(&global)),
        Command::Log(log) => block_on(log.run(&global)),
        Command::Repo(repo) => block_on(repo.run(&global)),
        Command::Work(work) => block_on(work.run(&global)),
    };
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            if let Some(Exit(code)) = error.downcast_ref() {
                return ExitCode::from(*code);
            }
            output::hint(format_args!("docket: {error:#}"));
            error.downcast_ref().and_then(client::Refused::advice).into_iter().for_each(output::hint);
            ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
        }
    }
}

fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(tracing::Level::WARN)
        .without_time()
        .init();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let done = runtime.block_on(command);
    // A look at a checkout that hangs is not waited for.
    runtime.shutdown_background();
    done
}
