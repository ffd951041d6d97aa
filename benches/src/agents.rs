//! The ways in for an agent, each as a whole process, beside `curl`.

use std::fs::{self, File};
use std::process::Command;
use std::time::Instant;

use anyhow::ensure;
use serde_json::json;

use crate::docket::Docket;
use crate::load::median_of;
use crate::process::output_of;
use crate::scores::Figure::Seconds;
use crate::scores::Scores;

const TURNS: usize = 300;

pub fn measure(docket: Docket, scores: &mut Scores) -> anyhow::Result<()> {
    let call = |tool, input| {
        json!({"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/", "tool_name": tool, "tool_input": input}).to_string()
    };
    let script = "cd shop && cargo fmt --check && cargo test --workspace 2>&1 | tail -20; git status --short";
    let rpc = |id, method, params| {
        format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
    };
    let hello = rpc(
        1,
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}),
    );
    let search = rpc(2, "tools/call", json!({"name": "search_memory", "arguments": {"q": "tea"}}));
    let key = fs::read_to_string(docket.path("data/keys/router.key"))?;
    let curl = |arguments: &[&str], path: &str| {
        let mut curl = Command::new("curl");
        curl.args(["-sf", "--noproxy", "*"]).args(arguments).arg(format!("http://{}{path}", docket.address));
        curl
    };
    let (bearer, level) = (format!("Authorization: Bearer {}", key.trim()), r#"{"level": "autonomous"}"#);
    output_of(&mut curl(
        &["-XPUT", "-H", &bearer, "-H", "X-Docket-Local-Owner: chat", "-d", level],
        "/hux/v1/policies/global",
    ))?;

    let hook = || docket.program(["hook", "--host", "claude-code"]);
    // With what each reads, and must print.
    let mut rows = [
        ("`curl` to `/healthz`", curl(&[], "/healthz"), String::new(), "ok"),
        ("the hook allows a read", hook(), call("Read", json!({"file_path": "/srv/shop/src/main.rs"})), ""),
        ("the hook allows a shell command", hook(), call("Bash", json!({"command": script})), ""),
        (
            "the hook allows a write of 100 KB",
            hook(),
            call("Write", json!({"file_path": "/a", "content": "größe\n".repeat(12_500)})),
            "",
        ),
        ("`docket run true`", docket.program(["run", "true"]), String::new(), ""),
        (
            "`docket mcp` starts and answers one call",
            docket.program(["mcp"]),
            hello + &search,
            r#""isError":false"#,
        ),
        ("`docket status`", docket.program(["status"]), String::new(), "position"),
    ]
    .map(|row| (row, Vec::new()));
    for _ in 0..TURNS {
        for ((name, command, input, expected), times) in &mut rows {
            fs::write(docket.path("input"), input)?;
            let (command, started) = (command.stdin(File::open(docket.path("input"))?), Instant::now());
            let printed = output_of(command)?;
            times.push(started.elapsed().as_secs_f64());
            ensure!(
                printed.contains(*expected) && printed.is_empty() == expected.is_empty(),
                "{name}: {printed}"
            );
        }
    }
    println!("| a whole process | |\n|---|---|");
    let rows = rows.map(|((name, ..), times)| (name, Seconds(median_of(times))));
    rows[2..].iter().for_each(|(name, time)| println!("| {name} | {time} |"));
    println!();
    scores.add(rows[1].0, rows[1].1, rows[0].0, rows[0].1).required(1.0);
    Ok(())
}
