use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use docket_contracts::log::ExportQuery;
use docket_log_format::verify::Verifier;
use serde_json::json;

use super::client::{Client, Refused};
use super::{Global, output, source};
use crate::settings::Settings;
use crate::store;

/// Copy the store while it serves. Into an earlier backup, copy what is new and destroy what was erased
#[derive(Args)]
pub struct Backup {
    /// An empty folder, or an earlier backup of this store
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Backup {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let (client, mut backup) = (Client::connect(global).await?, store::Backup::begin(&self.out)?);
        let (key, earlier) = backup.reach()?.unzip();
        let after = earlier.as_ref().map_or(0, |checkpoint| checkpoint.size);
        let another_history = format!(
            "cannot add to the backup in {}; if the store is another or was restored since, use a new folder",
            self.out.display()
        );

        let query = ExportQuery { content: true, after: Some(after), ..ExportQuery::default() };
        let export = source::from_server(&client, &query, "backing up").await.map_err(|error| {
            let is_beyond_the_head = error.downcast_ref().is_some_and(|it: &Refused| it.status == 409);
            if is_beyond_the_head { error.context(another_history.clone()) } else { error }
        })?;
        let at_hand = global.url().is_none().then(|| global.folder());
        let settings = at_hand.as_ref().map_or(Ok(Settings::default()), Settings::read)?;
        let copy = move || {
            let mut export = Verifier::open(export, earlier.as_ref())?;
            let header = export.header().clone();
            let named = || {
                anyhow::Ok(
                    header.store.as_ref().context("the server does not name its log key")?.log_key.parse()?,
                )
            };
            let (key, mut replica) =
                (key.map_or_else(named, Ok)?, backup.extend(after, settings.segment_bytes.get())?);
            let failed = if after > 0 { &*another_history } else { "verification failed" };
            while let Some(item) = export.read().with_context(|| failed.to_owned())? {
                replica.take(item)?;
            }
            let verified = export.close(&key).with_context(|| failed.to_owned())?;
            anyhow::Ok((
                verified.checkpoint.size,
                backup.finish(replica, (header, &key, &verified), at_hand.as_ref())?,
            ))
        };
        let (position, erased) = tokio::task::spawn_blocking(copy).await??;

        let copied = position - after;
        if global.json {
            let out = self.out.to_string_lossy();
            return output::json(
                &json!({"out": out, "position": position, "copied": copied, "content_keys_erased": erased}),
            );
        }
        output::line(format_args!(
            "backed up to position {position} in {}: {copied} records copied, {erased} content keys erased",
            self.out.display()
        ))
    }
}
