//! The signals that would end this process before it had cleaned up.

use std::{fs, io};

use futures_util::future::select_all;
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    /// One that is ignored, as under `nohup`, stays so, and for children too.
    pub fn catch() -> io::Result<Self> {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let ignored = status
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok())
            .unwrap_or(0);
        let heard = [Signal::INT, Signal::QUIT, Signal::HUP]
            .into_iter()
            .filter(|it| ignored >> (it.as_raw() - 1) & 1 == 0);
        let catch = |it: Signal| Ok((it, unix::signal(SignalKind::from_raw(it.as_raw()))?));
        heard.chain([Signal::TERM]).map(catch).collect::<io::Result<_>>().map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        let (_, index, _) = select_all(self.0.iter_mut().map(|(_, caught)| Box::pin(caught.recv()))).await;
        self.0[index].0
    }
}
