use std::path::PathBuf;

use anyhow::Context;
use clap::{ArgGroup, Args};

use super::time::end_of;
use super::{Global, Usage, output, source};
use crate::restore::{self, Report, Until};
use crate::settings::Settings;
use crate::store::Folder;
use crate::store::postgres::{DatabaseUrl, Postgres};

/// Make a new store, in the folder that --data names, from a backup or an export
#[derive(Args)]
#[command(group = ArgGroup::new("since then").required(true))]
pub struct Restore {
    /// A backup, or a whole export with content; - is standard input
    source: PathBuf,
    /// Keep only the records up to this position or time, and the rest of the last one's decision
    #[arg(long, value_name = "POSITION|TIME", value_parser = until)]
    until: Option<Until>,
    /// A later export or backup, whose erasures, revocations and stops are repeated
    #[arg(long, value_name = "EXPORT", group = "since then")]
    reapply: Option<PathBuf>,
    /// Accept that what was erased, revoked or stopped since then comes back
    #[arg(long, group = "since then")]
    as_is: bool,
    /// The verifier key to hold the source to [default: the one that the source has]
    #[arg(long, value_name = "FILE")]
    log_key: Option<PathBuf>,
    /// Put the log in this empty PostgreSQL database, and make the folder a node of it
    #[arg(long, value_name = "URL", env = "DOCKET_LOG", hide_env_values = true)]
    log: Option<DatabaseUrl>,
}

fn until(text: &str) -> Result<Until, String> {
    text.parse()
        .map(Until::Position)
        .or_else(|_| end_of(text).map(Until::Time))
        .map_err(|rule| format!("{rule}, or a position"))
}

impl Restore {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        if global.url.is_some() {
            return Err(Usage(
                "a restore makes a folder on this machine, so it takes --data and not --url".into(),
            )
            .into());
        }
        let (folder, backup) = (global.folder(), self.source.is_dir().then(|| Folder::new(&self.source)));
        let restore = restore::Restore {
            source: source::open(&self.source, "restoring")?,
            key: self.log_key.as_deref().map(source::log_key).transpose()?,
            until: self.until,
            reapply: self.reapply.map(|path| source::open(&path, "reading what came later")).transpose()?,
            segment_bytes: Settings::read(backup.as_ref().unwrap_or(&folder))?.segment_bytes.get(),
            database: self
                .log
                .filter(DatabaseUrl::is_given)
                .or(Settings::read(&folder)?.log)
                .map(|url| Postgres::at(&url, None))
                .transpose()?,
            backup,
        };
        let place = if restore.database.is_some() { "PostgreSQL and its first node " } else { "" };
        let report = restore
            .make(&folder, || output::progress("{spinner} building the views, {elapsed}"))
            .context("nothing was restored")?;
        let Report { position, epoch, repeated, approvals_cancelled, commands_failed, .. } = &report;
        if report.has_new_log_key {
            output::hint(format_args!(
                "the source has no signing key, so auditors need the new {}",
                folder.verifier_key().display()
            ));
        }
        for name in &report.new_keys {
            output::hint(format_args!("made a new {}", folder.bearer_key(name).display()));
        }
        if global.json {
            return output::json(&report);
        }
        output::line(format_args!(
            "restored {position} records into {place}{}, in epoch {epoch}",
            folder.path().display()
        ))?;
        output::line(format_args!(
            "cancelled {approvals_cancelled} unused approvals, and failed {commands_failed} unfinished repo commands"
        ))?;
        output::line(format_args!(
            "from later on: erased {} content keys, ended {} keys, and stopped {} runs",
            repeated.content_keys_erased, repeated.keys_ended, repeated.runs_stopped
        ))
    }
}
