//! Folds a stretch of the log in, on several threads.
//!
//! Each reads, hashes and parses its own chunks ahead. Only folding must be in order, so the views go round the threads
//! like a baton, while one more thread writes them to their file.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, Scope, ScopedJoinHandle};

use docket_log_format::merkle::leaf_hash;
use docket_log_format::{Checkpoint, Hash};
use docket_projections::index::keep_subtree;
use docket_projections::{Parser, ReplayError, Step};
use pollster::block_on;

use super::StoreError;
use super::log::Entry;
use super::projector::{Projector, Source};
use super::views::{Covered, Layers, Snapshot, ViewFile};

/// So few that they are still in the core's own cache when they are folded.
const CHUNK_RECORDS: u64 = 512;
const READ_BYTES: usize = 4 << 20;
/// With more, they would only wait for the baton.
const MOST_THREADS: usize = 4;

pub(super) struct CatchUp<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    source: &'env Source<'env>,
    file: &'env ViewFile,
    views: &'env mut Layers,
    covered: &'env mut Covered,
    flushed: &'env mut u64,
    finished_an_erasure: &'env mut bool,
    flushing: Option<ScopedJoinHandle<'scope, Result<Snapshot, StoreError>>>,
}

impl CatchUp<'_, '_> {
    pub fn run(projector: &mut Projector, source: &Source, until: u64) -> Result<(), StoreError> {
        let Projector { file, views, covered, flushed, finished_an_erasure, .. } = projector;
        let (starts, end) =
            ((covered.head.position + 1..until + 1).step_by(CHUNK_RECORDS as usize), until + 1);
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let count = starts.clone().take(if source.is_stepped { 1 } else { cores.min(MOST_THREADS) }).count();
        thread::scope(|scope| {
            let baton =
                CatchUp { scope, source, file, views, covered, flushed, finished_an_erasure, flushing: None };
            baton.hold_to_the_witness()?;
            let (mut senders, receivers): (Vec<_>, Vec<_>) = (0..count).map(|_| channel()).unzip();
            let Some(first) = senders.first() else { return Ok(()) };
            first.send(baton).expect("its receiver is here");
            senders.rotate_left(1);
            let start = |(index, ends)| {
                let chunks = starts
                    .clone()
                    .skip(index)
                    .step_by(count)
                    .map(move |start| start..end.min(start + CHUNK_RECORDS));
                scope.spawn(move || CatchUp::work(source, chunks, end, ends))
            };
            let threads: Vec<_> = receivers.into_iter().zip(senders).enumerate().map(start).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("folding does not panic"))
        })
    }

    /// A failure counts only with the baton, so it is the log's first. The baton then goes no further, which ends the others.
    fn work(
        source: &Source,
        chunks: impl Iterator<Item = Range<u64>>,
        end: u64,
        (from_the_last, to_the_next): (Receiver<Self>, Sender<Self>),
    ) -> Result<(), StoreError> {
        for mut left in chunks {
            let mut held = None;
            while !left.is_empty() {
                let read = block_on(source.log.read(None, &left.clone().collect::<Vec<_>>(), READ_BYTES));
                let parsed = parse(read.as_deref().unwrap_or_default());
                let Some(baton) = held.take().or_else(|| from_the_last.recv().ok()) else { return Ok(()) };
                left.start += read.as_ref().map_err(StoreError::clone)?.len() as u64;
                held.insert(baton).fold(parsed)?;
            }
            let mut baton = held.expect("no chunk is empty");
            match left.end == end {
                true => baton.finish_flushing()?,
                false => drop(to_the_next.send(baton)),
            }
        }
        Ok(())
    }

    fn fold(&mut self, parsed: Vec<Parsed>) -> Result<(), StoreError> {
        let mut erased = Vec::new();
        for Parsed { position, leaf, step } in parsed {
            let erases = step
                .and_then(|step| step(&mut self.covered.head, self.views))
                .map_err(|error| StoreError::unreplayable(position, error))?;
            erased.extend(erases);
            self.covered.tree.graft(0, leaf, |node, hash| keep_subtree(node, hash, self.views));
            self.hold_to_the_witness()?;
        }
        *self.finished_an_erasure |= self.source.keys.destroy(&erased)?;
        self.source.progress.store(self.covered.head.position, Relaxed);
        if self.views.unflushed_bytes() >= self.source.flush_bytes {
            self.finish_flushing()?;
            let (file, layer, covered) = (self.file, self.views.freeze(), self.covered.clone());
            self.flushing = Some(self.scope.spawn(move || file.write(layer.changes(), &covered)));
        }
        if self.source.is_stepped { self.finish_flushing() } else { Ok(()) }
    }

    fn finish_flushing(&mut self) -> Result<(), StoreError> {
        if let Some(flushing) = self.flushing.take() {
            let snapshot = flushing.join().expect("it is guarded")?;
            *self.flushed = snapshot.covered.head.position;
            self.views.rebase(snapshot);
        }
        Ok(())
    }

    fn hold_to_the_witness(&self) -> Result<(), StoreError> {
        let (Checkpoint { size, root, .. }, tree) = (&self.source.witness, &self.covered.tree);
        if tree.size() == *size && tree.root() != *root {
            return Err(StoreError::Diverged(format!(
                "its first {size} records are not those that were signed"
            )));
        }
        Ok(())
    }
}

struct Parsed<'a> {
    position: u64,
    leaf: Hash,
    step: Result<Step<'a>, ReplayError>,
}

fn parse(entries: &[Entry]) -> Vec<Parsed<'_>> {
    let mut parser = Parser::default();
    let parsed = entries.iter().map(|entry| Parsed {
        position: entry.position,
        leaf: leaf_hash(entry.line()),
        step: parser.parse(entry.line(), entry.size()),
    });
    parsed.collect()
}
