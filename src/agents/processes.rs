//! An agent's processes: all that descend from this one.
//!
//! On Linux an orphan becomes this process's child, whatever session it has moved to. So once it has no child, none is left.

use std::convert::Infallible;
use std::fs;
use std::io;
use std::process::Command;
use std::time::Duration;

use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::signals::Signals;

/// A process of another user, or one that waits on a dead disk, may outlast this.
const KILLING: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Default)]
struct State {
    /// The agent's own, as a shell would give it.
    exit_code: Option<u8>,
    was_interrupted: bool,
    is_childless: bool,
}

pub struct Tree {
    agent: Pid,
    adopts_orphans: bool,
    state: watch::Receiver<State>,
}

impl Tree {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        let adopts_orphans = process::set_child_subreaper(Some(process::getpid())).is_ok();
        #[cfg(not(target_os = "linux"))]
        let adopts_orphans = false;
        let (agent, (tell, state)) = (Pid::from_child(&command.spawn()?), watch::channel(State::default()));
        std::thread::spawn(move || {
            while let Ok(Some((child, status))) =
                rustix::io::retry_on_intr(|| process::wait(WaitOptions::UNTRACED))
            {
                if child == agent && status.stopping_signal() == Some(Signal::TSTP.as_raw()) {
                    suspend_with(agent);
                }
                let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                tell.send_modify(|it| {
                    it.exit_code = it.exit_code.or(code.filter(|_| child == agent).map(|code| code as u8));
                    it.was_interrupted |=
                        child == agent && status.terminating_signal() == Some(Signal::INT.as_raw());
                });
            }
            tell.send_modify(|it| it.is_childless = true);
        });
        Ok(Self { agent, adopts_orphans, state })
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        let _ends_only_once_childless = self.state.clone().wait_for(holds).await.map(drop);
    }

    pub async fn agent_exits(&self) {
        self.until(|state| state.exit_code.is_some()).await
    }

    pub fn exit_code(&self) -> Option<u8> {
        self.state.borrow().exit_code
    }

    /// Whether the agent died of SIGINT.
    pub fn was_interrupted(&self) -> bool {
        self.state.borrow().was_interrupted
    }

    pub async fn pass_on(&self, mut signals: Signals) -> Infallible {
        loop {
            let signal = signals.next().await;
            // The terminal has sent its keys' signals to the agent too.
            if !(has_the_terminal() && [Signal::INT, Signal::QUIT].contains(&signal)) {
                self.signal_agent(signal);
            }
        }
    }

    fn signal_agent(&self, signal: Signal) {
        if self.exit_code().is_none() {
            let _may_have_just_exited = process::kill_process(self.agent, signal);
        }
    }

    /// Asks them all to end, then makes them, and says whether none is left for sure.
    pub async fn end(&self, grace: Duration) -> bool {
        let childless = || self.until(|state| state.is_childless);
        // A stopped process would not hear it.
        [Signal::TERM, Signal::CONT].into_iter().for_each(|signal| self.signal_all(signal));
        let kill = async {
            sleep(grace).await;
            loop {
                self.signal_all(Signal::KILL);
                sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::select! {
            ended = timeout(grace + KILLING, childless()) => ended.is_ok() && self.adopts_orphans,
            never = kill => never,
        }
    }

    fn signal_all(&self, signal: Signal) {
        let mut left = children(process::getpid());
        if !left.contains(&self.agent) {
            self.signal_agent(signal);
        }
        while let Some(next) = left.pop() {
            left.extend(children(next));
            // One that forks and exits over and over is gone before its own signal comes, but its group is not.
            let group = process::getpgid(Some(next))
                .ok()
                .filter(|group| signal == Signal::KILL && *group != process::getpgrp());
            let _may_be_gone = group.map(|group| process::kill_process_group(group, signal));
            let _may_be_gone = process::kill_process(next, signal);
        }
    }
}

pub fn has_the_terminal() -> bool {
    fs::File::open("/dev/tty").is_ok_and(|it| rustix::termios::tcgetpgrp(it) == Ok(process::getpgrp()))
}

/// An agent that takes Ctrl-Z itself suspends only itself, and the shell waits for this process.
fn suspend_with(agent: Pid) {
    // If this process was suspended too, both have gone on since.
    let is_suspended =
        fs::read_to_string(format!("/proc/{agent}/status")).is_ok_and(|it| it.contains("\nState:\tT"));
    if is_suspended && has_the_terminal() {
        let _then_it_goes_on = process::kill_current_process_group(Signal::TSTP);
    }
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}
