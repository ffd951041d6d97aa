//! Every operation that `/openapi.json` lists, on an empty store and on a large one.

use std::time::Instant;

use anyhow::Context;
use serde_json::{Value, json};

use crate::docket::Docket;
use crate::http::{Connection, Request};
use crate::load::{System, median_of};
use crate::repo::Checkout;
use crate::scores::Figure::Seconds;
use crate::workload::{self, random_key};

const TURNS: usize = 9;
const SLOWEST: usize = 10;
/// They take long or leave nothing, so they are timed once, and last.
const ONCE: [&str; 6] =
    ["log.export", "log.replay", "privacy.export", "subjects.export", "privacy.erase", "subjects.erase"];

struct Operation {
    action: String,
    method: String,
    path: String,
    has_body: bool,
}

pub async fn measure(empty: &Docket, large: &Docket) -> anyhow::Result<()> {
    let (checkout, mut callers, mut rows) = (Checkout::generated(100)?, Vec::new(), Vec::new());
    for docket in [empty, large] {
        callers.push(Caller::prepare(docket, &checkout).await?);
    }
    for operation in operations(&callers[0].call("GET", "/openapi.json", json!(null)).await?)? {
        let mut times = Vec::new();
        for caller in &mut callers {
            let mut turns = Vec::new();
            for _ in 0..if ONCE.contains(&&*operation.action) { 1 } else { TURNS } {
                turns.push(caller.time(&operation).await.with_context(|| operation.action.clone())?);
            }
            times.push(median_of(turns));
        }
        rows.push((operation.action, times[0], times[1]));
    }
    rows.sort_by(|a, b| b.2.total_cmp(&a.2));
    println!("| the slowest of {} operations | empty | large |\n|---|---|---|", rows.len());
    rows[..SLOWEST].iter().for_each(|(action, empty, large)| {
        println!("| `{action}` | {} | {} |", Seconds(*empty), Seconds(*large))
    });
    let [next, middle] = [SLOWEST, rows.len() / 2].map(|index| Seconds(rows[index].2));
    println!("\nOn the large store the next took {next}, and the median one {middle}.\n");
    Ok(())
}

fn operations(openapi: &Value) -> anyhow::Result<Vec<Operation>> {
    let mut operations = Vec::new();
    for (path, methods) in openapi["paths"].as_object().context("it has no paths")? {
        operations.extend(methods.as_object().into_iter().flatten().map(|(method, it)| Operation {
            action: it["operationId"].as_str().unwrap_or_default().into(),
            method: method.to_uppercase(),
            path: path.clone(),
            has_body: it.get("requestBody").is_some(),
        }));
    }
    operations.sort_by_key(|operation| ONCE.iter().position(|it| *it == operation.action));
    Ok(operations)
}

/// The owner of a fiftieth of the store's events, and the operator.
struct Caller<'a> {
    docket: &'a Docket,
    project: String,
    source: String,
}

impl<'a> Caller<'a> {
    async fn prepare(docket: &'a Docket, checkout: &Checkout) -> anyhow::Result<Self> {
        docket.run(["repo", "add", checkout.path()?, "--slug", "bench"])?;
        let mut caller = Self { docket, project: String::new(), source: String::new() };
        caller.project = caller.make("/hux/v1/projects", json!({"name": "n"})).await?;
        caller.source = caller.make("/hux/v1/sources", json!({"title": "t"})).await?;
        caller.call("POST", "/hux/v1/conversations", json!({"id": "conv-0", "title": "t"})).await?;
        for policy in ["/admin/v1/tenants/slot-1/policy", "/hux/v1/policies/global"] {
            caller.call("PUT", policy, json!({"level": "safe"})).await?;
        }
        caller.call("POST", "/hux/v1/runs/run/stop", caller.anything()).await?;
        Ok(caller)
    }

    async fn connect(&self, path: &str) -> anyhow::Result<Connection> {
        let is_an_owners = path.starts_with("/hux/") || path.ends_with("/session");
        if is_an_owners { self.docket.connect().await } else { self.docket.connect_as_operator().await }
    }

    async fn call(&self, method: &str, path: &str, body: Value) -> anyhow::Result<Value> {
        let (subject, idempotency_key, body) = (&workload::subject(0), &random_key(), &body.to_string());
        let mut connection = self.connect(path).await?;
        Ok(serde_json::from_slice(
            connection.exchange(Request { method, path, subject, idempotency_key, body }).await?.1,
        )?)
    }

    async fn make(&self, list: &str, body: Value) -> anyhow::Result<String> {
        let made = self.call("POST", list, body).await?;
        Ok(made["id"].as_str().with_context(|| made.to_string())?.into())
    }

    /// It does for most operations, since each ignores the fields of the others.
    fn anything(&self) -> Value {
        let hash = format!("sha256:{0}{0}", random_key());
        json!({
            "conversation_id": "conv-0", "project_id": self.project, "source_id": self.source, "message_id": "m", "passage_ids": [],
            "name": "n", "title": "t", "content": "c", "claim": "c", "question": "q", "text": random_key(), "choice": "once",
            "approval_mode": "ask", "support": "unverified", "retrievable": false, "version": 1, "at_seq": 0, "run_id": random_key(),
            "capability": "read_files", "argument_hash": hash,
            "request": {"summary": "s", "evidence": [{"kind": "tool_call", "id": "1", "hash": hash}]},
        })
    }

    /// The first parameter in an operation's path. What it names is made now, if it can be used up.
    async fn subject_of(&self, Operation { action, path, .. }: &Operation) -> anyhow::Result<String> {
        let first = async |list, pointer| {
            let page = self.call("GET", list, json!(null)).await?;
            anyhow::Ok(page.pointer(pointer).and_then(Value::as_str).context("the list is empty")?.to_owned())
        };
        Ok(match (&**action, path.split_once("/{").map_or("", |(list, _)| list)) {
            ("conversations.patch" | "conversations.forget", list) => {
                self.make(list, json!({"title": "t"})).await?
            }
            ("runs.gate" | "runs.usage" | "runs.stop", _) => random_key(),
            ("GetCommand", list) => first(list, "/items/0/command/id").await?,
            ("GetWorkRecordByUuid", list) => first(list, "/items/0/uuid").await?,
            (_, "" | "/hux/v1/conversations") => "conv-0".into(),
            (_, "/hux/v1/runs") => "run".into(),
            (_, "/hux/v1/policies") => "global".into(),
            (_, "/repo/v0/repos") => "bench".into(),
            (_, "/admin/v1/tenants" | "/admin/v1/subjects") => "slot-1".into(),
            (_, list @ "/admin/v1/keys") => self.make(list, json!({"name": "k"})).await?,
            (_, list) => self.make(list, self.anything()).await?,
        })
    }

    /// The seconds to the end of its reply, or to a stream's first frame.
    async fn time(&self, operation: &Operation) -> anyhow::Result<f64> {
        let (Operation { action, method, path, has_body }, first) =
            (operation, self.subject_of(operation).await?);
        let (other_owner, event) = (workload::subject(1), serde_json::from_str::<Value>(workload::event())?);
        let fill = |part| match part {
            "{n}" => "1",
            "{subject}" => &other_owner,
            "{canonical_id}" => "TASK-1",
            _ if part.starts_with('{') => &first,
            _ => part,
        };
        let query = match &**action {
            "log.prove_inclusion" => "?position=1&size=3",
            "log.prove_consistency" => "?from=1&to=3",
            "log.volume" => "?steps=60&step_seconds=60",
            _ => "",
        };
        let path = &(path.split('/').map(fill).collect::<Vec<_>>().join("/") + query);
        let body = match &**action {
            "events.append" => event,
            "events.append_batch" => json!({"items": vec![event; 100]}),
            "policies.put" | "ceilings.put" => json!({"level": "safe"}),
            "privacy.put_policy" | "sessions.open" => json!({}),
            "conversations.patch" => json!({"title": "u"}),
            "keys.add" => json!({"name": "k"}),
            "SubmitCommand" => json!({"command": {"type": "repo.reconcile", "repo": {"slug": "bench"}}}),
            _ => self.anything(),
        };
        let mut connection = self.connect(path).await?;
        connection.if_match = match (&**method, &**action) {
            ("PUT", _) => self.call("GET", path, json!(null)).await?["revision"].as_u64().or(Some(0)),
            ("PATCH", _)
            | (_, "artifacts.add_version" | "artifacts.promote" | "memory.approve" | "memory.reject") => {
                Some(1)
            }
            _ => None,
        };
        let (body, started) = (&if *has_body { body.to_string() } else { String::new() }, Instant::now());
        let request =
            Request { method, path, subject: &workload::subject(0), idempotency_key: &random_key(), body };
        match path.rsplit('/').next() {
            Some("stream") => connection.call_past(request, b"\ndata: {").await?,
            Some("export") => connection.call_past(request, b"\r\n0\r\n\r\n").await?,
            _ => {
                let (status, body) = connection.exchange(request).await?;
                anyhow::ensure!(status < 300, "{}", String::from_utf8_lossy(body));
            }
        }
        Ok(started.elapsed().as_secs_f64())
    }
}
