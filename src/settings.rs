//! `DATA/docket.toml`.

use std::io::ErrorKind;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use docket_contracts::Id;
use docket_contracts::cards::Cards;
use serde::Deserialize;

use crate::store::Folder;
use crate::store::postgres::DatabaseUrl;

/// What the first start writes: each setting at its default, commented out.
pub const TEMPLATE: &str = include_str!("settings.toml");

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: String,
    pub cards: Cards,
    pub behind_proxy: bool,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub segment_bytes: NonZeroU64,
    pub reserve_bytes: Option<u64>,
    pub log: Option<DatabaseUrl>,
    pub advertise: Option<String>,
    pub host_id: Option<Id>,
    pub repo_roots: Vec<PathBuf>,
    pub git_timeout_seconds: NonZeroU64,
    pub policy_url: Option<String>,
    pub policy_timeout_seconds: NonZeroU64,
    pub limits: Limits,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub connections: NonZeroUsize,
    pub waiting: NonZeroUsize,
    pub waiting_per_key: NonZeroUsize,
    pub streams: NonZeroUsize,
    pub streams_per_key: NonZeroUsize,
    pub stall_seconds: NonZeroU64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:7411".into(),
            cards: Cards::default(),
            behind_proxy: false,
            segment_bytes: const { NonZeroU64::new(64 << 20).unwrap() },
            tls_cert: None,
            tls_key: None,
            reserve_bytes: None,
            log: None,
            advertise: None,
            host_id: None,
            repo_roots: Vec::new(),
            git_timeout_seconds: const { NonZeroU64::new(20).unwrap() },
            policy_url: None,
            policy_timeout_seconds: const { NonZeroU64::new(5).unwrap() },
            limits: Limits::default(),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let count = |count| NonZeroUsize::new(count).expect("no default is zero");
        Self {
            connections: count(32_768),
            waiting: count(4096),
            waiting_per_key: count(1024),
            streams: count(20_000),
            streams_per_key: count(10_000),
            stall_seconds: const { NonZeroU64::new(60).unwrap() },
        }
    }
}

impl Limits {
    pub fn stall(&self) -> Duration {
        seconds(self.stall_seconds)
    }
}

/// Capped, so that a deadline cannot overflow.
pub fn seconds(count: NonZeroU64) -> Duration {
    Duration::from_secs(count.get().min(u32::MAX.into()))
}

impl Settings {
    pub fn read(folder: &Folder) -> anyhow::Result<Self> {
        let path = folder.settings();
        let read = || match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => anyhow::Ok(Self::default()),
            text => Self::parse(&text?),
        };
        read().with_context(|| format!("cannot use {}", path.display()))
    }

    /// An error does not quote its line, which may have a password.
    fn parse(text: &str) -> anyhow::Result<Self> {
        toml::from_str(text).map_err(|error| {
            let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
            anyhow::anyhow!("line {line}: {}", error.message())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_template_shows_the_defaults() {
        let uncommented: Vec<_> = TEMPLATE.lines().filter(|line| !line.starts_with("# ")).collect();
        let shown: Settings = toml::from_str(&uncommented.join("\n").replace('#', "")).unwrap();
        assert_eq!(shown, Settings::default());
    }
}
