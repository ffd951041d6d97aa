//! The demo's scripted agent. It calls the API as any other would.

use std::path::Path;

use anyhow::Context;
use docket_contracts::access::Scope;
use docket_contracts::repo::{CommandType, Slug};
use serde_json::{Value, json};

use crate::operation::json::Json;
use crate::operation::{Method, canonical};
use crate::surfaces::cli::client::{Client, Refused};
use crate::surfaces::cli::console::Console;
use crate::surfaces::cli::owner::Owner;
use crate::surfaces::cli::{Global, agent_key, output};

const CONVERSATION: &str = "payments";
const RUN: &str = "retry-payments";

const FIRST_PLAN: &str = "# Retrying card payments\n\n1. Retry a declined payment at once.\n2. Give up after three tries.\n3. Tell the customer.\n";
const SECOND_PLAN: &str = "# Retrying card payments\n\n1. Retry only time-outs, never declines.\n2. Wait 1, 4 and 16 seconds.\n3. Send one idempotency key, so that nobody pays twice.\n4. Tell the customer.\n";

struct Actor(Client);

impl Actor {
    async fn send(&self, method: Method, path: &str, body: Value) -> anyhow::Result<Value> {
        self.0.call(method, &format!("/hux/v1/{path}"), body.to_string().into()).await
    }

    /// In the demo's conversation and run.
    async fn post(&self, path: &str, mut body: Value) -> anyhow::Result<Value> {
        (body["conversation_id"], body["run_id"]) = (json!(CONVERSATION), json!(RUN));
        self.send(Method::Post, path, body).await
    }

    async fn tell(&self, kind: &str, summary: &str, detail: Value) -> anyhow::Result<()> {
        self.post(
            &format!("conversations/{CONVERSATION}/events"),
            json!({"kind": kind, "summary": summary, "detail": detail}),
        )
        .await
        .map(drop)
    }

    async fn use_tool(
        &self,
        (tool, capability): (&str, &str),
        (field, value): (&str, &str),
        result: &str,
    ) -> anyhow::Result<()> {
        let hash = canonical::argument_hash(tool, &Json::object([(field, Json::String(value.into()))]))?;
        self.tell(
            "tool.call",
            &format!("{tool}: {value}"),
            json!({"tool": tool, "arguments": {field: value}}),
        )
        .await?;
        self.post(&format!("runs/{RUN}/gate"), json!({"capability": capability, "argument_hash": hash}))
            .await?;
        self.post(&format!("runs/{RUN}/usage"), json!({"tokens": 14_200})).await?;
        self.tell("tool.result", result, json!({"tool": tool, "ok": true})).await
    }

    async fn wait_for(&self, path: &str) -> anyhow::Result<Value> {
        loop {
            if let Some(found) = self.0.get_if_there(&format!("/hux/v1/{path}?wait=3600")).await? {
                return Ok(found);
            }
        }
    }
}

pub async fn play(shop: &Path, global: &Global) -> anyhow::Result<()> {
    let (slug, operator, owner): (Slug, _, _) =
        ("shop".parse().expect("it is a slug"), Client::connect(global).await?, Owner::default());
    for (kind, params) in [
        (CommandType::Register, json!({"slug": slug})),
        (CommandType::SetHostPath, json!({"path": shop})),
        (CommandType::Reconcile, json!({})),
    ] {
        operator.submit(kind, &slug, json!({"params": params})).await?;
    }
    let holding = |name| Global { key_file: Some(global.folder().bearer_key(name)), ..global.clone() };
    agent_key::ensure(
        &global.folder().bearer_key("coder"),
        ("coder", &[Scope::RepoRead, Scope::RepoWorkStatus]),
        &owner,
        global,
    )
    .await?;
    let (you, mut agent) =
        (Actor(owner.person(&holding("router")).await?), Actor(owner.agent(&holding("coder"))?));

    let grants = json!([{"capability": "shell", "decision": "allow"}, {"capability": "write_files", "decision": "allow"}]);
    let budgets = json!({"tool_calls": 20, "tokens": 100_000, "spend_micros": 2_000_000});
    you.send(Method::Put, "policies/global", json!({"level": "safe", "grants": grants, "budgets": budgets}))
        .await?;
    you.post("conversations", json!({"id": CONVERSATION, "title": "Retry failed card payments"})).await?;
    you.post("memory", json!({"content": "Releases go out on Tuesdays and Thursdays, and never on a Friday.", "topic": "releases"})).await?;
    you.tell(
        "message.user",
        "Make failed card payments retry, and close TASK-2 when the tests pass.",
        json!({}),
    )
    .await?;

    agent.tell("run.started", "The coding agent started", json!({})).await?;
    agent.use_tool(("Read", "read_files"), ("file_path", "src/payments.rs"), "Read 214 lines").await?;
    let plan = agent
        .post(
            "artifacts",
            json!({"title": "Plan for payment retries", "mime": "text/markdown", "content": FIRST_PLAN}),
        )
        .await?;
    agent.0.headers.insert("If-Match", 1.into());
    agent
        .post(
            &format!("artifacts/{}/versions", plan["id"].as_str().unwrap_or_default()),
            json!({"content": SECOND_PLAN}),
        )
        .await?;
    agent.0.headers.remove("If-Match");
    agent.use_tool(("Edit", "write_files"), ("file_path", "src/payments.rs"), "Changed 38 lines").await?;
    agent.use_tool(("Bash", "shell"), ("command", "cargo test payments"), "41 tests passed").await?;
    agent.post("memory", json!({"content": "The card provider's time-outs are safe to retry. Its declines are not.", "topic": "payments"})).await?;

    let command = json!({"params": {"task_id": "TASK-2", "status": "Done"}, "reason": "Retries are in, and all 41 tests pass"});
    let close_the_task = || agent.0.submit(CommandType::UpdateTaskStatus, &slug, command.clone());
    let refusal = close_the_task().await.err().context("the command needed no approval")?;
    let approval = refusal.downcast_ref().and_then(Refused::approval).context("no approval was raised")?;
    agent
        .tell(
            "message.assistant",
            "The tests pass. I have asked for your approval to close TASK-2.",
            json!({}),
        )
        .await?;

    output::hint(format_args!("An agent is waiting for your approval to commit in {}", shop.display()));
    output::hint(format_args!(
        "For other commands, export DOCKET_DATA={}. Ctrl-C ends the demo and removes it all.",
        global.folder().path().display()
    ));
    Console { owner }.run(global).await?;

    let finish = async {
        let (kind, summary) = match agent.wait_for(&format!("approvals/{approval}")).await?["status"].as_str()
        {
            Some("approved") => (
                "run.completed",
                format!(
                    "Closed TASK-2 in the commit {:.10}",
                    close_the_task().await?.evidence.git_sha.unwrap_or_default()
                ),
            ),
            status => (
                "run.failed",
                format!("TASK-2 stays open, as the approval is {}", status.unwrap_or_default()),
            ),
        };
        output::hint(&summary);
        agent.tell(kind, &summary, json!({})).await
    };
    let receipt = format!("runs/{RUN}/receipt");
    let finished = async {
        tokio::select! {
            finished = finish => drop((finished?, agent.wait_for(&receipt).await?)),
            stopped = agent.wait_for(&receipt) => {
                stopped?;
                output::hint("The agent was stopped, so it will make no commit, whatever becomes of its request");
            }
        }
        agent.post(&format!("runs/{RUN}/stop"), json!({"process_registry_empty": true})).await
    };
    // The agent may be refused, as after an edit to the checkout, or lose its server at Ctrl-C. The console stays up.
    if let Err(error) = finished.await
        && Refused::lasts(&error)
    {
        output::hint(format_args!("The agent gave up: {error}"));
    }
    Ok(())
}
