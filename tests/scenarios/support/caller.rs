use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};

use ureq::http::{HeaderMap, Request, Response};
use ureq::{Agent, Body, BodyReader};

use super::{PATIENCE, Value, events, message, schemas};

pub const ALICE: &str = "usr_a11ce00000000000";
pub const BOB: &str = "usr_b0b0000000000000";

#[derive(Clone)]
pub struct Caller {
    agent: Agent,
    url: String,
    headers: BTreeMap<String, String>,
}

impl Caller {
    pub fn new(url: &str) -> Self {
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .timeout_global(Some(4 * PATIENCE));
        Self { agent: config.build().into(), url: url.to_owned(), headers: BTreeMap::new() }
    }

    pub fn with(&self, header: &str, value: impl ToString) -> Self {
        let mut caller = self.clone();
        caller.headers.insert(header.to_owned(), value.to_string());
        caller
    }

    /// The same caller, of another server.
    pub fn at(&self, url: &str) -> Self {
        Self { url: url.into(), ..self.clone() }
    }

    pub fn without(&self, header: &str) -> Self {
        let mut caller = self.clone();
        caller.headers.remove(header).expect("the header was set");
        caller
    }

    pub fn holding(&self, key: &str) -> Self {
        self.with("Authorization", format!("Bearer {key}"))
    }

    pub fn speaking_for(&self, subject: &str, surface: &str) -> Self {
        self.with("X-Hermes-Tenant-Identity", "slot-1")
            .with("X-Hux-Subject", subject)
            .with("X-Hux-Surface", surface)
    }

    pub fn keyed(&self, idempotency_key: &str) -> Self {
        self.with("Idempotency-Key", idempotency_key)
    }

    /// The request line and headers, for a test that needs the socket itself.
    pub fn head(&self, method: &str, path: &str) -> String {
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!("{method} {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n")
    }

    /// Gives the response as soon as its head has come.
    pub fn open(&self, method: &str, path: &str, body: &[u8]) -> Result<Response<Body>, ureq::Error> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        match method {
            "GET" | "DELETE" => self.agent.run(request.body(()).unwrap()),
            _ => self.agent.run(request.body(body).unwrap()),
        }
    }

    /// An event stream's body is left unread.
    pub fn try_send(&self, method: &str, path: &str, body: &[u8]) -> Result<Reply, ureq::Error> {
        let (head, mut body) = self.open(method, path, body)?.into_parts();
        let media = body.mime_type().unwrap_or_default().to_owned();
        let text = if media == "text/event-stream" {
            String::new()
        } else {
            body.with_config().limit(u64::MAX).read_to_string()?
        };
        let json = if media == "application/json" {
            serde_json::from_str(&text).unwrap_or_default()
        } else {
            Value::Null
        };
        schemas::assert_records_fit(&json);
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, text, json })
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.try_send(method, path, body.as_ref()).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.send("POST", path, body.to_string())
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Reply {
        self.send("PUT", path, body.to_string())
    }

    /// Appends a message.
    #[track_caller]
    pub fn say(&self, conversation: &str, summary: &str) -> Value {
        self.post(&events(conversation), &message(summary)).expect(201)
    }

    /// Appends messages whose summaries count up from 1.
    #[track_caller]
    pub fn say_many(&self, conversation: &str, count: usize) {
        for numbers in (1..=count).collect::<Vec<_>>().chunks(500) {
            let items: Vec<_> = numbers.iter().map(|number| message(&number.to_string())).collect();
            self.post(&format!("{}/batch", events(conversation)), &serde_json::json!({"items": items}))
                .expect(201);
        }
    }

    /// The items of every page. `path` has a query already.
    #[track_caller]
    pub fn all(&self, path: &str, cursor_name: &str) -> Vec<Value> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("{path}{cursor}")).expect(200);
            items.extend(page["items"].as_array().unwrap().iter().cloned());
            match &page["next"] {
                Value::Null => return items,
                next => cursor = format!("&{cursor_name}={}", next.to_string().trim_matches('"')),
            }
        }
    }

    #[track_caller]
    pub fn history(&self, conversation: &str) -> Vec<Value> {
        self.all(&format!("{}?limit=1000", events(conversation)), "after_seq")
    }

    #[track_caller]
    pub fn stream(&self, path: &str) -> Frames {
        self.try_stream(path).unwrap()
    }

    /// Nothing if the server cannot be reached, or is unavailable.
    #[track_caller]
    pub fn try_stream(&self, path: &str) -> Option<Frames> {
        let (head, body) = self.open("GET", path, b"").ok().filter(|it| it.status() != 503)?.into_parts();
        assert_eq!(head.status, 200);
        Some(Frames {
            headers: head.headers,
            lines: BufReader::new(body.into_reader()),
            comments: Vec::new(),
        })
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub json: Value,
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    /// Holds it to be a `hux.error.v1` whose message has those words, and gives its details.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str, saying: &str) -> Value {
        let Self { json, .. } = &self;
        let says_it = json["message"].as_str().is_some_and(|message| message.contains(saying));
        assert!(
            self.status == status && json["code"] == code && says_it,
            "expected {status} {code} {saying:?}: {}",
            self.text
        );
        assert_eq!(
            (json["schema"].as_str(), json["status"].as_u64()),
            (Some("hux.error.v1"), Some(status.into()))
        );
        assert_eq!(json["correlation_id"], self.header("x-correlation-id"));
        json["details"].clone()
    }
}

/// The events of a stream. It is strict: a frame is one `id:` and one `data:` line, or one comment.
pub struct Frames {
    pub headers: HeaderMap,
    pub comments: Vec<String>,
    lines: BufReader<BodyReader<'static>>,
}

impl Frames {
    fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        self.lines.read_line(&mut line).ok()?;
        line.pop().filter(|end| *end == '\n').map(|_| line)
    }

    pub fn next_raw(&mut self) -> Option<(u64, String)> {
        loop {
            let first = self.line()?;
            if first.starts_with(':') {
                self.comments.push(first);
                assert_eq!(self.line()?, "");
                continue;
            }
            let id = first.strip_prefix("id: ").unwrap().parse().unwrap();
            let data = self.line()?.strip_prefix("data: ").unwrap().to_owned();
            assert_eq!(self.line()?, "");
            return Some((id, data));
        }
    }

    pub fn ids(&mut self, count: usize) -> Vec<u64> {
        std::iter::from_fn(|| self.next_raw()).take(count).map(|(id, _)| id).collect()
    }
}

impl Iterator for Frames {
    type Item = (u64, Value);

    fn next(&mut self) -> Option<(u64, Value)> {
        let (id, data) = self.next_raw()?;
        let data = serde_json::from_str(&data).unwrap();
        schemas::assert_records_fit(&data);
        Some((id, data))
    }
}
