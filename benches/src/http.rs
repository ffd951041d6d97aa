//! A lean HTTP/1.1 client, so that the machine's time goes to the server.

use std::io::Write;

use anyhow::{Context, ensure};
use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::bulk::Batcher;
use crate::load::Client;
use crate::workload::Command;

pub struct Connection {
    socket: TcpStream,
    key: String,
    buffer: Vec<u8>,
    /// Sent with every request.
    pub if_match: Option<u64>,
}

pub struct Request<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub subject: &'a str,
    pub idempotency_key: &'a str,
    pub body: &'a str,
}

impl<'a> Request<'a> {
    pub fn get(path: &'a str, subject: &'a str) -> Self {
        Self { method: "GET", path, subject, idempotency_key: "none", body: "" }
    }
}

impl Connection {
    pub async fn open(address: &str, key: &str) -> anyhow::Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(Self { socket, key: key.to_owned(), buffer: Vec::with_capacity(4096), if_match: None })
    }

    pub async fn write(
        &mut self,
        Request { method, path, subject, idempotency_key, body }: Request<'_>,
    ) -> anyhow::Result<()> {
        self.buffer.clear();
        let if_match = self.if_match.map(|revision| format!("If-Match: {revision}\r\n")).unwrap_or_default();
        write!(
            self.buffer,
            "{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\
             X-Hermes-Tenant-Identity: slot-1\r\nX-Hux-Subject: {subject}\r\nX-Hux-Surface: chat\r\n\
             {if_match}Idempotency-Key: {idempotency_key}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            self.key,
            body.len(),
        )?;
        self.socket.write_all(&self.buffer).await?;
        self.buffer.clear();
        Ok(())
    }

    async fn receive(&mut self) -> anyhow::Result<()> {
        ensure!(self.socket.read_buf(&mut self.buffer).await? > 0, "the server closed the connection");
        Ok(())
    }

    /// Gives the reply's body, if it has the status.
    pub async fn call(&mut self, request: Request<'_>, status: u16) -> anyhow::Result<&[u8]> {
        let (code, body) = self.exchange(request).await?;
        ensure!(code == status, "status {code}: {}", String::from_utf8_lossy(body));
        Ok(body)
    }

    /// Gives the reply's status and body.
    pub async fn exchange(&mut self, request: Request<'_>) -> anyhow::Result<(u16, &[u8])> {
        self.write(request).await?;
        let (code, body) = loop {
            self.receive().await?;
            let mut headers = [httparse::EMPTY_HEADER; 16];
            let mut head = httparse::Response::new(&mut headers);
            if let httparse::Status::Complete(start) = head.parse(&self.buffer)? {
                let length =
                    head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
                let length: usize =
                    str::from_utf8(length.context("the reply has no length")?.value)?.parse()?;
                break (head.code, start..start + length);
            }
        };
        while self.buffer.len() < body.end {
            self.receive().await?;
        }
        Ok((code.unwrap_or_default(), &self.buffer[body]))
    }

    /// For a reply that has no length. It must be a success, and is read until `mark` has come.
    pub async fn call_past(&mut self, request: Request<'_>, mark: &[u8]) -> anyhow::Result<()> {
        self.write(request).await?;
        self.buffer.reserve(1 << 20);
        let status = self.read_up_to(b"\r\n").await?;
        ensure!(status.ends_with("200 OK"), "{status}");
        self.read_past(mark).await
    }

    pub async fn read_past(&mut self, mark: &[u8]) -> anyhow::Result<()> {
        loop {
            if let Some(at) = memmem::find(&self.buffer, mark) {
                self.buffer.drain(..at + mark.len());
                return Ok(());
            }
            self.buffer.drain(..self.buffer.len().saturating_sub(mark.len()));
            self.receive().await?;
        }
    }

    pub async fn read_up_to(&mut self, mark: &[u8]) -> anyhow::Result<String> {
        loop {
            match memmem::find(&self.buffer, mark) {
                Some(at) => return Ok(String::from_utf8(self.buffer.drain(..at).collect())?),
                None => self.receive().await?,
            }
        }
    }

    /// Reads a stream until it has given `count` events, a number that may be known only later.
    pub async fn read_events(
        &mut self,
        request: Request<'_>,
        count: impl Future<Output = u64>,
    ) -> anyhow::Result<()> {
        self.write(request).await?;
        self.count_marks(b"\ndata: {", count).await
    }

    /// The same for any protocol, whose request is sent as it stands.
    pub async fn read_marks(&mut self, request: &[u8], mark: &[u8], count: u64) -> anyhow::Result<()> {
        self.socket.write_all(request).await?;
        self.count_marks(mark, async { count }).await
    }

    async fn count_marks(&mut self, mark: &[u8], count: impl Future<Output = u64>) -> anyhow::Result<()> {
        self.buffer.reserve(1 << 20);
        let (mut known, mut count, mut seen) = (std::pin::pin!(count), u64::MAX, 0);
        while seen < count {
            tokio::select! {
                now_known = &mut known, if count == u64::MAX => count = now_known,
                received = self.receive() => received?,
            }
            seen += memmem::find_iter(&self.buffer, mark).count() as u64;
            self.buffer.drain(..self.buffer.len().saturating_sub(mark.len() - 1));
        }
        ensure!(seen == count, "the stream gave {seen} events of {count}");
        Ok(())
    }
}

impl Connection {
    async fn post(&mut self, command: &Command, route: &str, body: &str) -> anyhow::Result<()> {
        let Command { subject, conversation, idempotency_key, .. } = command;
        let path = &format!("/hux/v1/conversations/{conversation}/{route}");
        let reply = self.call(Request { method: "POST", path, subject, idempotency_key, body }, 201).await?;
        ensure!(memmem::find(reply, br#""seq":"#).is_some(), "the reply has no seq");
        Ok(())
    }
}

impl Client for Connection {
    async fn send(&mut self, command: Command) -> anyhow::Result<()> {
        self.post(&command, "events", &command.event).await
    }
}

impl Batcher for Connection {
    async fn send_all(&mut self, command: Command, events: Vec<&'static str>) -> anyhow::Result<()> {
        self.post(&command, "events/batch", &format!(r#"{{"items":[{}]}}"#, events.join(","))).await
    }
}
