//! A cursor for a reader that takes its records over the network.
//!
//! What was read waits in memory until the reader takes it, which some never do. So steps are short, but for the few
//! readers at a time that have a fast lane. Theirs are long, and the next ones are read on other threads meanwhile. A
//! short step that comes to a large record needs room for it.

use std::collections::VecDeque;
use std::sync::Arc;

use pollster::block_on;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;

use super::cursor::STEP_BYTES;
use super::{Cursor, Services};
use crate::store::log::Entry;
use crate::store::{Store, StoreError};

pub const FAST_LANES: usize = 16;
/// How large a step is before it needs room.
const SMALL_STEP_BYTES: usize = 32 << 10;
const SHORT_STEP: (usize, usize) = (64, 8 << 10);
/// A long step is laid out for this many bytes, and is cut short at twice as many.
const LONG_STEP_BYTES: usize = 3 * STEP_BYTES;
const STEPS_AHEAD: usize = 2;

type Found = Result<Vec<(u64, Entry)>, StoreError>;

const ROOMS: usize = 16;
const ROOM_BYTES: usize = 8 << 20;

/// Readers of one list share one, so those who stall hold up few others. The whole log has its own.
pub struct Rooms([Arc<Semaphore>; ROOMS]);

impl Default for Rooms {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Semaphore::new(ROOM_BYTES).into()))
    }
}

/// A long step that is being read.
struct Ahead {
    records: usize,
    read: JoinHandle<Result<Vec<Entry>, StoreError>>,
}

pub struct Pacer {
    cursor: Cursor,
    ahead: VecDeque<Ahead>,
    /// How many records should fill a long step, going by the last one.
    stride: usize,
    lane: Option<OwnedSemaphorePermit>,
    /// For the last step, which has been sent by the time that the next is asked for.
    room: Option<OwnedSemaphorePermit>,
    is_caught_up: bool,
}

impl Pacer {
    pub fn new(cursor: Cursor) -> Self {
        Self {
            cursor,
            ahead: VecDeque::new(),
            stride: SHORT_STEP.0,
            lane: None,
            room: None,
            is_caught_up: false,
        }
    }

    /// Whether all up to the last step's `until` has been given.
    pub fn is_caught_up(&self) -> bool {
        self.is_caught_up
    }

    /// As [`Cursor::step`]. Dropping the future loses nothing.
    pub async fn step(&mut self, services: &Services, until: u64) -> Found {
        self.room = None;
        let is_long = !self.ahead.is_empty();
        let found = if is_long { self.long_step().await? } else { self.short_step(services, until).await? };
        // What was read ahead went by an earlier `until`.
        self.is_caught_up = !is_long && self.cursor.is_caught_up();
        // A long step keeps its lane until it has been sent.
        let lane = self.lane.take();
        if !self.is_caught_up {
            self.lane = lane.or_else(|| services.fast_lanes.clone().try_acquire_owned().ok());
        }
        while self.lane.is_some()
            && self.ahead.len() < STEPS_AHEAD
            && let Some(next) = self.read_ahead(&services.store, until)
        {
            self.ahead.push_back(next);
        }
        Ok(found)
    }

    /// A failure is left for the short step that comes to it, since this one has records to give.
    fn read_ahead(&self, store: &Arc<Store>, until: u64) -> Option<Ahead> {
        let skipped = self.ahead.iter().map(|it| it.records).sum();
        let positions = self.cursor.upcoming(store, until, skipped..skipped + self.stride).ok()?;
        let (store, family, records) = (store.clone(), self.cursor.family(), positions.len());
        let read = move || block_on(store.read_up_to_damage(family, &positions, 2 * LONG_STEP_BYTES));
        (records > 0).then(|| Ahead { records, read: tokio::task::spawn_blocking(read) })
    }

    async fn long_step(&mut self) -> Found {
        let entries = (&mut self.ahead[0].read).await.expect("reading does not panic");
        // The steps after one that fell short would leave a gap.
        if self.ahead.pop_front().map(|it| it.records) != entries.as_ref().ok().map(Vec::len) {
            self.ahead.clear();
        }
        let entries = entries?;
        self.stride = (LONG_STEP_BYTES * entries.len()).div_ceil(entries.iter().map(Entry::size).sum());
        self.cursor.pass(entries).inspect_err(|_| self.ahead.clear())
    }

    async fn short_step(&mut self, services: &Services, until: u64) -> Found {
        let cursor = &mut self.cursor;
        let room = &services.rooms.0[cursor.topic().one_of(ROOMS)];
        loop {
            let (place, found) = (cursor.place(), cursor.step(&services.store, until, SHORT_STEP).await?);
            let bytes = found.iter().map(|(_, entry)| entry.size()).sum::<usize>().min(ROOM_BYTES);
            if bytes <= SMALL_STEP_BYTES || self.room.is_some() {
                return Ok(found);
            }
            self.room = room.clone().try_acquire_many_owned(bytes as u32).ok();
            if self.room.is_some() {
                return Ok(found);
            }
            // Waiting with it in hand would take the memory all the same.
            drop(found);
            cursor.go_back_to(place);
            self.room = room.clone().acquire_many_owned(bytes as u32).await.ok();
        }
    }
}
