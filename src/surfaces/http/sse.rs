//! A feed as server-sent events. Only events have an `id:`; all else is a comment.

use std::io::Write;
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
    write!(out, "id: {id}\ndata: ").expect("a vector takes any write");
    if json.is_ascii() {
        out.extend_from_slice(json);
    } else {
        // SSE allows these three as they are, but many clients split lines at them.
        let escapes = [('\u{85}', r"\u0085"), ('\u{2028}', r"\u2028"), ('\u{2029}', r"\u2029")];
        let escaped = escapes.into_iter().fold(String::from_utf8_lossy(json), |text, (raw, escape)| {
            if text.contains(raw) { text.replace(raw, escape).into() } else { text }
        });
        out.extend_from_slice(escaped.as_bytes());
    }
    out.extend_from_slice(b"\n\n");
}
