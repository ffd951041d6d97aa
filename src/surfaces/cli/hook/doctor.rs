//! `docket hook doctor`: runs the installed command as its host would.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::PATIENCE;
use super::gate::PROBING;
use super::install::{Settings, allowlist, read};
use crate::agents::host::Host;
use crate::surfaces::cli::{Global, output};

pub fn run(host: Host, settings: &Settings, global: &Global) -> anyhow::Result<()> {
    let (file, (event, _)) = (settings.file(host)?, host.events()[0]);
    let settings =
        host.parse_settings(&read(&file)?).with_context(|| format!("cannot use {}", file.display()))?;
    let installed = host.installed(&settings, event);
    let (hook, entry) = installed.with_context(|| {
        format!(
            "{} has no hook of Docket's; run `docket hook install --host {}`",
            file.display(),
            host.name()
        )
    })?;
    let command = hook["command"].as_str().unwrap_or_default();

    let wait = command
        .split(' ')
        .skip_while(|word| *word != "--wait")
        .nth(1)
        .and_then(|it| it.parse().ok())
        .unwrap_or(50);
    let consents: Value = serde_json::from_str(&read(&allowlist(&file))?).unwrap_or_default();
    let is_run = match host {
        Host::ClaudeCode => settings["disableAllHooks"] != true && hook["async"] != true,
        Host::Hermes => {
            settings["hooks_auto_accept"] == true
                || consents["approvals"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|it| it["event"] == event && it["command"] == command)
        }
    };
    let is_for_all =
        matches!(entry["matcher"].as_str(), None | Some("" | "*" | ".*")) && hook["if"].is_null();
    let must = |holds: bool, problem: &str| if holds { Ok(()) } else { Err(problem.to_owned()) };

    let session = format!("doctor-{}", hex::encode(rand::random::<[u8; 4]>()));
    let probe = |event: &str, tool: Option<&str>| {
        let payload = json!({"hook_event_name": event, "session_id": session, "tool_name": tool, "tool_input": {"command": "git push"}});
        ask(host, command, &payload.to_string())
    };
    let pushed = probe(event, Some(if host == Host::Hermes { "terminal" } else { "Bash" }))?;
    probe(host.events()[host.events().len() - 1].0, None)?;
    let checks = [
        (
            "the host runs the hook",
            must(is_run, "its settings turn the hook off, or have not consented to it"),
        ),
        ("it is asked about every tool", must(is_for_all, "a matcher leaves some out")),
        (
            "it answers before the host gives up",
            must(
                hook["timeout"].as_u64().unwrap_or(60) > wait + PATIENCE.as_secs(),
                "the timeout is too close to --wait",
            ),
        ),
        (
            "a hook that fails blocks the call",
            must(
                hook["onFailure"] == "block" || hook["fail_closed"] == true,
                "the setting for that is missing",
            ),
        ),
        (
            "input that cannot be read is blocked",
            must(ask(host, command, "{")?.is_some(), "it was let through"),
        ),
        ("`git push` is blocked", must(pushed.is_some(), "it was let through")),
        (
            "it reaches the gate",
            pushed.filter(|reason| !reason.starts_with("Docket blocked")).map_or(Ok(()), Err),
        ),
    ];
    if global.json {
        output::items(&checks.each_ref().map(
            |(check, result)| json!({"check": check, "ok": result.is_ok(), "problem": result.as_ref().err()}),
        ))?;
    } else {
        for (check, result) in &checks {
            output::line(result.as_ref().map_or_else(
                |problem| format!("FAIL  {check}: {}", output::plain(problem)),
                |()| format!("ok    {check}"),
            ))?;
        }
    }
    ensure!(
        checks.iter().all(|(_, result)| result.is_ok()),
        "the hook in {} is not sound; `docket hook install` writes it anew",
        file.display()
    );
    Ok(())
}

/// The reason, if the host would block the call.
fn ask(host: Host, command: &str, input: &str) -> anyhow::Result<Option<String>> {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", command])
        .env(PROBING, "1")
        .env_remove("DOCKET_CONVERSATION_ID")
        .env_remove("DOCKET_RUN_ID");
    let mut hook = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let _may_not_read_it = hook.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let ended = hook.wait_with_output()?;
    let by_code = (host == Host::ClaudeCode && ended.status.code() == Some(2))
        .then(|| String::from_utf8_lossy(&ended.stderr).trim().into());
    Ok(host.blocks(&serde_json::from_slice(&ended.stdout).unwrap_or_default()).map(String::from).or(by_code))
}
