//! A feed as server-sent events. Only events have an `id:`; all else is a comment.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};

use crate::operation::Feed;

const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Frames are made only as the connection asks for them, so a slow reader costs one chunk.
pub(super) fn frames(feed: Box<Feed>) -> impl Stream<Item = Bytes> + Send {
    let chunks = stream::unfold(Some(feed), |feed| async {
        let (mut feed, mut chunk) = (feed?, Vec::new());
        match tokio::time::timeout(KEEP_ALIVE, feed.next(|id, json| frame(id, json, &mut chunk))).await {
            Ok(Ok(true)) => {}
            Ok(Ok(false)) => return None,
            Err(_idle) => chunk.extend_from_slice(b": keep-alive\n\n"),
            Ok(Err(error)) => {
                chunk.extend_from_slice(format!(": {}\n\n", error.message.escape_debug()).as_bytes());
                return Some((chunk.into(), None));
            }
        }
        Some((chunk.into(), Some(feed)))
    });
    // Some proxies hold the headers back until there is a body.
    stream::iter([Bytes::from_static(b": open\n\n")]).chain(chunks)
}

fn frame(id: u64, json: &[u8], out: &mut Vec<u8>) {
    [b"id: ", itoa::Buffer::new().format(id).as_bytes(), b"\ndata: "]
        .iter()
        .for_each(|it| out.extend_from_slice(it));
    let mut done = 0;
    // SSE allows these three as they are, but many clients split lines at them.
    for first in memchr::memchr2_iter(0xc2, 0xe2, json) {
        let escapes = [("\u{85}", r"\u0085"), ("\u{2028}", r"\u2028"), ("\u{2029}", r"\u2029")];
        if let Some((raw, escape)) = escapes.iter().find(|(raw, _)| json[first..].starts_with(raw.as_bytes()))
        {
            out.extend_from_slice(&json[done..first]);
            out.extend_from_slice(escape.as_bytes());
            done = first + raw.len();
        }
    }
    out.extend_from_slice(&json[done..]);
    out.extend_from_slice(b"\n\n");
}
