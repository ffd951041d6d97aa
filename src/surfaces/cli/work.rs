use clap::{Args, Subcommand};
use docket_contracts::repo::{CommandType, Data, WorkKind, WorkRecord};
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::client::Client;
use super::repo::{around_here, checkout_around_here, route};
use super::{Global, Usage, output};
use crate::families::repo::{GetWork, GetWorkByUuid, ListAllWork};
use crate::operation::Operation;

/// List workplans and tasks, and change their status with a commit
#[derive(Args)]
pub struct Work {
    #[command(subcommand)]
    command: WorkCommand,
    /// A slug or a UUID [default: the repository that you are in, or else all]
    #[arg(long, global = true)]
    repo: Option<String>,
}

#[derive(Subcommand)]
enum WorkCommand {
    /// List workplans and tasks
    List(Filters),
    /// Show one
    Show { id: String },
    /// Set one's status, in a commit that changes nothing else
    Status {
        id: String,
        status: String,
        #[command(flatten)]
        options: StatusOptions,
    },
}

#[derive(Args, Serialize)]
struct Filters {
    /// Only this kind: workplan or task
    #[arg(long)]
    kind: Option<WorkKind>,
    /// Only this status
    #[arg(long)]
    status: Option<String>,
    /// Only tasks that are not started, and whose dependencies are done
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ready: bool,
    #[arg(skip)]
    #[serde(rename = "repo")]
    only_in: Option<String>,
}

#[derive(Args)]
struct StatusOptions {
    /// Why, for the commit message
    #[arg(long)]
    reason: Option<String>,
    /// What a task is waiting for; it goes into the file
    #[arg(long, value_name = "TEXT")]
    blocking_reason: Option<String>,
    /// Which file is meant, where two tasks have the id
    #[arg(long, value_name = "PATH")]
    source_path: Option<String>,
    /// Write despite an uncommitted change or another high finding
    #[arg(long, requires = "reason")]
    force: bool,
}

impl Work {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let client = Client::connect(global).await?;
        let is_named = self.repo.is_some();
        let mut repos = match self.repo {
            Some(name) => vec![client.repo(Some(name)).await?],
            None => client.repos().await?,
        };
        if let Some(index) = around_here(&repos) {
            repos = vec![repos.swap_remove(index)];
        } else if let (false, WorkCommand::Status { .. }, Some(top)) =
            (is_named, &self.command, checkout_around_here())
        {
            // Ids repeat between repositories and branches, so the commit would go where it is not expected.
            let problem = format!(
                "{} is not registered; run `docket repo add`, or name another with --repo",
                top.display()
            );
            return Err(Usage(problem).into());
        }
        for repo in &repos {
            client.freshen(repo).await;
        }
        let slugs: Vec<&str> = repos.iter().map(|repo| &*repo.slug).collect();
        match self.command {
            WorkCommand::List(filters) => {
                list(
                    &client,
                    Filters { only_in: (slugs.len() == 1).then(|| slugs[0].into()), ..filters },
                    global.json,
                )
                .await
            }
            WorkCommand::Show { id } => show(&find(&client, &slugs, &id).await?, global.json),
            WorkCommand::Status { id, status, options } => {
                set_status(&client, find(&client, &slugs, &id).await?, status, options, global.json).await
            }
        }
    }
}

async fn list(client: &Client, filters: Filters, json: bool) -> anyhow::Result<()> {
    let records: Vec<WorkRecord> = client.all(ListAllWork::DESCRIPTOR.path, &filters).await?;
    if json {
        return output::items(&records);
    }
    let row = |WorkRecord { repo, entry, .. }| {
        [
            repo.to_string(),
            entry.canonical_id,
            entry.status,
            entry.priority.unwrap_or("-".into()),
            entry.title,
        ]
    };
    output::table(["REPO", "ID", "STATUS", "PRIORITY", "TITLE"], records.into_iter().map(row))
}

/// The record with that id, which only one of the repositories may have.
async fn find(client: &Client, slugs: &[&str], id: &str) -> anyhow::Result<WorkRecord> {
    let mut found = Vec::new();
    if Uuid::try_parse(id).is_ok() {
        let record =
            client.get_if_there::<Data<WorkRecord>>(&route(GetWorkByUuid::DESCRIPTOR, &[id])).await?;
        if let Some(Data { data }) = record.filter(|it| slugs.contains(&&*it.data.repo)) {
            return Ok(data);
        }
    }
    for slug in slugs {
        found.extend(
            client
                .get_if_there::<Data<WorkRecord>>(&route(GetWork::DESCRIPTOR, &[slug, id]))
                .await?
                .map(|it| it.data),
        );
    }
    if found.len() > 1 {
        let slugs: Vec<_> = found.iter().map(|record| &*record.repo).collect();
        return Err(Usage(format!("{id} is in {}; say which with --repo", slugs.join(" and "))).into());
    }
    found.pop().ok_or_else(|| anyhow::anyhow!("no committed workplan or task has the id {id}; `docket repo findings` shows files that cannot be read"))
}

fn show(record: &WorkRecord, json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(record);
    }
    let entry = record.entry.clone();
    let fields = [
        ("id", Some(entry.canonical_id)),
        ("title", Some(entry.title)),
        ("kind", Some(entry.kind.to_string())),
        ("status", Some(entry.status + if entry.ready { " (ready)" } else { "" })),
        ("priority", entry.priority),
        ("parent", entry.parent_id),
        ("depends on", Some(entry.depends_on.join(", ")).filter(|ids| !ids.is_empty())),
        ("blocked by", entry.blocking_reason.filter(|_| entry.stalled)),
        ("repository", Some(record.repo.to_string())),
        ("file", Some(entry.source_path)),
        ("uuid", Some(entry.uuid.to_string())),
    ];
    output::fields(fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect())
}

async fn set_status(
    client: &Client,
    record: WorkRecord,
    status: String,
    options: StatusOptions,
    json: bool,
) -> anyhow::Result<()> {
    let (id, StatusOptions { reason, blocking_reason, source_path, force }) =
        (record.entry.canonical_id, options);
    let (kind, params) = match record.entry.kind {
        WorkKind::Task => {
            let params = json!({"task_id": id, "status": status, "blocking_reason": blocking_reason, "source_path": source_path});
            (CommandType::UpdateTaskStatus, params)
        }
        WorkKind::Workplan if blocking_reason.is_some() => {
            return Err(Usage("only a task takes --blocking-reason".into()).into());
        }
        WorkKind::Workplan => {
            (CommandType::UpdateWorkplanStatus, json!({"workplan_id": id, "status": status}))
        }
    };
    let report = client
        .submit(kind, &record.repo, json!({"params": params, "reason": reason, "force": force}))
        .await?;
    if json {
        return output::json(&report);
    }
    let status = report.result.as_ref().and_then(|result| result.get("status")?.as_str()).unwrap_or_default();
    if force {
        report.evidence.notes.iter().for_each(|note| output::hint(output::plain(note)));
    }
    let branch = report.evidence.git_refs.first().map_or("", |name| name.trim_start_matches("refs/heads/"));
    output::line(output::plain(&match report.evidence.files_touched.is_empty() {
        true => format!("{id} is {status} already"),
        false => format!(
            "{id} is now {status}, in commit {:.10} on {branch} of {}",
            report.evidence.git_sha.as_deref().unwrap_or_default(),
            record.repo
        ),
    }))
}
