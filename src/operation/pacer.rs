//! A cursor for a reader that takes its records over the network.
//!
//! What was read waits in memory until the reader takes it, which some never do. So steps are short, but for the few
//! readers at a time that have a fast lane. Theirs are long, and the next is read on another thread meanwhile. A short
//! step that comes to a large record needs room for it.

use std::sync::Arc;

use pollster::block_on;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;

use super::cursor::STEP_BYTES;
use super::{Cursor, Services};
use crate::store::StoreError;
use crate::store::log::Entry;

pub const FAST_LANES: usize = 16;
/// How large a step is before it needs room.
const SMALL_STEP_BYTES: usize = 32 << 10;
const SHORT_STEP: (usize, usize) = (64, 8 << 10);
const LONG_STEP: (usize, usize) = (2048, 6 * STEP_BYTES);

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

pub struct Pacer {
    /// None while it is reading ahead.
    cursor: Option<Cursor>,
    ahead: Option<JoinHandle<(Cursor, Found)>>,
    lane: Option<OwnedSemaphorePermit>,
    /// For the last step, which has been sent by the time that the next is asked for.
    room: Option<OwnedSemaphorePermit>,
    is_caught_up: bool,
}

impl Pacer {
    pub fn new(cursor: Cursor) -> Self {
        Self { cursor: Some(cursor), ahead: None, lane: None, room: None, is_caught_up: false }
    }

    /// Whether all up to the last step's `until` has been given.
    pub fn is_caught_up(&self) -> bool {
        self.is_caught_up
    }

    /// As [`Cursor::step`]. Dropping the future loses nothing.
    pub async fn step(&mut self, services: &Services, until: u64) -> Found {
        self.room = None;
        let (found, is_current) = match &mut self.ahead {
            Some(ahead) => {
                let (cursor, found) = ahead.await.expect("reading does not panic");
                (self.cursor, self.ahead) = (Some(cursor), None);
                (found?, false)
            }
            None => (self.short_step(services, until).await?, true),
        };
        let is_behind = self.cursor.as_ref().is_some_and(|cursor| !cursor.is_caught_up());
        // What was read ahead went by an earlier `until`.
        self.is_caught_up = is_current && !is_behind;
        self.lane = match is_behind {
            true => self.lane.take().or_else(|| services.fast_lanes.clone().try_acquire_owned().ok()),
            // A long step keeps its lane until it has been sent.
            false => self.lane.take().filter(|_| !is_current),
        };
        if let Some(mut cursor) = self.cursor.take_if(|_| is_behind && self.lane.is_some()) {
            let store = services.store.clone();
            self.ahead = Some(tokio::task::spawn_blocking(move || {
                let found = block_on(cursor.step(&store, until, LONG_STEP));
                (cursor, found)
            }));
        }
        Ok(found)
    }

    async fn short_step(&mut self, services: &Services, until: u64) -> Found {
        let cursor = self.cursor.as_mut().expect("it is not away");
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
