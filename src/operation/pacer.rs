//! A cursor for a reader that takes its records over the network.
//!
//! What was read waits in memory until the reader takes it, which some never do. So steps are short, but for the few
//! readers at a time that have a fast lane. Theirs are long, and the next is read on another thread meanwhile.

use pollster::block_on;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;

use super::cursor::STEP_BYTES;
use super::{Cursor, Services};
use crate::store::StoreError;
use crate::store::log::Entry;

pub const FAST_LANES: usize = 16;
const SHORT_STEP: (usize, usize) = (64, 8 << 10);
const LONG_STEP: (usize, usize) = (2048, 6 * STEP_BYTES);

type Found = Result<Vec<(u64, Entry)>, StoreError>;

pub struct Pacer {
    /// None while it is reading ahead.
    cursor: Option<Cursor>,
    ahead: Option<JoinHandle<(Cursor, Found)>>,
    lane: Option<OwnedSemaphorePermit>,
    is_caught_up: bool,
}

impl Pacer {
    pub fn new(cursor: Cursor) -> Self {
        Self { cursor: Some(cursor), ahead: None, lane: None, is_caught_up: false }
    }

    /// Whether all up to the last step's `until` has been given.
    pub fn is_caught_up(&self) -> bool {
        self.is_caught_up
    }

    /// As [`Cursor::step`]. Dropping the future loses nothing.
    pub async fn step(&mut self, services: &Services, until: u64) -> Found {
        let (found, is_current) = match &mut self.ahead {
            Some(ahead) => {
                let (cursor, found) = ahead.await.expect("reading does not panic");
                (self.cursor, self.ahead) = (Some(cursor), None);
                (found?, false)
            }
            None => (
                self.cursor
                    .as_mut()
                    .expect("it is not away")
                    .step(&services.store, until, SHORT_STEP)
                    .await?,
                true,
            ),
        };
        let is_behind = self.cursor.as_ref().is_some_and(|cursor| !cursor.is_caught_up());
        // What was read ahead went by an earlier `until`.
        self.is_caught_up = is_current && !is_behind;
        self.lane = match is_behind {
            true => self.lane.take().or_else(|| services.fast_lanes.clone().try_acquire_owned().ok()),
            false => None,
        };
        if let Some(mut cursor) = self.cursor.take_if(|_| self.lane.is_some()) {
            let store = services.store.clone();
            self.ahead = Some(tokio::task::spawn_blocking(move || {
                let found = block_on(cursor.step(&store, until, LONG_STEP));
                (cursor, found)
            }));
        }
        Ok(found)
    }
}
