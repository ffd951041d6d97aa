//! The real engine, with its clock, its randomness and its disk passed in, crashed again and again.
//!
//! `DOCKET_SEEDS=7..8` runs one seed again, and a wider range runs more.

mod callers;
mod checks;
mod disk;
mod engine;
mod world;

use std::ops::Range;
use std::sync::Mutex;

use world::{Flaw, Tally, World};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn seeds() -> Range<u64> {
    let range = std::env::var("DOCKET_SEEDS").unwrap_or("0..40".into());
    let (first, end) = range.split_once("..").unwrap_or(("0", &range));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn nothing_is_lost() {
    let (left, tally) = (Mutex::new(seeds()), Mutex::new(Tally::new()));
    let next_seed = || left.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next_seed() {
            let counted = std::panic::catch_unwind(|| World::run(seed, None))
                .unwrap_or_else(|_| Err(anyhow::anyhow!("it panicked")))
                .map_or_else(|fault| Tally::from([(format!("seed {seed}: {fault:#}"), 0)]), |it| it.0);
            counted
                .into_iter()
                .for_each(|(what, count)| *tally.lock().unwrap().entry(what).or_default() += count);
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work)))
    });
    let tally = tally.into_inner().unwrap();
    println!("{tally:#?}");
    assert!(!tally.keys().any(|what| what.starts_with("seed")), "some seeds have failed");
    let families = docket_contracts::log::Family::ALL.iter().map(|family| family.as_str());
    for what in families.chain([
        "power cuts",
        "kills",
        "recoveries in place",
        "erasures",
        "releases",
        "blobs",
        "segments",
    ]) {
        assert!(tally.contains_key(what) || seeds().count() < 10, "the run had no {what}");
    }
}

#[test]
fn a_seed_gives_one_run() {
    assert_eq!(World::run(3, None).unwrap(), World::run(3, None).unwrap());
}

#[track_caller]
fn assert_caught(flaw: Flaw) {
    let seed = (0..100).find(|seed| World::run(*seed, Some(flaw)).is_err()).expect("it went unnoticed");
    World::run(seed, None).expect("only the flaw fails that seed");
}

#[test]
fn a_removed_fsync_is_caught() {
    ["log/", "content.bin", "blobs/"].map(Flaw::NoFsync).into_iter().for_each(assert_caught);
}

#[test]
fn a_reply_before_its_commit_is_caught() {
    assert_caught(Flaw::EarlyReply);
}
