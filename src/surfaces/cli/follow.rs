//! Follows a stream across restarts of the server.

use std::time::Duration;

use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

use super::client::{Client, Link, Refused};
use super::{Global, output};
use crate::operation::Method;

const RECONNECT_AFTER: Duration = Duration::from_millis(250);

/// Gives `print` each frame after `last`. It fails only on a refusal that waiting will not mend.
pub async fn follow(
    mut client: Client,
    (path, mut last): (&str, u64),
    global: &Global,
    mut print: impl FnMut(&str) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let headers = std::mem::take(&mut client.headers);
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    let path =
        &format!("{path}?{query}&{}", client.epoch.get().map(|it| format!("epoch={it}")).unwrap_or_default());
    if !client.is_served() {
        output::hint("no server is running; waiting for one");
    }
    // From here on the folder is left free, so that a server can start on it.
    drop(client);
    loop {
        if let Some(url) = global.url().or_else(|| global.folder().server_url()) {
            let mut client = Client::with_headers(Link::Server(url), headers.clone());
            client.headers.insert("Last-Event-ID", last.into());
            match client.send(Method::Get, path, Vec::new()).await {
                Err(error) if Refused::lasts(&error) => return Err(error),
                Err(_) => {}
                Ok(chunks) => {
                    let (mut lines, mut id) = (StreamReader::new(chunks).lines(), last);
                    while let Ok(Some(line)) = lines.next_line().await {
                        match line.split_once(": ") {
                            Some(("id", text)) => id = text.parse()?,
                            Some(("data", json)) => last = print(json).map(|()| id)?,
                            _ => {}
                        }
                    }
                }
            }
        }
        tokio::time::sleep(RECONNECT_AFTER).await;
    }
}
