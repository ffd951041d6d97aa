//! A cursor that waits at the head for more.
//!
//! History and live records come by the same read. A commit only wakes the reader, so nothing can
//! fall between the two, and a slow reader holds no backlog.

use std::collections::VecDeque;

use docket_contracts::Error;

use super::cursor::STEP_BYTES;
use super::{Cursor, Pacer, Reading, Render, Services};
use crate::store::log::Entry;
use crate::store::{StoreError, Topic};

pub struct Feed {
    cursor: Pacer,
    topic: Topic,
    render: Render,
    reading: Reading,
    /// Read and not yet sent.
    found: VecDeque<(u64, Entry)>,
}

impl Feed {
    pub async fn open(mut cursor: Cursor, render: Render, reading: Reading) -> Result<Self, Error> {
        // Damage at the cursor refuses the stream, so that no client reconnects to it for ever.
        let place = cursor.place();
        let found = cursor.step(reading.store(), reading.store().durable_position(), (1, STEP_BYTES)).await?;
        if let Some((_, entry)) = found.first() {
            render.write(reading.store(), entry, &mut Vec::new()).await?;
        }
        cursor.go_back_to(place);
        Ok(Self {
            topic: cursor.topic(),
            cursor: Pacer::new(cursor),
            render,
            reading,
            found: VecDeque::new(),
        })
    }

    /// Waits for records, and gives some to `send` as an id and JSON. Returns false at the end: the
    /// key is no longer good, or the server is stopping or has lost its log. Dropping the future loses nothing.
    pub async fn next(&mut self, mut send: impl FnMut(u64, &[u8])) -> Result<bool, Error> {
        let services = self.reading.services.clone();
        loop {
            let change = services.next_change(self.topic);
            if services.stopping.is_cancelled() || services.store.is_cut_off() {
                break;
            }
            match self.fill(&services).await {
                Ok(false) => break,
                Ok(true) if !self.found.is_empty() => return self.deliver(&mut send).await.map(|()| true),
                Ok(true) if !self.cursor.is_caught_up() => tokio::task::yield_now().await,
                // The store rings every bell when it is back.
                Ok(true) | Err(StoreError::Unavailable) => change.await,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(false)
    }

    /// Reads on if all that was found is sent, and says whether the key is still good.
    async fn fill(&mut self, services: &Services) -> Result<bool, StoreError> {
        // Taken first, so that nothing committed after a revocation can be sent.
        let until = services.store.durable_position();
        let is_live = self.reading.key_is_live()?;
        if is_live && self.found.is_empty() {
            self.found = self.cursor.step(services, until).await?.into();
        }
        Ok(is_live)
    }

    async fn deliver(&mut self, send: &mut impl FnMut(u64, &[u8])) -> Result<(), Error> {
        let (mut json, mut sent) = (Vec::new(), 0);
        while let Some((id, entry)) = self.found.front().filter(|_| sent < 4 * STEP_BYTES) {
            json.clear();
            self.render.write(self.reading.store(), entry, &mut json).await?;
            send(*id, &json);
            sent += json.len();
            self.found.pop_front();
        }
        Ok(())
    }
}
