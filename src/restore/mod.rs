//! A new store from a backup or an export.

mod later;
mod unfinished;

use std::io::{BufRead, Read};

use anyhow::{Context, bail, ensure};
use docket_contracts::foundation::Outcome;
use docket_contracts::{Error, Time};
use docket_log_format::export::{Filters, Header};
use docket_log_format::record::Place;
use docket_log_format::verify::{Item, Verifier};
use docket_log_format::{Checkpoint, Tree, VerifierKey};
use docket_projections::audit::Restored;
use pollster::block_on;
use serde::Serialize;

use crate::families::access::founding;
use crate::operation::system_author;
use crate::store::postgres::Postgres;
use crate::store::{Backup, Extras, Folder, Restoring};
use later::{Later, Repeated};

const MOST_HEADER_BYTES: u64 = 1 << 20;

/// Where to cut the log. The decision that this falls in is kept whole.
#[derive(Clone, Copy)]
pub enum Until {
    Position(u64),
    Time(Time),
}

pub struct Restore<R> {
    pub source: R,
    /// The folder that `source` is read from, if it is a backup.
    pub backup: Option<Folder>,
    /// By default, the one that `source` names.
    pub key: Option<VerifierKey>,
    pub until: Option<Until>,
    /// A later export.
    pub reapply: Option<R>,
    pub segment_bytes: u64,
    /// Where the new store is to keep its log, if not in its folder.
    pub database: Option<Postgres>,
}

#[derive(Serialize)]
pub struct Report {
    /// The last position that was kept.
    pub position: u64,
    pub epoch: u64,
    pub origin: String,
    #[serde(flatten)]
    pub repeated: Repeated,
    pub approvals_cancelled: usize,
    pub commands_failed: usize,
    pub has_new_log_key: bool,
    /// Those in `keys/` that were missing or have been ended, and were made anew.
    pub new_keys: Vec<String>,
}

impl<R: BufRead> Restore<R> {
    /// Nothing in `folder` counts as a store until all has been verified. What `building` gives is held from then on.
    pub fn make<T>(self, folder: &Folder, building: impl FnOnce() -> T) -> anyhow::Result<Report> {
        self.database.as_ref().map(Postgres::check_vacant).transpose()?;
        let mut source = Verifier::open(self.source, None)?;
        let Header { content, filters, store, .. } = source.header().clone();
        ensure!(
            content && filters == Filters::default(),
            "a restore needs a whole export, made with --content"
        );
        let facts = store.context("the export's header does not describe its store")?;
        let key = self
            .key
            .clone()
            .map_or_else(|| facts.log_key.parse(), Ok)
            .context("cannot use the export's log key")?;
        let mut epoch = facts.epoch;

        let (restoring, mut replica) = Restoring::begin(folder, facts, self.segment_bytes)?;
        let (mut cut, mut later) = (Cut::new(self.until), Later::default());
        while let Some(item) = source.read()? {
            match item {
                // The source has lost the keys that these destroyed, so even as it is they must be repeated.
                Item::Record(line) if !cut.keeps(line)? => later.note(line, self.reapply.is_some())?,
                _ if cut.has_fallen => {}
                kept => replica.take(kept)?,
            }
        }
        let size = source.close(&key)?.checkpoint.size;
        let position = cut.kept.size();
        match self.until {
            Some(Until::Position(until)) if until > size => {
                bail!("--until {until} is beyond the source, which ends at position {size}")
            }
            _ => ensure!(position > 0, "--until is before the first record"),
        }
        let mut reapplied_through = None;
        if let Some(export) = self.reapply {
            let (its_epoch, its_size) = read_later(export, self.key.as_ref(), &cut, &mut later)
                .context("cannot use the export to reapply; if the source has gone another way since some position, cut it there with --until")?;
            (epoch, reapplied_through) = (epoch.max(its_epoch), Some(its_size));
        }

        let (epoch, _building) = (epoch.saturating_add(1), building());
        let epoch = self.backup.as_ref().map_or(epoch, |backup| Backup::claim_epoch(backup, epoch));
        let (store, workers) = restoring.open((replica, position), epoch, self.backup.as_ref())?;
        let ((repeated, approvals_cancelled, commands_failed), commit) = store.decide(|transaction| {
            let author = system_author(transaction.new_uuid(), None);
            let approvals = unfinished::cancel_approvals(transaction, &author)?;
            let commands = unfinished::fail_commands(transaction, &author)?;
            let (repeated, erases) = later.repeat(transaction, &author)?;
            let (action, resource) = ("store.restore".into(), "*".into());
            let restored =
                Restored { action, resource, outcome: Outcome::Allow, epoch, position, reapplied_through };
            transaction.append(&author, &restored, Extras { erases, ..Extras::default() })?;
            Ok::<_, Error>((repeated, approvals, commands))
        })?;
        block_on(commit.durable())?;
        let new_keys = founding::renew_first_keys(&store)?;
        drop(workers);
        match &self.database {
            Some(database) => restoring.publish_in(database, store.manifest())?,
            None => restoring.publish(store.manifest())?,
        }
        Ok(Report {
            position,
            epoch,
            origin: store.manifest().origin.clone(),
            repeated,
            approvals_cancelled,
            commands_failed,
            has_new_log_key: store.verifier_key().to_string() != key.to_string(),
            new_keys,
        })
    }
}

/// Gives the export's epoch and size.
fn read_later(
    mut export: impl BufRead,
    key: Option<&VerifierKey>,
    cut: &Cut,
    later: &mut Later,
) -> anyhow::Result<(u64, u64)> {
    let mut first_line = Vec::new();
    export.by_ref().take(MOST_HEADER_BYTES).read_until(b'\n', &mut first_line)?;
    // One that begins past the cut goes on from the whole source, which has told of what lies between.
    let begins_after = Verifier::open(&*first_line, None)?.header().filters.after.unwrap_or(0);
    let kept = cut.whole.as_ref().filter(|_| begins_after > cut.kept.size()).unwrap_or(&cut.kept);
    let mut export = Verifier::open(first_line.chain(export), Some(&Checkpoint::of("", kept)))?;
    let Header { filters, store, .. } = export.header().clone();
    let (facts, mut position) =
        (store.context("its header does not describe its store")?, filters.after.unwrap_or(0));
    ensure!(filters.pass_a_tail(), "it is filtered, so it may lack an erasure, a revocation or a stop");
    ensure!(
        position <= kept.size(),
        "it begins after position {position}, and the source ends at {}",
        kept.size()
    );
    while let Some(item) = export.read()? {
        if let Item::Record(line) = item {
            position += 1;
            if position > kept.size() {
                later.note(line, true)?;
            }
        }
    }
    ensure!(position >= kept.size(), "it ends at position {position}, before the source does");
    // A store that was restored since may have a key of its own.
    Ok((facts.epoch, export.close(&key.cloned().map_or_else(|| facts.log_key.parse(), Ok)?)?.checkpoint.size))
}

struct Cut {
    until: Option<Until>,
    kept: Tree,
    has_fallen: bool,
    /// With the records past the cut, if there are any.
    whole: Option<Tree>,
    /// The time of the last record, unless it is known to have ended its decision.
    under_way: Option<String>,
}

impl Cut {
    fn new(until: Option<Until>) -> Self {
        Self { until, kept: Tree::default(), has_fallen: false, whole: None, under_way: None }
    }

    fn keeps(&mut self, line: &[u8]) -> anyhow::Result<bool> {
        if let Some(until) = self.until.filter(|_| !self.has_fallen) {
            let Place { position, family, at, .. } = Place::parse(line)?;
            // A decision's records have one time, and a request's end with its audit record.
            self.has_fallen = match until {
                Until::Position(last) => position > last && self.under_way.as_deref() != Some(&at),
                Until::Time(last) => at.parse::<Time>()? > last,
            };
            self.under_way = (family != "audit").then(|| at.into());
        }
        let tree = if self.has_fallen {
            self.whole.get_or_insert_with(|| self.kept.clone())
        } else {
            &mut self.kept
        };
        tree.push(line);
        Ok(!self.has_fallen)
    }
}
