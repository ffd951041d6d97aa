//! `docket hook`. Whatever goes wrong before a call, the host is told to block it.

mod doctor;
mod gate;
mod install;
mod session;

use std::io::{self, Read};
use std::time::Duration;

use anyhow::Context;
use clap::{Args, Subcommand};

use super::owner::Owner;
use super::{Global, Usage, block_on, output};
use crate::agents::host::{Answer, Host, Moment, Payload, well_formed};
use session::Session;

/// How long the host's input and the server may take, besides the wait for a human.
const PATIENCE: Duration = Duration::from_secs(8);
const MOST_INPUT_BYTES: u64 = 64 << 20;

/// Decide an agent's tool call, which its host sends on standard input
#[derive(Args)]
pub struct Hook {
    #[command(subcommand)]
    command: Option<HookCommand>,
    /// Whose protocol to speak [default for install and doctor: claude-code]
    #[arg(long, global = true)]
    host: Option<Host>,
    /// How long to wait for a human; keep it 10 below the host's timeout [default: 50, and for install 280]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(..=3600))]
    wait: Option<u64>,
    #[command(flatten)]
    owner: Owner,
}

#[derive(Subcommand)]
enum HookCommand {
    /// Make a key for the owner's agent, and add the hook to the host's settings
    Install(install::Settings),
    /// Show that the installed hook really blocks
    Doctor(install::Settings),
}

impl Hook {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let host = self.host.unwrap_or(Host::ClaudeCode);
        match &self.command {
            Some(HookCommand::Install(settings)) => {
                block_on(install::run(host, settings, self.wait, &self.owner, global))
            }
            Some(HookCommand::Doctor(settings)) => doctor::run(host, settings, global),
            None if self.host.is_none() => {
                Err(Usage("--host is required: claude-code or hermes".into()).into())
            }
            None => self.answer(host, global),
        }
    }

    fn answer(&self, host: Host, global: &Global) -> anyhow::Result<()> {
        let wait = Duration::from_secs(self.wait.unwrap_or(50));
        std::panic::set_hook(Box::new(move |_| fail(host, "the hook hit a fault of its own")));
        std::thread::spawn(move || {
            std::thread::sleep(wait + PATIENCE);
            fail(host, "the host's input or the server's answer did not come in time")
        });
        let mut input = String::new();
        let read = io::stdin().take(MOST_INPUT_BYTES).read_to_string(&mut input).map_err(anyhow::Error::from);
        let input = well_formed(&input);
        let payload =
            read.and_then(|_| Payload::parse(host, &input)).context("the host's input cannot be read");
        let Some(payload) = payload.unwrap_or_else(|error| fail(host, format_args!("{error:#}"))) else {
            return Ok(());
        };
        let session = || Session::of(&payload, self.owner.agent(global)?);
        if payload.moment != Moment::BeforeCall {
            return block_on(async { tokio::time::timeout(PATIENCE * 7 / 8, session()?.take_note()).await? });
        }
        match block_on(async { gate::decide(&session()?, wait).await }) {
            Ok(answer) => conclude(host, &answer, 0),
            Err(error) => fail(host, format_args!("{error:#}")),
        }
    }
}

fn fail(host: Host, cause: impl std::fmt::Display) -> ! {
    let reason = format!(
        "Docket could not decide on this call, so it is blocked: {cause}. Do not work around it; tell the user, who can run `docket hook doctor`."
    );
    output::hint(&reason);
    // Hermes reads the reply whatever the code, and would add its shell's own to it after a failure.
    conclude(host, &Answer::Block(reason), if host == Host::ClaudeCode { 2 } else { 0 })
}

/// The first to get here answers.
fn conclude(host: Host, answer: &Answer, code: i32) -> ! {
    let _only_one = io::stdout().lock();
    std::process::exit(host.reply(answer).map_or(Ok(()), |reply| output::json(&reply)).map_or(2, |()| code))
}
