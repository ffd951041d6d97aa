//! The largest artifacts: what they cost, and what they do to other commands.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::docket::Docket;
use crate::kept::Caller;
use crate::load::{self, System};

const BYTES: usize = 25 << 20;
const AT_ONCE: usize = 16;

/// About as long as an artifact may be. Its lines repeat, and are in no order.
fn text() -> String {
    let line = |_| format!("{:063}\n", rand::random_range(0..5000));
    (0..BYTES / 64).map(line).collect()
}

async fn milliseconds<T>(name: &str, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let started = Instant::now();
    work.await.inspect(|_| println!("| {name} | {} ms |", started.elapsed().as_millis()))
}

/// Starts the uploads, and gives their end to wait for.
async fn at_once(
    docket: &Docket,
    body: &str,
) -> anyhow::Result<impl Future<Output = anyhow::Result<()>> + use<>> {
    let (mut uploads, body) = (JoinSet::new(), Arc::<str>::from(body));
    for _ in 0..AT_ONCE {
        let (mut caller, body) = (Caller::open(docket, 0).await?, body.clone());
        uploads.spawn(async move { caller.call("POST", "artifacts", &body, 201).await.map(drop) });
    }
    Ok(async { uploads.join_all().await.into_iter().collect() })
}

pub async fn measure(docket: Docket) -> anyhow::Result<()> {
    let body =
        |base64_digits| format!(r#"{{"title":"large","content_base64":"{}"}}"#, "A".repeat(base64_digits));
    let (largest, too_large) = (body((BYTES * 4).div_ceil(3)), body((BYTES * 4).div_ceil(3) + 1));
    println!("| artifacts of 25 MiB | |\n|---|---|");

    let bystander = docket.connect().await?;
    let all = milliseconds("16 uploads at once", at_once(&docket, &largest).await?);
    let (_, (meanwhile, _)) = tokio::try_join!(all, load::drive(vec![bystander], Duration::from_secs(1)))?;
    println!("| p99 of another client's appends meanwhile | {} ms |", meanwhile.p99.as_millis());
    println!("| the server's peak resident memory | {} MiB |", docket.server.peak_bytes()? >> 20);

    // The most that an upload can hold: the largest body, with the most bytes in it as escaped text.
    let escaped = r"\n".repeat(BYTES);
    let padded = format!(r#"{{"title":"large","content":"{escaped}"}}{}"#, " ".repeat((14 << 20) - 100));
    at_once(&docket, &padded).await?.await?;
    println!("| its peak after 16 more, in bodies of 64 MiB | {} MiB |", docket.server.peak_bytes()? >> 20);

    let mut caller = Caller::open(&docket, 0).await?;
    milliseconds("one upload", caller.call("POST", "artifacts", &largest, 201)).await?;
    milliseconds("refusing one byte more", caller.call("POST", "artifacts", &too_large, 413)).await?;
    let [old, new] = [text(), text()].map(|text| json!({"title": "text", "content": text}).to_string());
    let artifact: Value = serde_json::from_slice(caller.call("POST", "artifacts", &old, 201).await?)?;
    let path = format!("artifacts/{}", artifact["id"].as_str().context("it has no id")?);
    caller.connection.if_match = Some(1);
    caller.call("POST", &format!("{path}/versions"), &new, 201).await?;
    milliseconds("one download", caller.call("GET", &format!("{path}/versions/1/content"), "", 200)).await?;
    milliseconds("a diff of two shuffled texts", caller.call("GET", &format!("{path}/diff"), "", 200))
        .await?;
    println!();
    Ok(())
}
