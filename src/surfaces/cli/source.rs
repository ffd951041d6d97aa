//! Where an export is read from: a file, standard input, a backup or a server.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::Context;
use docket_contracts::log::ExportQuery;
use docket_log_format::VerifierKey;
use docket_log_format::export::Line;
use indicatif::ProgressBar;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::client::{Chunks, Client, with_query};
use super::{output, read_text};
use crate::families::log::Export;
use crate::operation::{Method, Operation};
use crate::store::Backup;

/// How a record begins.
pub const RECORD: &[u8] = b"\n{\"position\":";

/// Reading it blocks.
pub type Source = BufReader<Metered>;

pub fn open(path: &Path, doing: &'static str) -> anyhow::Result<Source> {
    let export: Box<dyn Read + Send> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else if path.is_dir() {
        Box::new(Backup::open(path)?.export()?)
    } else {
        Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?)
    };
    Ok(metered(export, doing))
}

pub async fn download(client: &Client, query: &ExportQuery) -> anyhow::Result<Chunks> {
    client.send(Method::Get, &with_query(Export::DESCRIPTOR.path, query), Vec::new()).await
}

pub async fn from_server(
    client: &Client,
    query: &ExportQuery,
    doing: &'static str,
) -> anyhow::Result<Source> {
    Ok(metered(Box::new(SyncIoBridge::new(StreamReader::new(download(client, query).await?))), doing))
}

pub fn log_key(path: &Path) -> anyhow::Result<VerifierKey> {
    read_text(path)?.parse().with_context(|| format!("cannot use {}", path.display()))
}

fn metered(export: Box<dyn Read + Send>, doing: &'static str) -> Source {
    BufReader::with_capacity(256 << 10, Metered(export, Meter::new(doing)))
}

pub struct Metered(Box<dyn Read + Send>, Meter);

impl Read for Metered {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).inspect(|len| self.1.follow(&out[..*len]))
    }
}

/// Shows how far through the log an export has got.
pub struct Meter {
    doing: &'static str,
    bar: Option<ProgressBar>,
}

impl Meter {
    pub fn new(doing: &'static str) -> Self {
        Self { doing, bar: None }
    }

    pub fn follow(&mut self, chunk: &[u8]) {
        let bar = self.bar.get_or_insert_with(|| {
            let header =
                serde_json::from_slice(chunk.split(|byte| *byte == b'\n').next().unwrap_or_default());
            let size = if let Ok(Line::Header(header)) = header {
                header.store.map(|facts| facts.size)
            } else {
                None
            };
            output::bar(self.doing, size)
        });
        if !bar.is_hidden()
            && let Some(start) = memchr::memmem::rfind(chunk, RECORD)
            && let Some(Ok(position)) =
                serde_json::Deserializer::from_slice(&chunk[start + RECORD.len()..]).into_iter().next()
        {
            bar.set_position(bar.position().max(position));
        }
    }
}
