//! Callers who send random requests of every family, retry them, and remember what they were told.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::Arc;

use anyhow::ensure;
use bytes::Bytes;
use docket::store::Folder;
use docket::surfaces::http::Api;
use futures_util::FutureExt;
use http_body_util::{BodyExt, Full};
use rand::prelude::*;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    /// Its idempotency key and its correlation id.
    pub name: String,
    pub owner: usize,
    pub is_a_workers: bool,
    pub method: &'static str,
    pub path: String,
    pub body: Value,
    pub if_match: Option<u64>,
}

/// How the paths end that a worker may post to.
const WORKERS: &[&str] =
    &["/events", "/batch", "/memory", "/artifacts", "/approvals", "/gate", "/usage", "/stop"];

/// Every owner's privacy policy has the same.
pub fn has_its_own_id(record: &Value) -> bool {
    record["id"].as_str().is_some_and(|id| id != "privacy")
}

/// What tells one revision of a record, or one event, from all others.
pub fn gist(record: &Value) -> String {
    json!(["id", "revision", "seq", "kind", "status"].map(|field| &record[field])).to_string()
}

pub struct Reply {
    pub status: u16,
    pub text: String,
}

/// What the callers have been told, which must stay true.
#[derive(Default)]
pub struct Callers {
    count: usize,
    pub sent: BTreeMap<String, Request>,
    /// The commands that took effect, each with the `id` that it was answered with.
    pub acknowledged: BTreeMap<String, (Request, Value)>,
    pub in_doubt: Vec<Request>,
    /// Records, by position.
    pub seen: BTreeMap<u64, Value>,
    /// The gist of each record in a reply or a stream.
    pub shown: BTreeSet<String>,
    pub checkpoints: BTreeSet<String>,
    /// For each approval, the request that it let through.
    pub released: BTreeMap<String, String>,
    /// Each with its owner and its list.
    made: Vec<(usize, String, Value)>,
}

impl Callers {
    pub fn next(&mut self, random: &mut StdRng, now_millis: i64) -> Request {
        let repeated = self.acknowledged.values().choose(random).filter(|_| random.random_ratio(1, 12));
        if let Some(again) =
            repeated.map(|(request, _)| request.clone()).or_else(|| self.in_doubt.pop_if(|_| random.random()))
        {
            return again;
        }
        self.count += 1;
        let (name, owner) = (format!("request-{}", self.count), random.random_range(0..2));
        let (method, path, body, if_match) = self.invent(owner, random, now_millis);
        let path = if path.starts_with('/') { path } else { format!("/hux/v1/{path}") };
        let is_a_workers =
            method == "POST" && WORKERS.iter().any(|end| path.ends_with(end)) && random.random();
        let request = Request { name, owner, is_a_workers, method, path, body, if_match };
        self.sent.insert(request.name.clone(), request.clone());
        request
    }

    fn invent(
        &self,
        owner: usize,
        random: &mut StdRng,
        now_millis: i64,
    ) -> (&'static str, String, Value, Option<u64>) {
        let (conversation, run) =
            (format!("c{}", random.random_range(0..3)), format!("run-{}", self.count / 40));
        let (text, large) =
            (format!("words of {}", self.count), "large ".repeat(if random.random() { 6000 } else { 1 }));
        let mut lately = |list: &str| {
            let ours = self.made.iter().rev().filter(|(its, of, _)| *its == owner && of.ends_with(list));
            ours.take(2).choose(random).map_or(json!({"id": "none"}), |(.., made)| made.clone())
        };
        let [memory, artifact, project, approval, key] =
            ["memory", "artifacts", "projects", "approvals", "keys"].map(&mut lately);
        let [memory_id, artifact_id, project_id, approval_id, key_id] =
            [&memory, &artifact, &project, &approval, &key].map(|it| it["id"].as_str().unwrap_or_default());
        let (event, hash) =
            (json!({"kind": "message.user", "summary": text}), format!("sha256:{:064}", self.count));
        let last_seen = self.seen.keys().next_back().unwrap_or(&0);
        let post = |path: String, body| ("POST", path, body, None);
        let get = |path: String| ("GET", path, Value::Null, None);
        match random.random_range(0..48) {
            0..5 => post(format!("conversations/{conversation}/events"), event),
            5 => post(format!("conversations/{conversation}/events/batch"), json!({"items": vec![event; 9]})),
            6 | 7 => post("memory".into(), json!({"content": text, "conversation_id": conversation})),
            8 => {
                let expires_at = docket_contracts::Time { millis: now_millis + 30_000 };
                post(
                    "memory".into(),
                    json!({"content": text, "ttl": {"policy": "expires_at", "expires_at": expires_at}}),
                )
            }
            9 | 10 => post(format!("memory/{memory_id}/forget"), json!({})),
            11..14 => post(
                "artifacts".into(),
                json!({"title": text, "content": large, "conversation_id": conversation}),
            ),
            14 => (
                "POST",
                format!("artifacts/{artifact_id}/versions"),
                json!({"content": large + &text}),
                Some(1),
            ),
            15 => post(format!("artifacts/{artifact_id}/forget"), json!({})),
            16 => post("projects".into(), json!({"name": text})),
            17 => ("PATCH", format!("projects/{project_id}"), json!({"name": text}), Some(1)),
            18 => post("sources".into(), json!({"title": text})),
            19 => post("notebooks".into(), json!({"question": text})),
            20 => post(format!("conversations/{conversation}/forget"), json!({})),
            21 if random.random() => post("privacy/erase".into(), json!({})),
            21 => ("PUT", "privacy/policy".into(), json!({"retention_days": 1}), None),
            22 => ("PUT", format!("policies/conversation:{conversation}"), json!({"level": "safe"}), None),
            23..26 => {
                let request = json!({"summary": text, "external": true, "evidence": [{"kind": "tool_call", "id": "1", "hash": hash}]});
                post(
                    "approvals".into(),
                    json!({"conversation_id": "c0", "run_id": run, "capability": "deploy", "request": request}),
                )
            }
            26 if random.random() => {
                post(format!("approvals/{approval_id}/decision"), json!({"choice": "deny"}))
            }
            26..30 => post(format!("approvals/{approval_id}/decision"), json!({"choice": "once"})),
            30..35 => {
                let hash = approval.pointer("/request/evidence/0/hash").cloned().unwrap_or(json!(hash));
                let call = json!({"conversation_id": "c0", "capability": "deploy", "argument_hash": hash});
                post(format!("runs/{}/gate", approval["run_id"].as_str().unwrap_or(&run)), call)
            }
            35 if random.random() => post(format!("runs/{run}/stop"), json!({"conversation_id": "c0"})),
            35 => post(format!("runs/{run}/usage"), json!({"conversation_id": "c0", "tokens": 5})),
            36 => post("/admin/v1/keys".into(), json!({"name": "k"})),
            37 => ("DELETE", format!("/admin/v1/keys/{key_id}"), Value::Null, None),
            38 => {
                let slug = json!({"slug": format!("repo-{}", self.count)});
                post(
                    "/repo/v0/commands".into(),
                    json!({"command": {"type": "repo.register", "repo": slug, "params": slug}}),
                )
            }
            39 => post("/admin/v1/replay".into(), Value::Null),
            40 | 41 => get(format!("/admin/v1/log?after={last_seen}&limit=1000")),
            42 => get(format!("/admin/v1/log/stream?after={last_seen}")),
            43 => get("/admin/v1/checkpoint".into()),
            44 if random.random() => get(format!("conversations/{conversation}/events/stream")),
            44 => get(format!("conversations/{conversation}/events")),
            45 => get(format!("artifacts/{artifact_id}/versions/1/content")),
            46 => get("memory/retrieve?q=words".into()),
            _ => get("approvals".into()),
        }
    }

    fn maker_of(&self, id: &str) -> Option<&Request> {
        let makes_it = |(request, its): &&(Request, Value)| its == id && !request.path.contains(id);
        self.acknowledged.values().find(makes_it).map(|(request, _)| request)
    }

    /// Whether one request asks to forget what another wrote in that record. It goes by the contract, not by the engine.
    pub fn forgets(&self, forgetting: &Request, writing: &Request, line: &str) -> bool {
        let first =
            writing.path.strip_suffix("/versions").and_then(|it| self.maker_of(it.rsplit('/').next()?));
        let Request { path, body, .. } = first.unwrap_or(writing);
        forgetting.owner == writing.owner
            && match forgetting.path.split('/').collect::<Vec<_>>()[3..] {
                ["privacy", "erase"] => true,
                ["conversations", id, "forget"] => {
                    body["conversation_id"] == id || path.contains(&format!("/{id}/"))
                }
                [_, id, "forget"] => line.contains(id),
                _ => false,
            }
    }

    pub fn hear(&mut self, request: Request, Reply { status, text }: Reply) -> anyhow::Result<()> {
        let (json, first) =
            (serde_json::from_str::<Value>(&text).unwrap_or_default(), self.acknowledged.get(&request.name));
        let frames = text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok());
        let items: Vec<Value> =
            json["items"].as_array().cloned().unwrap_or_default().into_iter().chain(frames).collect();
        let has_an_id = |record: &&Value| request.path.starts_with("/hux/") && has_its_own_id(record);
        self.shown.extend(items.iter().chain([&json]).filter(has_an_id).map(gist));
        match (status, request.method) {
            (500.., "GET") => {}
            (500.., _) => self.in_doubt.push(request),
            (300.., _) => ensure!(first.is_none(), "{request:?} was acknowledged, and its repeat got {text}"),
            (_, "GET") if request.path.ends_with("checkpoint") => drop(self.checkpoints.insert(text)),
            (_, "GET") if request.path.starts_with("/admin/v1/log") => {
                for record in items {
                    let before = self.seen.insert(record["position"].as_u64().unwrap(), record.clone());
                    ensure!(before.is_none_or(|it| it == record), "{record} has changed since it was seen");
                }
            }
            (_, "GET") if request.path.ends_with("/content") => {
                let made = self.maker_of(request.path.split('/').nth(4).unwrap());
                ensure!(made.is_some_and(|it| it.body["content"] == text), "{request:?} got other bytes");
            }
            (_, "GET") => {}
            // A call that is blocked leaves its key free, and a stop blocks even a repeat.
            _ if json["proceed"] == false => {}
            _ => {
                ensure!(
                    first.is_none_or(|(_, id)| status == 200 && *id == json["id"]),
                    "{request:?} was acknowledged, and took effect again"
                );
                if let Some(approval) = json["approval_id"].as_str().filter(|_| json["proceed"] == true) {
                    let other = self.released.insert(approval.into(), request.name.clone());
                    ensure!(other.is_none_or(|it| it == request.name), "{approval} released two calls");
                }
                self.acknowledged.insert(request.name.clone(), (request.clone(), json["id"].clone()));
                self.made.extend((status == 201).then_some((request.owner, request.path, json)));
            }
        }
        Ok(())
    }
}

pub struct Keys([String; 3]);

impl Keys {
    pub fn read(folder: &Folder) -> anyhow::Result<Self> {
        let [router, worker, operator] =
            ["router", "worker", "operator"].map(|name| folder.disk.read(&folder.bearer_key(name)));
        Ok(Self(
            [router?, worker?, operator?]
                .map(|key| format!("Bearer {}", String::from_utf8(key.unwrap()).unwrap().trim())),
        ))
    }
}

impl Request {
    /// Of a stream it takes what is there at once.
    pub fn send(&self, api: &Arc<Api>, Keys(keys): &Keys) -> Pin<Box<dyn Future<Output = Reply>>> {
        let mut request = hyper::Request::builder()
            .method(self.method)
            .uri(&self.path)
            .header(
                "Authorization",
                &keys[if self.path.starts_with("/hux/") { self.is_a_workers.into() } else { 2 }],
            )
            .header("X-Hermes-Tenant-Identity", "slot-1")
            .header("X-Hux-Subject", format!("usr_{:016}", self.owner))
            .header("X-Hux-Surface", "chat")
            .header("X-Correlation-Id", &self.name)
            .header("Idempotency-Key", &self.name);
        if let Some(revision) = self.if_match {
            request = request.header("If-Match", revision);
        }
        let body = if self.body.is_null() { Bytes::new() } else { self.body.to_string().into() };
        let (api, request) = (api.clone(), request.body(Full::new(body)).unwrap());
        Box::pin(async move {
            let (head, mut body) = api.handle(request).await.into_parts();
            let mut text = String::new();
            while let Some(Some(Ok(frame))) = body.frame().now_or_never() {
                text += &String::from_utf8_lossy(frame.data_ref().unwrap());
            }
            Reply { status: head.status.as_u16(), text }
        })
    }
}
