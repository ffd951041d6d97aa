//! The signals that would end a supervisor and leave its agent unwatched.

use std::io;

use rustix::process::{Signal, getpgrp};
use rustix::termios;
use tokio::signal::unix::{SignalKind, signal};

use super::processes::Tree;

pub struct Signals(Vec<(Signal, tokio::signal::unix::Signal)>);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let catch = |it: Signal| Ok((it, signal(SignalKind::from_raw(it.as_raw()))?));
        [Signal::INT, Signal::QUIT, Signal::TERM, Signal::HUP]
            .into_iter()
            .map(catch)
            .collect::<io::Result<_>>()
            .map(Self)
    }

    pub async fn pass_on(self, tree: &Tree) -> std::convert::Infallible {
        let pass_on = async |(signal, mut caught): (Signal, tokio::signal::unix::Signal)| {
            while caught.recv().await.is_some() {
                // The terminal has sent its keys' signals to the agent too.
                let is_in_front =
                    std::fs::File::open("/dev/tty").is_ok_and(|it| termios::tcgetpgrp(it) == Ok(getpgrp()));
                if !(is_in_front && [Signal::INT, Signal::QUIT].contains(&signal)) {
                    tree.signal_agent(signal);
                }
            }
        };
        futures_util::future::join_all(self.0.into_iter().map(pass_on)).await;
        std::future::pending().await
    }
}
