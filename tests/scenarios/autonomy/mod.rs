//! HUX-05, and the ways in which its tests speak of calls.

mod approvals;
mod budgets;
mod hashes;
mod model;
mod policies;
mod stops;

use docket_log_format::Hash;

use crate::support::*;

/// A tool call in the conversation `c1`.
#[derive(Clone)]
pub struct Call {
    run: String,
    command: String,
    pub body: Value,
}

impl Call {
    pub fn new(run: &str, capability: &str, command: &str) -> Self {
        let canonical = json!({"arguments": {"command": command}, "tool": "shell"}).to_string();
        let hash = format!("sha256:{}", hex::encode(Hash::of(&[canonical.as_bytes()]).0));
        Self {
            run: run.into(),
            command: command.into(),
            body: json!({"conversation_id": "c1", "capability": capability, "argument_hash": hash}),
        }
    }

    pub fn local(run: &str, capability: &str) -> Self {
        Self::new(run, capability, "ls")
    }

    pub fn external(run: &str, command: &str) -> Self {
        Self::new(run, "deploy", command)
    }

    pub fn with(&self, field: &str, value: impl Into<Value>) -> Self {
        let mut call = self.clone();
        call.body[field] = value.into();
        call
    }

    fn path(&self) -> String {
        format!("/hux/v1/runs/{}/gate", self.run)
    }

    pub fn approval_body(&self) -> Value {
        let evidence = json!([{"kind": "tool_call", "id": "call-1", "hash": self.body["argument_hash"]}]);
        json!({
            "conversation_id": self.body["conversation_id"], "run_id": self.run, "capability": self.body["capability"],
            "request": {"summary": "s", "external": self.body["external"], "evidence": evidence, "tool": "shell", "arguments": {"command": self.command}},
        })
    }
}

impl Caller {
    /// The gate's reason.
    #[track_caller]
    pub fn gate(&self, call: &Call) -> String {
        let verdict = self.post(&call.path(), &call.body).expect(200);
        let reason = verdict["reason"].as_str().unwrap();
        assert_eq!(verdict["proceed"], matches!(reason, "approved" | "allowed_by_policy"));
        reason.to_owned()
    }

    /// Raises an approval, and gives its path.
    #[track_caller]
    pub fn ask(&self, call: &Call) -> String {
        self.ask_with(&call.approval_body())
    }

    #[track_caller]
    fn ask_with(&self, body: &Value) -> String {
        format!(
            "/hux/v1/approvals/{}",
            self.post("/hux/v1/approvals", body).expect(201)["id"].as_str().unwrap()
        )
    }

    #[track_caller]
    pub fn choose(&self, approval: &str, choice: &str) -> Reply {
        self.post(&format!("{approval}/decision"), &json!({"choice": choice}))
    }

    /// Raises an approval and approves it, as a human can.
    #[track_caller]
    pub fn approve(&self, call: &Call, choice: &str) -> String {
        let approval = self.ask(call);
        self.choose(&approval, choice).expect(200);
        approval
    }

    /// Sets a policy or a ceiling, whatever is there.
    #[track_caller]
    fn replace(&self, path: &str, terms: &Value) {
        let revision = self.get(path).json["revision"].as_u64().unwrap_or(0);
        self.with("If-Match", revision).put(path, terms).expect(if revision == 0 { 201 } else { 200 });
    }

    #[track_caller]
    pub fn set_policy(&self, scope: &str, terms: Value) {
        self.replace(&format!("/hux/v1/policies/{scope}"), &terms);
    }

    #[track_caller]
    fn set_ceiling(&self, terms: Value) {
        self.replace("/admin/v1/tenants/slot-1/policy", &terms);
    }

    #[track_caller]
    pub fn stop(&self, run: &str, vouching: bool) -> Reply {
        self.post(
            &format!("/hux/v1/runs/{run}/stop"),
            &json!({"conversation_id": "c1", "process_registry_empty": vouching}),
        )
    }

    #[track_caller]
    pub fn spend(&self, run: &str, tokens: i64) -> Reply {
        self.post(&format!("/hux/v1/runs/{run}/usage"), &json!({"conversation_id": "c1", "tokens": tokens}))
    }

    #[track_caller]
    fn tell(&self, run: &str, kind: &str) {
        self.post(&events("c1"), &json!({"kind": kind, "summary": "s", "run_id": run})).expect(201);
    }

    pub fn timeline(&self) -> Value {
        column(&self.history("c1"), "/kind")
    }
}

fn grant(capability: &str, decision: &str) -> Value {
    json!({"capability": capability, "decision": decision})
}

fn count(reasons: &[String], reason: &str) -> usize {
    reasons.iter().filter(|it| *it == reason).count()
}
