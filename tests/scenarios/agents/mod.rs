//! The three ways in for an agent.

mod hook;
mod install;
mod mcp;
#[cfg(target_os = "linux")]
mod run;

use std::io::Write;
use std::process::{Child, Command, Stdio};

use crate::support::*;

fn start(command: &mut Command, input: &str) -> Child {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _may_not_read_it = child.stdin.take().unwrap().write_all(input.as_bytes());
    child
}

impl Caller {
    /// Waits for there to be one approval that is pending.
    pub fn pending(&self) -> Value {
        eventually("an approval was pending", || self.all("/hux/v1/approvals?status=pending", "cursor").pop())
    }

    pub fn decide(&self, choice: &str) -> Value {
        self.choose(&format!("/hux/v1/approvals/{}", self.pending()["id"].as_str().unwrap()), choice)
            .expect(200)
    }
}
