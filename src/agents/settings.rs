//! The hook in a host's settings. Each edit keeps the rest of the file as it is written.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::{Value, json};
use yaml_edit::{Document, YamlFile};

use super::host::{Answer, Host, Moment};

/// Hermes allows no longer one.
pub const TIMEOUT_SECONDS: u64 = 300;

impl Host {
    pub fn settings_file(self) -> anyhow::Result<PathBuf> {
        let (variable, folder, file) = match self {
            Self::ClaudeCode => ("CLAUDE_CONFIG_DIR", ".claude", "settings.json"),
            Self::Hermes => ("HERMES_HOME", ".hermes", "config.yaml"),
        };
        let named = env::var_os(variable).filter(|it| !it.is_empty()).map(PathBuf::from);
        Ok(named
            .or_else(|| Some(env::home_dir()?.join(folder)))
            .context("there is no home folder; pass --settings")?
            .join(file))
    }

    pub fn parse_settings(self, text: &str) -> anyhow::Result<Value> {
        let settings = match self {
            Self::ClaudeCode if text.trim().is_empty() => Value::Null,
            Self::ClaudeCode => serde_json::from_str(text)?,
            Self::Hermes => serde_saphyr::from_str::<Option<Value>>(text)?.unwrap_or_default(),
        };
        ensure!(settings.is_object() || settings.is_null(), "it is not a map of settings");
        Ok(settings)
    }

    fn owns(self, hook: &Value) -> bool {
        hook["command"]
            .as_str()
            .is_some_and(|command| command.contains(&format!(" hook --host {}", self.name())))
    }

    /// Docket's hook for an event, with the entry that it is in.
    pub fn installed<'a>(self, settings: &'a Value, event: &str) -> Option<(&'a Value, &'a Value)> {
        settings["hooks"][event].as_array()?.iter().find_map(|entry| Some((self.hook_in(entry)?, entry)))
    }

    fn hook_in(self, entry: &Value) -> Option<&Value> {
        entry["hooks"].as_array().into_iter().flatten().chain([entry]).find(|hook| self.owns(hook))
    }

    /// Both hosts, in some versions, let a call through if its hook cannot start. So the shell around it blocks then.
    pub fn entry(self, moment: Moment, command: &str) -> anyhow::Result<Value> {
        Ok(match (self, moment) {
            (Self::ClaudeCode, Moment::BeforeCall) => {
                let command = format!("{command} || exit 2");
                json!({"hooks": [{"type": "command", "command": command, "timeout": TIMEOUT_SECONDS, "onFailure": "block"}]})
            }
            (Self::ClaudeCode, _) => json!({"hooks": [{"type": "command", "command": command}]}),
            (Self::Hermes, Moment::BeforeCall) => {
                let block = self.reply(&Answer::Block(
                    "Docket could not be asked. Tell the user to run: docket hook doctor".into(),
                ));
                let script = format!("\"$@\" || echo {}", shlex::try_quote(&json!(block).to_string())?);
                let command = format!("sh -c {} sh {command}", shlex::try_quote(&script)?);
                json!({"command": command, "timeout": TIMEOUT_SECONDS, "fail_closed": true})
            }
            (Self::Hermes, _) => json!({"command": command}),
        })
    }

    /// The settings with `command` for each event, in place of any that an earlier install left.
    pub fn with_hook(self, before: &str, command: &str) -> anyhow::Result<String> {
        let (mut text, mut expected) = (before.to_owned(), self.parse_settings(before)?);
        let is_free_or = |value: &Value, is_right: fn(&Value) -> bool| value.is_null() || is_right(value);
        ensure!(is_free_or(&expected["hooks"], Value::is_object), "its `hooks` is not a map");
        for (event, moment) in self.events() {
            let (entry, listed) = (self.entry(*moment, command)?, &mut expected["hooks"][event]);
            ensure!(is_free_or(listed, Value::is_array), "its `hooks.{event}` is not a list");
            let mut entries = listed.as_array().cloned().unwrap_or_default();
            if entries.contains(&entry) {
                continue;
            }
            let earlier = entries.iter().position(|it| self.hook_in(it).is_some());
            let is_shared = earlier
                .is_some_and(|index| entries[index]["hooks"].as_array().is_some_and(|hooks| hooks.len() > 1));
            ensure!(
                !is_shared,
                "Docket's hook for {event} shares its entry with another; remove it from there first"
            );
            text = match self {
                Self::ClaudeCode => edit_json(&text, event, earlier, &entry)?,
                Self::Hermes => edit_yaml(&text, event, earlier, &entry)?,
            };
            entries.push(entry);
            earlier.map(|index| entries.remove(index));
            *listed = entries.into();
        }
        ensure!(
            self.parse_settings(&text).is_ok_and(|it| it == expected),
            "it is written in a way that cannot be added to safely; write it as plain, unindented `name: value` lines"
        );
        Ok(text)
    }
}

fn edit_json(text: &str, event: &str, earlier: Option<usize>, entry: &Value) -> anyhow::Result<String> {
    fn input(value: &Value) -> CstInputValue {
        match value {
            Value::Object(members) => {
                CstInputValue::Object(members.iter().map(|(name, it)| (name.clone(), input(it))).collect())
            }
            Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
            Value::String(text) => text.as_str().into(),
            number => CstInputValue::Number(number.to_string()),
        }
    }
    let root = CstRootNode::parse(text, &Default::default())?;
    let entries = root.object_value_or_set().object_value_or_set("hooks").array_value_or_set(event);
    entries.append(input(entry));
    earlier.into_iter().for_each(|index| entries.elements().remove(index).remove());
    Ok(root.to_string())
}

fn edit_yaml(text: &str, event: &str, earlier: Option<usize>, entry: &Value) -> anyhow::Result<String> {
    // JSON is YAML too.
    let alone = format!("hooks:\n  {event}:\n    - {entry}\n");
    let file: YamlFile = text.parse()?;
    let Some(top) = file.document().and_then(|it| it.as_mapping()).filter(|top| top.contains_key("hooks"))
    else {
        return Ok(format!(
            "{text}{}{alone}",
            if text.is_empty() || text.ends_with('\n') { "" } else { "\n" }
        ));
    };
    let lost = || anyhow!("the hook cannot be written as YAML");
    let new_hooks = alone.parse::<Document>()?.get_mapping("hooks").ok_or_else(lost)?;
    let new_entries = new_hooks.get_sequence(event).ok_or_else(lost)?;
    let hooks = top.get_mapping("hooks").filter(|hooks| !hooks.is_empty());
    match (
        hooks.as_ref().and_then(|hooks| hooks.get_sequence(event)).filter(|entries| !entries.is_empty()),
        hooks,
    ) {
        (Some(entries), _) => {
            entries.push(new_entries.get(0).ok_or_else(lost)?);
            earlier.map(|index| entries.remove(index));
        }
        (None, Some(hooks)) => hooks.set(event, new_entries),
        (None, None) => top.set("hooks", new_hooks),
    }
    Ok(file.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hermes_settings_keep_their_comments_however_their_hooks_are_written() {
        for hooks in [
            "",
            "hooks:\n",
            "hooks: {}\n",
            "hooks: null\n",
            "hooks:\n  pre_tool_call: []\n",
            "hooks:\n  # kept\n  pre_tool_call:\n    - command: mine.sh  # kept\n      timeout: 5\n",
            "hooks:\n    post_tool_call:\n    -   command: mine.sh\n    pre_tool_call: [{command: mine.sh}]\n",
            "hooks:\n  pre_tool_call:\n  - command: old hook --host hermes\n      --wait 5\n    timeout: 9\n  - command: mine.sh\n",
        ] {
            for (line_end, last) in [("\n", "later: [1, 2]  # kept\n"), ("\n", ""), ("\r\n", "later: 1\n")] {
                let before = format!("# kept\nmodel: 'x'\n\n{hooks}{last}").replace('\n', line_end);
                let first =
                    Host::Hermes.with_hook(&before, "'/a b/docket' hook --host hermes").expect(&before);
                let second = Host::Hermes.with_hook(&first, "docket hook --host hermes").expect(&first);
                for kept in ["# kept", "model: 'x'", "mine.sh", "later: "] {
                    assert_eq!(second.matches(kept).count(), before.matches(kept).count(), "{second}");
                }
                assert_eq!(second.matches("hook --host").count(), Host::Hermes.events().len(), "{second}");
            }
        }
    }
}
