//! One seed's run: a store that lives, meets a fault and is checked, again and again.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use anyhow::{Context, ensure};
use docket::effects::follow_the_clock;
use docket::store::{Folder, Random};
use parking_lot::Mutex;
use rand::prelude::*;

use crate::callers::{Callers, Keys, Reply, Request};
use crate::checks::History;
use crate::disk::{Health, SimulatedDisk};
use crate::engine::{Engine, Machine};

const CRASHES: usize = 10;
const MOST_STEPS: usize = 50;
const MOST_AT_ONCE: usize = 8;

/// A fault in the engine, which the simulation must notice.
#[derive(Clone, Copy)]
pub enum Flaw {
    /// For the paths that have this in them.
    NoFsync(&'static str),
    EarlyReply,
}

pub type Tally = BTreeMap<String, u64>;

/// A timer's work has no request.
type UnderWay = (Option<Request>, Pin<Box<dyn Future<Output = Reply>>>);

pub struct World {
    random: StdRng,
    disk: SimulatedDisk,
    machine: Machine,
    callers: Callers,
    history: History,
    tally: Tally,
}

impl World {
    /// Gives what happened, and the last record.
    pub fn run(seed: u64, flaw: Option<Flaw>) -> anyhow::Result<(Tally, Vec<u8>)> {
        // It holds only the lock and the settings.
        let real_folder = tempfile::tempdir()?;
        let mut world = Self::new(seed, flaw, real_folder.path())?;
        for crash in 0..=CRASHES {
            world.live(crash == CRASHES).with_context(|| format!("after {crash} crashes"))?;
        }
        let Self { mut tally, history, machine: Machine { folder, .. }, callers, .. } = world;
        tally.extend(history.seqs);
        let counts = [
            ("acknowledged", callers.acknowledged.len()),
            ("erasures", history.erased.len()),
            ("releases", history.released.len()),
            ("blobs", history.entries.iter().filter(|entry| entry.has_blob()).count()),
            ("segments", folder.disk.list(&folder.log())?.len() - 1),
        ];
        tally.extend(
            counts
                .into_iter()
                .filter(|(_, count)| *count > 0)
                .map(|(what, count)| (what.into(), count as u64)),
        );
        Ok((tally, history.entries.last().context("the log is empty")?.line().into()))
    }

    fn new(seed: u64, flaw: Option<Flaw>, path: &std::path::Path) -> anyhow::Result<Self> {
        let mut random = StdRng::seed_from_u64(seed);
        let (disk, mut folder) = (SimulatedDisk::new(path, StdRng::from_rng(&mut random)), Folder::new(path));
        folder.disk = Arc::new(disk.clone());
        disk.0.lock().never_synced = if let Some(Flaw::NoFsync(part)) = flaw { Some(part) } else { None };
        let its_random = Mutex::new(StdRng::from_rng(&mut random));
        let machine = Machine {
            folder,
            clock_millis: Arc::new(AtomicI64::new(1_900_000_000_000)),
            random: Random(Arc::new(move |bytes| its_random.lock().fill_bytes(bytes))),
            segment_bytes: *[8 << 10, 64 << 10, 64 << 20].choose(&mut random).unwrap(),
            flush_bytes: *[2 << 10, 32 << 10, 16 << 20].choose(&mut random).unwrap(),
            replies_early: matches!(flaw, Some(Flaw::EarlyReply)),
            runtime: tokio::runtime::Builder::new_current_thread()
                .enable_time()
                .max_blocking_threads(1)
                .build()?,
        };
        let (callers, history, tally) = Default::default();
        Ok(Self { random, disk, machine, callers, history, tally })
    }

    /// From a start to a crash, which may come during the start.
    fn live(&mut self, is_last: bool) -> anyhow::Result<()> {
        let slots = self.slots();
        if !is_last && self.random.random_ratio(1, 6) {
            self.arm(30);
            let started = self.machine.start();
            return self.crash(started.ok(), Vec::new());
        }
        let engine = self.machine.start().context("the store does not open")?;
        self.history.check(engine.store(), &mut self.callers, &slots)?;
        if is_last {
            return Ok(());
        }
        let (keys, mut under_way) = (Keys::read(&self.machine.folder)?, Vec::new());
        let steps = self.random.random_range(0..MOST_STEPS) * usize::from(self.random.random::<bool>());
        (0..steps).try_for_each(|_| self.step(&engine, &keys, &mut under_way))?;
        if self.random.random_ratio(1, 4) {
            self.disk.0.lock().health = self.illness();
            (0..MOST_STEPS / 2).try_for_each(|_| self.step(&engine, &keys, &mut under_way))?;
            self.recover_in_place(&engine, &mut under_way)?;
        }
        self.arm(40);
        for _ in 0..MOST_STEPS {
            if !self.disk.0.lock().is_off() {
                self.step(&engine, &keys, &mut under_way)?;
            }
        }
        self.crash(Some(engine), under_way)
    }

    fn illness(&mut self) -> Health {
        *[Health::Flaky(3), Health::Flaky(10), Health::Flaky(30), Health::Low, Health::Full]
            .choose(&mut self.random)
            .unwrap()
    }

    fn arm(&mut self, most_operations: u32) {
        let health = if self.random.random_ratio(1, 3) { self.illness() } else { Health::Sound };
        let mut disk = self.disk.0.lock();
        (disk.health, disk.fuse) = (health, Some(self.random.random_range(1..most_operations)));
    }

    fn step(&mut self, engine: &Engine, keys: &Keys, under_way: &mut Vec<UnderWay>) -> anyhow::Result<()> {
        let jump = *[3_600_000, -3_600_000, 200_000_000].choose(&mut self.random).unwrap();
        let passed = if self.random.random_ratio(1, 300) { jump } else { self.random.random_range(0..2000) };
        let (now, store) = (self.machine.clock_millis.fetch_add(passed, SeqCst) + passed, engine.store());
        match self.random.random_range(0..100) {
            0..55 if under_way.len() < MOST_AT_ONCE => {
                let request = self.callers.next(&mut self.random, now);
                let reply = request.send(&engine.api, keys);
                under_way.push((Some(request), reply));
                return self.advance(under_way, under_way.len() - 1);
            }
            0..85 => drop(store.commit_queued()),
            85..92 => drop(store.keep(self.random.random_ratio(1, 3))),
            92..95 => drop(store.pack()),
            95 => self.disk.0.lock().evict(),
            _ => {
                let pipeline = engine.instance.pipeline.clone();
                let timer = async move {
                    follow_the_clock(&pipeline).await;
                    Reply { status: 200, text: String::new() }
                };
                under_way.push((None, Box::pin(timer)));
            }
        }
        for index in (0..under_way.len()).rev() {
            if self.random.random_ratio(3, 4) {
                self.advance(under_way, index)?;
            }
        }
        Ok(())
    }

    fn advance(&mut self, under_way: &mut Vec<UnderWay>, index: usize) -> anyhow::Result<()> {
        let Some(reply) = self.machine.advance(&mut under_way[index].1) else { return Ok(()) };
        let Some(request) = under_way.remove(index).0 else { return Ok(()) };
        ensure!(reply.status != 500 || self.disk.0.lock().is_off(), "{request:?} got {}", reply.text);
        self.callers.hear(request, reply)
    }

    /// The disk comes back, and service must too.
    fn recover_in_place(&mut self, engine: &Engine, under_way: &mut Vec<UnderWay>) -> anyhow::Result<()> {
        self.disk.0.lock().health = Health::Sound;
        while !under_way.is_empty() {
            engine.store().commit_queued();
            self.advance(under_way, 0)?;
        }
        let slots = self.slots();
        engine.store().commit_queued();
        engine.store().keep(false);
        ensure!(engine.store().is_available(), "service did not return with the disk");
        *self.tally.entry("recoveries in place".into()).or_default() += 1;
        self.history.check(engine.store(), &mut self.callers, &slots)
    }

    fn crash(&mut self, engine: Option<Engine>, under_way: Vec<UnderWay>) -> anyhow::Result<()> {
        self.disk.0.lock().fuse = Some(0);
        let (requests, replies): (Vec<_>, Vec<_>) = under_way.into_iter().unzip();
        self.machine.alone(|| drop((replies, engine)));
        self.callers
            .in_doubt
            .extend(requests.into_iter().flatten().filter(|request| request.method != "GET"));
        // A kill leaves what is unsynced in the cache, for the next life to see and a later power cut to take.
        let (mut disk, is_a_kill) = (self.disk.0.lock(), self.random.random_ratio(2, 5));
        if !is_a_kill {
            disk.cut_power();
        }
        (disk.health, disk.fuse) = (Health::Sound, None);
        *self.tally.entry(if is_a_kill { "kills" } else { "power cuts" }.into()).or_default() += 1;
        Ok(())
    }

    fn slots(&self) -> Vec<u8> {
        self.disk.0.lock().durable_bytes(&self.machine.folder.keys().join("content.bin"))
    }
}
