use std::ffi::OsString;
use std::io::{self, ErrorKind, IsTerminal};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Args;
use docket_contracts::Id;
use docket_contracts::activity::PostedKind;
use docket_contracts::autonomy::{Balance, BudgetState, Receipt};
use docket_contracts::foundation::Capabilities;
use docket_contracts::identity::Trust;
use rustix::termios::{self, OptionalActions};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::client::{Client, Refused};
use super::owner::Owner;
use super::{Exit, Global, output};
use crate::agents::processes::{Tree, has_the_terminal};
use crate::families::activity::AppendEvent;
use crate::families::autonomy::{GetBudget, GetReceipt, ReportUsage, StopRun};
use crate::families::foundation::GetCapabilities;
use crate::operation::{Operation, new_uuid};
use crate::signals::Signals;

/// A change of the wall clock's limit is seen within this time.
const LOOK_SECONDS: u64 = 15;
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// How long the last words wait for a server that is down.
const PATIENCE: Duration = Duration::from_secs(15);
const MAIN_SCREEN_AND_CURSOR: &[u8] = b"\x1b[?1047l\x1b[?25h";

/// Run an agent, and end all its processes when the run is stopped or out of time
#[derive(Args)]
pub struct Run {
    /// The conversation [default: the run's id]
    #[arg(long, value_name = "ID", env = "DOCKET_CONVERSATION_ID")]
    conversation: Option<Id>,
    /// The run's id [default: a new one]
    #[arg(long, value_name = "ID")]
    run: Option<Id>,
    /// How long processes get between SIGTERM and SIGKILL
    #[arg(long, value_name = "SECONDS", default_value_t = 3)]
    grace: u16,
    /// The agent and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    owner: Owner,
}

enum Ending {
    Exited,
    Stopped,
    /// The supervisor itself stops the run, for this reason.
    Because(String),
}

struct Supervisor<'a> {
    global: &'a Global,
    owner: &'a Owner,
    conversation: Id,
    run: Id,
}

impl Run {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let run = self.run.clone().unwrap_or_else(|| {
            format!("run-{}", hex::encode(rand::random::<[u8; 6]>())).parse().expect("it is an id")
        });
        let it = Supervisor {
            global,
            owner: &self.owner,
            conversation: self.conversation.clone().unwrap_or(run.clone()),
            run,
        };
        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        let deadline =
            timeout(PATIENCE, it.begin(&words.join(" "))).await.context("the server does not answer")??;
        output::hint(format_args!("docket: supervising {}", it.run));

        let (started, terminal, signals) =
            (Instant::now(), termios::tcgetattr(io::stdin()), Signals::catch()?);
        let tree = match Tree::start(&mut it.command(&self.command)?) {
            Ok(tree) => tree,
            Err(error) => {
                let problem = format!("cannot run {}: {error}", words[0]);
                it.record_end(PostedKind::RunFailed, &problem, started).await;
                output::hint(format_args!("docket: {problem}"));
                bail!(Exit(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
            }
        };
        let ending = tokio::select! {
            () = tree.agent_exits() => Ending::Exited,
            ending = it.watch(deadline) => ending,
            never = tree.pass_on(signals) => match never {},
        };
        // The gate closes while the processes end, and their end waits for no server.
        let close_the_gate = async {
            let Ending::Because(reason) = &ending else { return true };
            it.tell(async |client| it.stop(client, json!({"reason": reason})).await).await.is_some()
        };
        let (is_empty, is_heard) =
            tokio::join!(tree.end(Duration::from_secs(self.grace.into())), close_the_gate);
        let code = tree.exit_code().unwrap_or(1);

        if let Ending::Exited = ending {
            let kind = if code == 0 { PostedKind::RunCompleted } else { PostedKind::RunFailed };
            // A stop may have come in the meantime.
            if !it.record_end(kind, &format!("exited with {code}"), started).await
                || it.tell(async |client| it.is_stopped(client, 0).await).await != Some(true)
            {
                if tree.was_interrupted() {
                    // A shell leaves its loop only if its command dies of the signal.
                    signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGINT)?;
                }
                bail!(Exit(code));
            }
        } else if let Some(before) = terminal.ok().filter(|_| has_the_terminal()) {
            // An agent that is killed cannot put the terminal back. From the background, trying to would stop this process.
            let _may_be_gone = termios::tcsetattr(io::stdin(), OptionalActions::Now, &before);
            if io::stdout().is_terminal() {
                let _may_be_gone = output::bytes(MAIN_SCREEN_AND_CURSOR);
            }
        }
        let why = if let Ending::Because(reason) = &ending { reason } else { "it was stopped" };
        let left =
            if is_empty { "none of its processes is left" } else { "some of its processes may be left" };
        if is_heard {
            it.tell(async |client| it.stop(client, json!({"process_registry_empty": is_empty})).await).await;
        }
        // Last, since from the background this may suspend it.
        output::hint(format_args!("docket: ended {}, as {why}; {left}", it.run));
        bail!(Exit(code))
    }
}

impl Supervisor<'_> {
    /// Gives when the wall clock runs out.
    async fn begin(&self, command: &str) -> anyhow::Result<Option<Instant>> {
        let client = self.owner.agent(self.global)?;
        let Capabilities { identity, .. } = client.get(GetCapabilities::DESCRIPTOR.path).await?;
        ensure!(
            identity.trust == Trust::Worker,
            "the key must have worker trust: the agent gets it too, and no other can vouch for a stop"
        );
        let budget = client
            .post::<ReportUsage, _>(&[&self.run], json!({"conversation_id": self.conversation}))
            .await?;
        ensure!(!self.is_stopped(&client, 0).await?, "{} was stopped for good; start another run", self.run);
        let deadline = deadline(&budget);
        ensure!(deadline.is_none_or(|it| it > Instant::now()), "the budget's wall clock is used up");
        self.record(
            &client,
            json!({"kind": PostedKind::RunStarted, "summary": output::shortened(command, 500)}),
        )
        .await
        .map(|()| deadline)
    }

    /// The agent, with all that its hooks need to find the server and the run.
    fn command(&self, words: &[OsString]) -> anyhow::Result<Command> {
        let mut command = Command::new(&words[0]);
        let given = [
            ("DOCKET_CONVERSATION_ID", Some(self.conversation.to_string())),
            ("DOCKET_RUN_ID", Some(self.run.to_string())),
            ("DOCKET_URL", self.global.url()),
            ("DOCKET_KEY", self.global.key()?),
            ("DOCKET_TENANT", self.owner.tenant.as_deref().map(String::from)),
            ("DOCKET_SUBJECT", self.owner.subject.as_deref().map(String::from)),
        ];
        if self.global.url().is_none() {
            command
                .env_remove("DOCKET_URL")
                .env("DOCKET_DATA", std::path::absolute(self.global.folder().path())?);
        }
        command
            .env_remove("DOCKET_LOG")
            .args(&words[1..])
            .envs(given.into_iter().filter_map(|(name, value)| Some((name, value?))));
        Ok(command)
    }

    /// The last deadline that was heard of holds while the server is down.
    async fn watch(&self, mut ends_at: Option<Instant>) -> Ending {
        loop {
            let look = async {
                let client = self.owner.agent(self.global)?;
                if self.is_stopped(&client, LOOK_SECONDS).await? {
                    return anyhow::Ok(None);
                }
                let budget = client.get(&GetBudget::DESCRIPTOR.fill([&*self.run])).await;
                Ok(Some(budget.map_or(ends_at, |budget| deadline(&budget))))
            };
            let gives_up_at = Instant::now() + Duration::from_secs(LOOK_SECONDS) + PATIENCE;
            match timeout_at(ends_at.map_or(gives_up_at, |it| it.min(gives_up_at)), look).await {
                Ok(Ok(None)) => return Ending::Stopped,
                Ok(Ok(Some(now_known))) => ends_at = now_known,
                Ok(Err(error)) if Refused::lasts(&error) || Refused::is_for_lack_of_disk(&error) => {
                    return Ending::Because(format!("a stop could no longer be heard: {error}"));
                }
                _ if ends_at.is_some_and(|it| it <= Instant::now()) => {
                    return Ending::Because("its wall clock is used up".into());
                }
                _ => sleep(RETRY_AFTER).await,
            }
        }
    }

    async fn is_stopped(&self, client: &Client, wait: u64) -> anyhow::Result<bool> {
        Ok(client
            .get_if_there::<Receipt>(&format!("{}?wait={wait}", GetReceipt::DESCRIPTOR.fill([&*self.run])))
            .await?
            .is_some())
    }

    async fn stop(&self, client: &Client, mut body: Value) -> anyhow::Result<IgnoredAny> {
        body["conversation_id"] = json!(self.conversation);
        client.post::<StopRun, _>(&[&self.run], body).await
    }

    async fn record(&self, client: &Client, mut event: Value) -> anyhow::Result<()> {
        event["run_id"] = json!(self.run);
        client.post::<AppendEvent, IgnoredAny>(&[&self.conversation], event).await.map(drop)
    }

    async fn record_end(&self, kind: PostedKind, summary: &str, started: Instant) -> bool {
        let detail = json!({"duration_ms": started.elapsed().as_millis() as u64});
        let event =
            json!({"kind": kind, "summary": summary, "detail": detail, "idempotency_key": new_uuid()});
        self.tell(async |client| self.record(client, event.clone()).await).await.is_some()
    }

    /// Tries for a while. A failure is reported, and leaves the agent's exit code alone.
    async fn tell<T>(&self, attempt: impl AsyncFn(&Client) -> anyhow::Result<T>) -> Option<T> {
        let gives_up_at = Instant::now() + PATIENCE;
        loop {
            let told =
                timeout_at(gives_up_at, async { attempt(&self.owner.agent(self.global)?).await }).await;
            match told.context("the server does not answer").flatten() {
                Err(error) if !Refused::lasts(&error) && Instant::now() + RETRY_AFTER < gives_up_at => {
                    sleep(RETRY_AFTER).await
                }
                told => {
                    return told
                        .map_err(|error| {
                            output::hint(format_args!("docket: the run's end is not recorded: {error:#}"))
                        })
                        .ok();
                }
            }
        }
    }
}

fn deadline(BudgetState { run, daily, .. }: &BudgetState) -> Option<Instant> {
    let left = |it: &Balance| Some(it.limits.wall_clock_seconds?.saturating_sub(it.spent.wall_clock_seconds));
    Instant::now().checked_add(Duration::from_secs([run, &daily.balance].into_iter().filter_map(left).min()?))
}
