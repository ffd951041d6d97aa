//! Finds the store: behind the server that holds it, or else in this process.

use std::time::{Duration, Instant};

use anyhow::bail;
use docket_contracts::cards::Cards;

use super::{Global, Usage, output, variable};
use crate::instance::Instance;
use crate::settings::Settings;
use crate::store::{Folder, Manifest, StoreError};

/// How long to wait for a server that is starting, or for another command to finish.
const PATIENCE: Duration = Duration::from_secs(60);

pub enum Link {
    Server(String),
    InProcess(Box<Instance>),
}

impl Link {
    /// Finds an existing store.
    pub async fn find(global: &Global) -> anyhow::Result<Self> {
        let folder = global.folder();
        if global.url().is_none() && Manifest::read(&folder)?.is_none() {
            bail!(
                "{} holds no store; name one with --data or DOCKET_DATA, or make one with `docket serve`",
                folder.path().display()
            );
        }
        Self::find_or_found(global).await
    }

    pub async fn find_or_found(global: &Global) -> anyhow::Result<Self> {
        match global.url() {
            Some(url) if url.starts_with("http://") || url.starts_with("https://") => Ok(Self::Server(url)),
            // It is not repeated, since a database's has a password.
            Some(_) => Err(Usage("the server's URL must begin with http:// or https://".into()).into()),
            None if variable("DOCKET_LOG").is_some() && !global.folder().manifest().exists() => {
                bail!("DOCKET_LOG is set, and this folder is no node's yet; start `docket serve` on it first")
            }
            None => {
                let (folder, is_new) = (global.folder(), !global.folder().manifest().exists());
                let link = Self::to_folder(&folder).await?;
                if is_new {
                    output::hint(format_args!("made a new store in {}", folder.path().display()));
                }
                Ok(link)
            }
        }
    }

    async fn to_folder(folder: &Folder) -> anyhow::Result<Self> {
        // Cards say what a server offers to others. Whoever can open the folder has it all.
        let mut settings = Settings { cards: Cards::all(), advertise: None, ..Settings::read(folder)? };
        let is_a_node = Manifest::read(folder)?.is_some_and(|it| it.node.is_some());
        settings.log =
            variable("DOCKET_LOG").and_then(|url| url.parse().ok()).or(settings.log).filter(|_| is_a_node);
        let started = Instant::now();
        let _progress = output::progress("{spinner} opening the store");
        loop {
            let error = match Instance::open(folder, &settings) {
                Ok(instance) => return Ok(Self::InProcess(Box::new(instance))),
                Err(error) => error,
            };
            match (error.downcast_ref(), folder.server_url()) {
                (Some(StoreError::InUse { .. }), Some(url)) => return Ok(Self::Server(url)),
                (Some(StoreError::InUse { .. }), None) if started.elapsed() < PATIENCE => {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                _ => return Err(error),
            }
        }
    }
}
