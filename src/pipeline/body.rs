//! Receiving a body, within its limits of size and time.

use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use docket_contracts::{Code, Error};
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::operation::{BODY_LIMIT, Descriptor, Method};

/// A body over this size waits for a turn before it is read, and so takes no more places than one of this size.
pub(super) const LARGE_BYTES: usize = 4 << 20;

pub trait Incoming: Body<Error: std::error::Error> + Unpin {}

impl<B: Body<Error: std::error::Error> + Unpin> Incoming for B {}

/// How much of a body would be read. One that says that it is over the limit is refused unread.
pub fn most_bytes(body: &impl Body, limit: usize) -> usize {
    let hint = body.size_hint();
    if hint.lower() > limit as u64 { 0 } else { hint.upper().map_or(limit, |sent| limit.min(sent as usize)) }
}

/// The whole body, if the operation takes one, and the turn that a large one holds.
pub(super) async fn read<'turn>(
    body: &mut impl Incoming,
    descriptor: &Descriptor,
    stall: Duration,
    turns: &'turn Semaphore,
) -> Result<(Option<Bytes>, Option<SemaphorePermit<'turn>>), Error> {
    let Some(limit) = descriptor.body_limit else {
        // Clients send `{}` or `null` for nothing. More than that was meant to have an effect, but HUX ignores unknown fields.
        if descriptor.method == Method::Post
            && descriptor.card.is_none()
            && body.size_hint().lower() > "null".len() as u64
        {
            return Err(Code::Invalid.because("this route takes no body; its options go in the query"));
        }
        return Ok((None, None));
    };
    let (mut start, mut turn) = (BytesMut::new(), None);
    if most_bytes(body, limit) > LARGE_BYTES {
        // One that does not say its length may well be small.
        if body.size_hint().exact().is_none() && ends_within(body, &mut start, BODY_LIMIT, stall).await? {
            return Ok((Some(start.freeze()), None));
        }
        turn = turns.acquire().await.ok();
    }
    Ok((Some(read_rest(body, start, limit, stall).await?), turn))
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
    if body.size_hint().lower() <= limit as u64 && ends_within(body, &mut whole, limit, stall).await? {
        return Ok(whole.freeze());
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
