//! What must hold after every crash.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};
use docket::store::Store;
use docket::store::log::Entry;
use docket::store::vault::{BLANK, SLOT_LEN};
use docket_log_format::record::commitment;
use docket_log_format::{Hash, Record, Tree};
use serde_json::Value;

use crate::callers::{Callers, Request, gist, has_its_own_id};

/// The log as the checks have read it so far. They are readers too, so none of it may change.
#[derive(Default)]
pub struct History {
    pub entries: Vec<Entry>,
    tree: Tree,
    roots: Vec<Hash>,
    at: String,
    pub seqs: BTreeMap<String, u64>,
    /// The requests that took effect, and where.
    claimed: BTreeMap<String, u64>,
    gists: BTreeSet<String>,
    pub released: BTreeSet<String>,
    /// Each content key that was erased, and by which request.
    pub erased: BTreeMap<u64, String>,
}

impl History {
    /// `slots_at_the_crash` is what the disk held of the content keys, before any recovery.
    pub fn check(
        &mut self,
        store: &Store,
        callers: &mut Callers,
        slots_at_the_crash: &[u8],
    ) -> anyhow::Result<()> {
        let positions: Vec<u64> = (1..=store.durable_position()).collect();
        let entries = pollster::block_on(store.read(None, &positions, usize::MAX))?;
        ensure!(
            entries.starts_with(&self.entries),
            "a record that was read after an earlier crash is gone or changed"
        );
        entries[self.entries.len()..].iter().try_for_each(|entry| self.extend(entry))?;
        ensure!(
            store.size_and_root() == (self.tree.size(), self.tree.root()),
            "the tree is not that of the log"
        );

        for (name, (request, _)) in &callers.acknowledged {
            ensure!(self.claimed.contains_key(name), "{request:?} was acknowledged, and is not in the log");
        }
        for gist in std::mem::take(&mut callers.shown) {
            ensure!(self.gists.contains(&gist), "{gist} was shown, and is gone or changed");
        }
        for (position, seen) in &callers.seen {
            let line = entries
                .get(*position as usize - 1)
                .with_context(|| format!("{seen} was seen, and is gone"))?
                .line();
            ensure!(
                serde_json::from_slice::<Value>(line)? == *seen,
                "{seen} was seen, and is gone or changed"
            );
        }
        callers.seen = callers.seen.pop_last().into_iter().collect();
        for note in std::mem::take(&mut callers.checkpoints) {
            let signed = store.verifier_key().open(&note)?;
            ensure!(
                self.roots.get(signed.size as usize - 1) == Some(&signed.root),
                "the log of the checkpoint {note} is gone"
            );
        }
        ensure!(
            callers.released.keys().all(|it| self.released.contains(it)),
            "a release was acknowledged, and is gone"
        );

        let is_blank = |key: u64| {
            slots_at_the_crash.as_chunks::<SLOT_LEN>().0.get(key as usize - 1).is_none_or(|it| *it == BLANK)
        };
        for (key, by) in self.erased.iter().filter(|(_, by)| callers.acknowledged.contains_key(*by)) {
            ensure!(is_blank(*key), "{by} erased key {key}, which is still on the disk");
        }
        let requests = self.claimed.iter().filter_map(|(name, at)| Some((*at, callers.sent.get(name)?)));
        let forgettings: Vec<_> =
            requests.filter(|(_, it)| it.path.ends_with("/forget") || it.path.ends_with("/erase")).collect();
        entries.iter().try_for_each(|entry| self.check_content(store, entry, callers, &forgettings))?;
        ensure!(store.replay(true)?.matches == Some(true), "the live views differ from rebuilt ones");
        Ok(())
    }

    fn extend(&mut self, entry: &Entry) -> anyhow::Result<()> {
        let Record { position, family, seq, kind, at, correlation_id, data, erases, .. } = entry.record()?;
        let (last_seq, data) =
            (self.seqs.entry(family.into()).or_default(), serde_json::from_str::<Value>(data.get())?);
        ensure!(
            (position, seq) == (self.tree.size() + 1, *last_seq + 1),
            "there is a gap before position {position}"
        );
        ensure!(*at >= *self.at, "time goes back at position {position}");
        (*last_seq, self.at) = (seq, at.into());
        if data.get("claims").is_some() {
            ensure!(
                self.claimed.insert(correlation_id.to_string(), position).is_none(),
                "{correlation_id} took effect twice"
            );
        }
        let shown = if kind == "activity.appended" { &data } else { &data["state"] };
        if has_its_own_id(shown) {
            ensure!(self.gists.insert(gist(shown)), "{shown} is in the log twice");
        }
        if let Some(approval) = data["approval_id"].as_str().filter(|_| kind == "call.released") {
            ensure!(self.released.insert(approval.into()), "{approval} was released twice");
        }
        erases.into_iter().for_each(|key| _ = self.erased.entry(key).or_insert(correlation_id.to_string()));
        self.tree.push(entry.line());
        self.roots.push(self.tree.root());
        self.entries.push(entry.clone());
        Ok(())
    }

    fn check_content(
        &self,
        store: &Store,
        entry: &Entry,
        callers: &Callers,
        forgettings: &[(u64, &Request)],
    ) -> anyhow::Result<()> {
        if entry.sealed().is_empty() {
            return Ok(());
        }
        let (record, line) = (entry.record()?, str::from_utf8(entry.line())?);
        let committed = record.content.context("content has no commitment")?;
        let writing = &callers.sent[&*record.correlation_id];
        let is_forgotten =
            forgettings.iter().any(|(at, it)| *at > entry.position && callers.forgets(it, writing, line));
        let Ok(content) = store.content(entry, &committed)? else {
            let is_the_clocks =
                self.erased.get(&committed.key).is_some_and(|by| !callers.sent.contains_key(by));
            ensure!(is_forgotten || is_the_clocks, "nobody asked to forget {line}");
            return Ok(());
        };
        ensure!(
            !is_forgotten && !self.erased.contains_key(&committed.key),
            "{line} was erased, and still opens"
        );
        let text = str::from_utf8(content.bytes())?;
        let is_as_sent = match &*record.kind {
            "artifact.bytes_stored" => writing.body["content"] == text,
            _ if writing.path.ends_with("/versions") => true,
            _ => text.contains(&format!("\"{}\"", writing.name.replace("request-", "words of "))),
        };
        ensure!(
            is_as_sent && commitment(content.salt(), content.bytes()) == committed.commitment,
            "{line} has other content"
        );
        Ok(())
    }
}
