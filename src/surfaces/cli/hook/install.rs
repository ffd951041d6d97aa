//! `docket hook install`.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::PATIENCE;
use crate::agents::host::Host;
use crate::agents::settings::TIMEOUT_SECONDS;
use crate::operation::canonical::content_hash;
use crate::paths::resolved;
use crate::surfaces::cli::owner::Owner;
use crate::surfaces::cli::{Global, Usage, agent_key, output, variable};

#[derive(Args)]
pub struct Settings {
    /// The host's settings [default: ~/.claude/settings.json or ~/.hermes/config.yaml]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

impl Settings {
    pub fn file(&self, host: Host) -> anyhow::Result<PathBuf> {
        Ok(std::path::absolute(self.settings.clone().map_or_else(|| host.settings_file(), Ok)?)?)
    }
}

/// Hermes runs only the hooks that are listed here.
pub fn allowlist(settings: &Path) -> PathBuf {
    settings.with_file_name("shell-hooks-allowlist.json")
}

/// Empty if there is no such file.
pub fn read(path: &Path) -> anyhow::Result<String> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        text => Ok(text
            .with_context(|| format!("cannot read {}", path.display()))?
            .trim_start_matches('\u{feff}')
            .into()),
    }
}

pub async fn run(
    host: Host,
    settings: &Settings,
    wait: Option<u64>,
    owner: &Owner,
    global: &Global,
) -> anyhow::Result<()> {
    let (file, wait, longest) =
        (settings.file(host)?, wait.unwrap_or(280), TIMEOUT_SECONDS - PATIENCE.as_secs() - 2);
    if wait > longest {
        return Err(Usage(format!(
            "--wait can be at most {longest}, so that the hook answers before the host gives up on it"
        ))
        .into());
    }
    // Not beside the settings, which may be a project's and get committed.
    let config = variable("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".config")));
    let mark = content_hash(file.as_os_str().as_encoded_bytes()).split_off("sha256:".len() + 56);
    let key_file = config
        .context("there is no home folder to keep the key in")?
        .join(format!("docket/{}-{mark}.key", host.name()));

    let (program, folder) = (std::env::current_exe()?, std::path::absolute(global.folder().path())?);
    let text = |path: &Path| {
        path.to_str().map(String::from).with_context(|| format!("{} is not UTF-8", path.display()))
    };
    let (option, place) =
        global.url().map_or_else(|| text(&folder).map(|it| ("--data", it)), |url| Ok(("--url", url)))?;
    let words = [
        &text(&program)?,
        "hook",
        "--host",
        host.name(),
        "--wait",
        &wait.to_string(),
        option,
        &place,
        "--key-file",
        &text(&key_file)?,
    ];
    let command = shlex::try_join(words)?;

    let mut edits = vec![(
        file.clone(),
        host.with_hook(&read(&file)?, &command)
            .with_context(|| format!("{} was left alone", file.display()))?,
    )];
    if host == Host::Hermes {
        let list = allowlist(&file);
        edits.insert(
            0,
            (
                list.clone(),
                with_consent(&read(&list)?, &command)
                    .with_context(|| format!("{} was left alone", list.display()))?,
            ),
        );
    }
    fs::create_dir_all(key_file.parent().expect("it is in a folder"))?;
    agent_key::ensure(&key_file, (host.name(), &[]), owner, global).await?;
    for (path, text) in edits {
        replace(&path, &text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if global.json {
        return output::json(
            &json!({"settings": text(&file)?, "key_file": text(&key_file)?, "command": command}),
        );
    }
    output::hint(format_args!(
        "with the server running, check it with `docket hook doctor --host {}`",
        host.name()
    ));
    output::line(format_args!("the hook is in {}, and its key in {}", file.display(), key_file.display()))
}

/// Consents to these commands alone, where `hooks_auto_accept` would to any.
fn with_consent(allowlist: &str, command: &str) -> anyhow::Result<String> {
    let mut list: serde_json::Map<_, _> =
        if allowlist.trim().is_empty() { Default::default() } else { serde_json::from_str(allowlist)? };
    let approvals = list
        .entry("approvals")
        .or_insert(json!([]))
        .as_array_mut()
        .context("its `approvals` is not a list")?;
    for (event, moment) in Host::Hermes.events() {
        let consent = json!({"event": event, "command": Host::Hermes.entry(*moment, command)?["command"]});
        approvals.extend((!approvals.contains(&consent)).then_some(consent));
    }
    Ok(format!("{:#}\n", Value::Object(list)))
}

/// Whole or not at all, through any link, and with the mode that it had.
fn replace(path: &Path, text: &str) -> anyhow::Result<()> {
    let path = resolved(path);
    let folder = path.parent().context("it is no file")?;
    let mut draft = fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder))?;
    fs::metadata(&path).map_or(Ok(()), |before| draft.as_file().set_permissions(before.permissions()))?;
    draft.write_all(text.as_bytes()).and_then(|()| draft.as_file().sync_all())?;
    Ok(draft.persist(path).map(drop)?)
}
