//! Which capabilities a tool call uses: by the policy's rules, and then by built-in ones.

use std::collections::BTreeSet;
use std::path::Path;

use docket_contracts::autonomy::{Capability, Rule};
use regex::{Regex, RegexBuilder};

use super::outward::{self, OPAQUE};
use super::shell;
use crate::operation::json::Json;
use crate::paths::resolved;
use crate::store::Folder;

/// A capability, the argument that says what the call is about, and both hosts' tools that have it.
const TOOLS: &[(&str, &str, &str)] = &[
    ("read_files", "file_path", "Read"),
    ("read_files", "filePath", "LSP"),
    ("read_files", "path", "Glob Grep LS read_file search_files"),
    ("write_files", "file_path", "Write Edit MultiEdit"),
    ("write_files", "notebook_path", "NotebookEdit"),
    ("write_files", "path", "write_file patch"),
    ("shell", "command", "Bash Monitor terminal"),
    ("web_search", "query", "WebSearch web_search"),
    ("network", "url", "WebFetch web_extract browser_navigate browser_snapshot browser_scroll browser_back"),
    ("delegate", "description", "Agent Task delegate_task"),
    // These touch only the session itself.
    (
        "read_files",
        "",
        "TodoWrite TaskCreate TaskGet TaskUpdate TaskList TaskOutput TaskStop AskUserQuestion EnterPlanMode ExitPlanMode ToolSearch Skill BashOutput KillShell StructuredOutput",
    ),
    ("read_files", "", "todo clarify skills_list skill_view session_search read_terminal"),
    ("write_files", "", "memory"),
];

/// With one of these an agent could turn the hook off, or approve its own calls. Each is named if both its parts are.
const GUARDED_FROM_WRITES: &[[&str; 2]] = &[
    [".claude/settings", ""],
    [".claude", "settings.json"],
    [".hermes", "config.yaml"],
    ["shell-hooks-allowlist.json", ""],
];
const GUARDED: &[[&str; 2]] = &[
    ["docket-data", "keys/"],
    ["docket-data/keys", ""],
    [".config/docket", ""],
    ["keys/", "operator.key"],
    ["keys/", "router.key"],
    ["keys/log.key", ""],
];

const MOST_NESTED_SCRIPTS: usize = 64;

pub fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).size_limit(1 << 20).build()
}

pub struct Named {
    /// The one to ask for comes first.
    pub capabilities: Vec<Capability>,
    pub external: bool,
    pub paths: Vec<String>,
    /// The command, path or URL, if it has one.
    pub subject: Option<String>,
}

pub fn name(tool: &str, arguments: &Json, cwd: &Path, rules: &[Rule]) -> Result<Named, regex::Error> {
    let text = |field| if let Some(Json::String(text)) = arguments.get(field) { Some(&**text) } else { None };
    let is_our_read = tool
        .strip_prefix("mcp__docket__")
        .is_some_and(|it| ["list_", "get_", "search_"].iter().any(|start| it.starts_with(start)));
    let only_looks =
        is_our_read || tool == "process" && matches!(text("action"), Some("list" | "poll" | "log" | "wait"));
    let known = TOOLS.iter().find(|(.., tools)| tools.split(' ').any(|it| it == tool));
    let otherwise = (if only_looks { "read_files" } else { "unknown_tool" }, "");
    let (built_in, field) = known.map_or(otherwise, |(capability, field, _)| (*capability, *field));
    let place = |path: &str| {
        let at_home = path
            .strip_prefix('~')
            .zip(std::env::home_dir())
            .map(|(rest, home)| home.join(rest.trim_start_matches('/')));
        resolved(&at_home.unwrap_or_else(|| cwd.join(path))).to_string_lossy().into_owned()
    };
    let paths = match built_in {
        "read_files" => {
            let folder = text(field).unwrap_or(".");
            let globbed = text("pattern")
                .filter(|_| tool == "Glob")
                .map(|it| Path::new(folder).join(it).to_string_lossy().into_owned());
            [folder].into_iter().chain(globbed.as_deref()).map(place).collect()
        }
        "write_files" => {
            let headers = text("patch")
                .unwrap_or_default()
                .lines()
                .filter_map(|line| line.strip_prefix("***")?.split_once(':'));
            let patched = headers.flat_map(|(_, files)| files.split("->")).map(str::trim);
            text(field).or(field.is_empty().then_some(".")).into_iter().chain(patched).map(place).collect()
        }
        "shell" => vec![place(text("workdir").unwrap_or("."))],
        _ => Vec::new(),
    };
    let subject = text(field)
        .map(|it| paths.first().filter(|_| built_in != "shell").map_or(it, String::as_str).to_owned());

    let is_for_it =
        |rule: &&Rule| rule.tool.strip_suffix('*').map_or(rule.tool == tool, |start| tool.starts_with(start));
    let rules = rules
        .iter()
        .filter(is_for_it)
        .map(|rule| Ok((rule.pattern.as_deref().map(compile).transpose()?, rule)));
    let mut naming =
        Naming { rules: rules.collect::<Result<_, _>>()?, found: BTreeSet::new(), is_marked: false };
    let whole = subject.clone().unwrap_or_else(|| String::from_utf8_lossy(&arguments.to_bytes()).into());
    match (built_in, &subject) {
        ("shell", Some(script)) => naming.name_script(script),
        _ if naming.by_rule(&whole) => {}
        ("shell", None) => naming.add(OPAQUE),
        _ => naming.add(built_in),
    }
    let is_only_talk = built_in == "delegate" || built_in == "read_files" && field.is_empty();
    let mentions = |names: &[[&str; 2]]| {
        !is_only_talk && names.iter().any(|parts| parts.iter().all(|it| whole.contains(it)))
    };
    if paths.iter().any(|path| Folder::is_around(Path::new(path)))
        || mentions(GUARDED)
        || built_in != "read_files" && mentions(GUARDED_FROM_WRITES)
    {
        naming.add("docket_admin");
    }

    let mut capabilities: Vec<_> = naming.found.into_iter().collect();
    capabilities.sort_by_key(|it| (!it.is_external(), &**it == OPAQUE, &**it != "shell"));
    Ok(Named { external: naming.is_marked || capabilities[0].is_external(), capabilities, paths, subject })
}

struct Naming<'a> {
    rules: Vec<(Option<Regex>, &'a Rule)>,
    found: BTreeSet<Capability>,
    /// Whether a rule has said that it is external.
    is_marked: bool,
}

impl<'a> Naming<'a> {
    fn add(&mut self, capability: &str) {
        self.found.insert(capability.parse().expect("it is a capability"));
    }

    fn rule_for(&self, text: &str) -> Option<&'a Rule> {
        self.rules
            .iter()
            .find(|(pattern, _)| pattern.as_ref().is_none_or(|it| it.is_match(text)))
            .map(|(_, rule)| *rule)
    }

    fn apply(&mut self, rule: &Rule) {
        self.is_marked |= rule.external == Some(true);
        self.found.insert(rule.capability.clone());
    }

    fn by_rule(&mut self, text: &str) -> bool {
        self.rule_for(text).map(|rule| self.apply(rule)).is_some()
    }

    /// For text that may or may not be a command: a rule can only make it external.
    fn mark_by_rule(&mut self, text: &str) {
        let marking =
            self.rule_for(text).filter(|rule| rule.external == Some(true) || rule.capability.is_external());
        marking.into_iter().for_each(|rule| self.apply(rule));
    }

    /// A rule speaks for each command that it matches and no other, so one for `ls` lets no `ls; git push` through.
    fn name_script(&mut self, whole: &str) {
        self.mark_by_rule(whole);
        let mut scripts = vec![whole.to_owned()];
        for read in 0.. {
            let Some(text) = scripts.pop() else { break };
            let Some(script) =
                Some(text).filter(|_| read < MOST_NESTED_SCRIPTS).and_then(|it| shell::parse(&it))
            else {
                return self.add(OPAQUE);
            };
            if script.has_more || script.commands.is_empty() {
                self.add("shell");
            }
            for words in script.commands {
                let found = outward::of(&words);
                scripts.extend(found.scripts);
                if !self.by_rule(&words.join(" ")) {
                    found.commands.iter().for_each(|command| self.mark_by_rule(command));
                    found.capabilities.into_iter().chain(["shell"]).for_each(|it| self.add(it));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn names(command: &str, rules: &[Rule]) -> String {
        let arguments = json!({"command": command}).to_string();
        let named = name("Bash", &Json::parse(&arguments).unwrap(), Path::new("/"), rules).unwrap();
        named.capabilities.iter().map(|it| &**it).collect::<Vec<_>>().join(" ")
    }

    /// Each line is a command's first capability and then the command, with `⏎` for a line break.
    #[test]
    fn commands_are_named_wherever_they_stand() {
        let cases = include_str!("../../tests/commands.txt").lines().filter_map(|line| line.split_once(' '));
        let wrong =
            cases.map(|(expected, command)| (expected, names(&command.replace('⏎', "\n"), &[]), command));
        let wrong: Vec<_> =
            wrong.filter(|(expected, found, _)| found.split(' ').next() != Some(expected)).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    fn a_rule_speaks_only_for_the_commands_that_it_matches() {
        let rules: Vec<Rule> = serde_json::from_value(json!([
            {"tool": "Ba*", "pattern": r"^(ls|git status)\b", "capability": "read_files"},
            {"tool": "Bash", "pattern": r"cat .*\| *psql", "capability": "database"},
            {"tool": "Read", "capability": "deploy"},
            {"tool": "Bash", "pattern": "^make ship", "capability": "shipping"},
        ]))
        .unwrap();
        for (command, expected) in [
            ("ls -l 2>&1 && git status >/dev/null", "read_files"),
            ("ls; rm x", "shell read_files"),
            ("ls > .bashrc", "shell read_files"),
            ("PATH=. ls", "shell read_files"),
            ("ls $(git push)", "git_push shell read_files"),
            ("sudo timeout 9 /usr/bin/make ship", "shipping shell"),
            ("sudo ls", "shell"),
            ("ls\n\\rm x", "shell read_files"),
            ("cat dump | psql", "database shell"),
        ] {
            assert_eq!(names(command, &rules), expected, "{command}");
        }
    }
}
