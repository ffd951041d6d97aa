//! The gate beside the append, on an empty store and on one with a long past.

use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::Plan;
use crate::docket::Docket;
use crate::http::{Connection, Request};
use crate::load::{self, CLIENTS, Client, Run, System};
use crate::scores::Figure::{self, PerSecond};
use crate::scores::Scores;
use crate::workload::{self, Command};

/// Each conversation has one run, under a policy with budgets that are checked and never reached.
struct Gate<'a>(&'a Docket);

struct Caller(Connection);

impl Caller {
    async fn call(
        &mut self,
        method: &str,
        path: &str,
        command: &Command,
        body: Value,
        status: u16,
    ) -> anyhow::Result<&[u8]> {
        let (path, body) = (format!("/hux/v1/{path}"), body.to_string());
        let request = Request {
            method,
            path: &path,
            subject: &command.subject,
            idempotency_key: &command.idempotency_key,
            body: &body,
        };
        self.0.call(request, status).await
    }

    async fn pass(&mut self, run: &str, capability: &str, command: &Command) -> anyhow::Result<()> {
        let call = json!({"conversation_id": command.conversation, "capability": capability, "argument_hash": hash(command)});
        let verdict = self.call("POST", &format!("runs/{run}/gate"), command, call, 200).await?;
        ensure!(
            memchr::memmem::find(verdict, br#""proceed":true"#).is_some(),
            "{}",
            String::from_utf8_lossy(verdict)
        );
        Ok(())
    }

    /// Asks, approves and releases one external call, in a run of its own.
    async fn release(&mut self, command: &Command) -> anyhow::Result<()> {
        let run = format!("run-{}", command.idempotency_key);
        let request = json!({"summary": "Deploy", "external": true, "evidence": [{"kind": "tool_call", "id": "1", "hash": hash(command)}]});
        let approval = json!({"conversation_id": command.conversation, "run_id": run, "capability": "deploy", "request": request});
        let approval: Value =
            serde_json::from_slice(self.call("POST", "approvals", command, approval, 201).await?)?;
        let decision =
            format!("approvals/{}/decision", approval["id"].as_str().context("the approval has no id")?);
        self.call("POST", &decision, command, json!({"choice": "once"}), 200).await?;
        self.pass(&run, "deploy", command).await
    }
}

fn hash(command: &Command) -> String {
    format!("sha256:{0}{0}", command.idempotency_key)
}

impl Client for Caller {
    async fn send(&mut self, command: Command) -> anyhow::Result<()> {
        self.pass(&command.conversation, "shell", &command).await
    }
}

impl System for Gate<'_> {
    type Client = Caller;

    async fn connect(&self) -> anyhow::Result<Caller> {
        self.0.connect().await.map(Caller)
    }

    async fn count(&mut self) -> anyhow::Result<u64> {
        let (mut connection, mut count) = (self.0.connect().await?, 0);
        for (subject, run) in workload::conversations() {
            let budget =
                connection.call(Request::get(&format!("/hux/v1/runs/{run}/budget"), &subject), 200).await?;
            count += serde_json::from_slice::<Value>(budget)?["spent"]["tool_calls"]
                .as_u64()
                .context("nothing is spent")?;
        }
        Ok(count)
    }
}

pub async fn measure(plan: &Plan, scores: &mut Scores) -> anyhow::Result<()> {
    let (mut docket, past_approvals) = (plan.docket()?, plan.records as usize / 10);
    let mut caller = Gate(&docket).connect().await?;
    let limits = json!({"tool_calls": u32::MAX, "tokens": u32::MAX, "wall_clock_seconds": u32::MAX});
    let policy = json!({"level": "autonomous", "budgets": limits, "daily_budgets": limits});
    for (index, (subject, conversation)) in workload::conversations().enumerate() {
        let command = Command { subject, conversation, ..Command::random() };
        if index < workload::OWNERS as usize {
            caller.call("PUT", "policies/global", &command, policy.clone(), 201).await?;
        }
        caller.pass(&command.conversation, "shell", &command).await?;
    }

    let (started, mut clients) = (Instant::now(), JoinSet::new());
    for _ in 0..CLIENTS {
        let mut caller = Gate(&docket).connect().await?;
        clients.spawn(async move {
            for _ in 0..past_approvals.div_ceil(CLIENTS) {
                caller.release(&Command::random()).await?;
            }
            anyhow::Ok(())
        });
    }
    clients.join_all().await.into_iter().collect::<anyhow::Result<()>>()?;
    let cycles = past_approvals as f64 / started.elapsed().as_secs_f64();
    println!("Asking, approving and releasing, three requests in all: {cycles:.0} a second\n");
    let [append, gate] = compare(&mut docket, plan).await?;
    scores.add("the gate, with a long past of approvals", gate, "our append", append).required(0.5).goal(1.0);
    Ok(())
}

async fn compare(docket: &mut Docket, plan: &Plan) -> anyhow::Result<[Figure; 2]> {
    let (mut appends, mut gates) = (Vec::new(), Vec::new());
    for _ in 0..plan.rounds {
        appends.push(load::run(docket, CLIENTS, plan.round).await?);
        gates.push(load::run(&mut Gate(docket), CLIENTS, plan.round).await?);
    }
    Ok([appends, gates].map(|runs| PerSecond(Run::median(runs).rate)))
}
