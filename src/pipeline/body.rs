//! Receiving a body, within its limits of size and time.

use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use docket_contracts::{Code, Error};
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::operation::{BODY_LIMIT, Descriptor, Method};

/// A body over this size waits for a turn before it is read, and so takes no more places than one of this size.
pub(super) const LARGE_BYTES: usize = 4 << 20;
/// Work on a body up to this size mostly takes under a millisecond, and handing it over would add a quarter to that.
const QUICK_BYTES: usize = 128 << 10;

pub trait Incoming: Body<Error: std::error::Error> + Unpin {}

impl<B: Body<Error: std::error::Error> + Unpin> Incoming for B {}

/// How much of a body would be read. One that says that it is over the limit is refused unread.
pub fn most_bytes(body: &impl Body, limit: usize) -> usize {
    let hint = body.size_hint();
    if hint.lower() > limit as u64 { 0 } else { hint.upper().map_or(limit, |sent| limit.min(sent as usize)) }
}

/// Bounds how many bodies past the usual limit are held, and how many are worked on.
pub struct Turns {
    at_reading: Semaphore,
    at_working: Semaphore,
    cores: Semaphore,
}

impl Turns {
    pub fn new(large_at_once: usize) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            at_reading: Semaphore::new(large_at_once),
            at_working: Semaphore::new(cores + 1),
            cores: Semaphore::new(cores),
        }
    }

    /// Work on a large body waits for a core, and hands the thread's other requests to another thread first.
    pub async fn aside_if_large<T>(&self, bytes: usize, work: impl FnOnce() -> T) -> T {
        if bytes <= QUICK_BYTES || Handle::current().runtime_flavor() != RuntimeFlavor::MultiThread {
            return work();
        }
        let _core = self.cores.acquire().await;
        tokio::task::block_in_place(work)
    }
}

/// The whole body, if the operation takes one, and the turns that it holds.
pub(super) async fn read<'turn>(
    body: &mut impl Incoming,
    descriptor: &Descriptor,
    stall: Duration,
    turns: &'turn Turns,
) -> Result<(Option<Bytes>, [Option<SemaphorePermit<'turn>>; 2]), Error> {
    let Some(limit) = descriptor.body_limit else {
        // Clients send `{}` or `null` for nothing. More than that was meant to have an effect, but HUX ignores unknown fields.
        if descriptor.method == Method::Post
            && descriptor.card.is_none()
            && body.size_hint().lower() > "null".len() as u64
        {
            return Err(Code::Invalid.because("this route takes no body; its options go in the query"));
        }
        return Ok((None, [None, None]));
    };
    let (mut start, mut reading) = (BytesMut::new(), None);
    // One that does not say its length may well be small, and one that never begins must take no turn.
    if most_bytes(body, limit) > LARGE_BYTES {
        if ends_within(body, &mut start, BODY_LIMIT, stall).await? {
            return Ok((Some(start.freeze()), [None, None]));
        }
        let busy = |_| {
            Code::RateLimited.because("other large bodies are being read, and none has made room in time")
        };
        reading = tokio::time::timeout(stall, turns.at_reading.acquire()).await.map_err(busy)?.ok();
    }
    let whole = read_rest(body, start, limit, stall).await?;
    let working = if whole.len() > BODY_LIMIT { turns.at_working.acquire().await.ok() } else { None };
    Ok((Some(whole), [reading, working]))
}

pub async fn read_up_to(body: &mut impl Incoming, limit: usize, stall: Duration) -> Result<Bytes, Error> {
    read_rest(body, BytesMut::new(), limit, stall).await
}

async fn read_rest(
    body: &mut impl Incoming,
    mut whole: BytesMut,
    limit: usize,
    stall: Duration,
) -> Result<Bytes, Error> {
    whole.reserve(most_bytes(body, limit));
    while (whole.len() as u64).saturating_add(body.size_hint().lower()) <= limit as u64 {
        let stretch = limit.min(whole.len() + LARGE_BYTES);
        if ends_within(body, &mut whole, stretch, stall).await? {
            return Ok(whole.freeze());
        }
    }
    Err(Code::TooLarge.because(format!("the body is over the limit of {limit} bytes")).with("limit", limit))
}

/// Reads until the body ends or `so_far` is over `bytes`. Each piece is let go as it comes, so that a large body is held once.
async fn ends_within(
    body: &mut impl Incoming,
    so_far: &mut BytesMut,
    bytes: usize,
    stall: Duration,
) -> Result<bool, Error> {
    let read = async {
        while so_far.len() <= bytes {
            let Some(frame) = body.frame().await else { return Ok(true) };
            let frame = frame
                .map_err(|error| Code::Invalid.because(format!("the body could not be read: {error}")))?;
            frame.into_data().into_iter().for_each(|piece| so_far.put(piece));
        }
        Ok(false)
    };
    tokio::time::timeout(stall, read).await.unwrap_or_else(|_| {
        let late = format!("the body did not arrive within the limit of {} seconds", stall.as_secs());
        Err(Code::Invalid.because(late).with("limit", stall.as_secs()))
    })
}
