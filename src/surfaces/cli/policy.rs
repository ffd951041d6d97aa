use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{ArgGroup, Args, Subcommand};
use docket_contracts::autonomy::{Capability, Level, Meter, PolicyScope, Ruling, Terms};
use serde_json::{Map, Value, json};

use super::client::Refused;
use super::owner::Owner;
use super::{Global, output, read_text};
use crate::families::autonomy::{GetPolicy, PutPolicy};
use crate::operation::Operation;
use crate::operation::json::Json;

/// Show or set what agents may do without asking
#[derive(Args)]
pub struct Policy {
    #[command(subcommand)]
    command: Command,
    /// global, project:ID or conversation:ID
    #[arg(long, global = true, default_value = "global")]
    scope: PolicyScope,
    #[command(flatten)]
    owner: Owner,
}

#[derive(Subcommand)]
enum Command {
    /// Show the policy. What --json prints can be edited and set again
    Get,
    /// Replace the policy from a file, or change a part of it
    Set(Changes),
}

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
struct Changes {
    /// The whole policy as JSON; - is standard input. If it has a revision, that must still be the newest
    #[arg(group = "change")]
    file: Option<PathBuf>,
    /// ask_first, safe or autonomous
    #[arg(long, group = "change")]
    level: Option<Level>,
    /// Let a local capability through, such as shell or write_files
    #[arg(long, group = "change", value_name = "CAPABILITY", value_delimiter = ',')]
    allow: Vec<Capability>,
    /// Have a human approve each call with this capability
    #[arg(long, group = "change", value_name = "CAPABILITY", value_delimiter = ',')]
    ask: Vec<Capability>,
    /// Block this capability
    #[arg(long, group = "change", value_name = "CAPABILITY", value_delimiter = ',')]
    deny: Vec<Capability>,
}

impl Policy {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let mut client = self.owner.person(global).await?;
        let mut policy = client.get(&GetPolicy::DESCRIPTOR.fill([&*self.scope])).await.or_else(|error| {
            // A new one starts from the level that holds there, so that adding a grant loosens nothing else.
            let level = error.downcast_ref().and_then(|it: &Refused| it.details.get("level")).cloned();
            level.map(|level| json!({"scope": self.scope, "revision": 0, "level": level})).ok_or(error)
        })?;
        if let Command::Set(changes) = self.command {
            let changed = changes.applied_to(&policy)?;
            let revision = changed["revision"].as_u64().or(policy["revision"].as_u64()).unwrap_or(0);
            client.headers.insert("If-Match", revision.into());
            policy = client.post::<PutPolicy, _>(&[&self.scope], changed).await?;
        }
        if global.json { output::json(&policy) } else { show(&policy) }
    }
}

impl Changes {
    fn applied_to(self, in_force: &Value) -> anyhow::Result<Value> {
        let mut policy = match self.file.as_deref() {
            None => in_force.clone(),
            Some(path) => {
                let text = read_text(if path == "-" { Path::new("/dev/stdin") } else { path })?;
                let read = || anyhow::Ok(Json::parse(&text)?.typed::<Map<_, _>>()?);
                read().with_context(|| format!("cannot use {} as a policy", path.display()))?.into()
            }
        };
        self.level.into_iter().for_each(|level| policy["level"] = json!(level));
        for (decision, capabilities) in
            [(Ruling::Allow, self.allow), (Ruling::Ask, self.ask), (Ruling::Deny, self.deny)]
        {
            for capability in capabilities {
                let others = policy["grants"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|grant| grant["capability"] != *capability);
                policy["grants"] = others
                    .cloned()
                    .chain([json!({"capability": capability, "decision": decision})])
                    .collect();
            }
        }
        Ok(policy)
    }
}

fn show(policy: &Value) -> anyhow::Result<()> {
    let Terms { level, grants, budgets, daily_budgets, rules } = serde_json::from_value(policy.clone())?;
    let revision = policy["revision"]
        .as_u64()
        .filter(|it| *it > 0)
        .map_or("none is set here".into(), |it| it.to_string());
    let mut fields = vec![("revision".into(), revision), ("level".into(), level.to_string())];
    fields.extend(grants.iter().map(|it| {
        (
            it.decision.to_string(),
            format!(
                "{}{}",
                it.capability,
                it.expires_at.map(|end| format!(" until {end}")).unwrap_or_default()
            ),
        )
    }));
    for (name, limits) in [("each run", &budgets), ("each day", &daily_budgets)] {
        fields.extend(
            Meter::ALL.iter().filter_map(|meter| Some((name.into(), format!("{} {meter}", limits[*meter]?)))),
        );
    }
    fields.extend(
        budgets.scope.iter().flat_map(|scope| &scope.paths).map(|path| ("folder".into(), path.clone())),
    );
    fields.extend(rules.iter().map(|it| {
        let (pattern, external) = (
            it.pattern.as_ref().map(|it| format!(" /{it}/")).unwrap_or_default(),
            if it.external == Some(true) { " (external)" } else { "" },
        );
        ("rule".into(), format!("{}{pattern} is {}{external}", it.tool, it.capability))
    }));
    output::fields(fields)
}
