use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::{Args, Subcommand};
use docket_contracts::repo::{CommandReport, CommandType, Data, Finding, Repository, Signals, Slug};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::client::{Client, Link};
use super::{Global, Usage, output};
use crate::families::repo::{GetRepository, GetSignals, ListFindings, ListRepositories, Submit};
use crate::operation::{Descriptor, Method, Operation, new_uuid};

/// Register Git repositories and keep their work index current
#[derive(Subcommand)]
pub enum RepoCommand {
    /// Register a checkout and index it; for one that is registered, set its path anew
    Add {
        /// The checkout, or any folder in it
        #[arg(default_value = ".")]
        path: PathBuf,
        /// What to call it [default: the folder's name]
        #[arg(long)]
        slug: Option<Slug>,
    },
    /// List the repositories
    List,
    /// Show a repository and how its work stands
    Show(Named),
    /// Bring the index up to HEAD, and look for uncommitted changes
    Reconcile {
        #[command(flatten)]
        repo: Named,
        /// Read every file again
        #[arg(long)]
        full: bool,
    },
    /// Print the open findings as path:line: message
    Findings(Named),
}

#[derive(Args)]
pub struct Named {
    /// A slug or a UUID [default: the repository that you are in, or the only one]
    repo: Option<String>,
}

impl RepoCommand {
    pub async fn run(self, global: &Global) -> anyhow::Result<()> {
        let link = if matches!(self, Self::Add { .. }) {
            Link::find_or_found(global).await
        } else {
            Link::find(global).await
        };
        let client = Client::over(link?, global)?;
        match self {
            Self::Add { path, slug } => add(&client, &path, slug, global).await,
            Self::List => list(&client, global.json).await,
            Self::Show(Named { repo }) => show(&client, &client.fresh_repo(repo).await?, global.json).await,
            Self::Reconcile { repo: Named { repo }, full } => {
                let slug = client.repo(repo).await?.slug;
                reconciled(
                    client.submit(CommandType::Reconcile, &slug, json!({"params": {"full": full}})).await?,
                    global.json,
                )
            }
            Self::Findings(Named { repo }) => {
                let repo = client.repo(repo).await?;
                // Only a reconcile sees new edits in the work tree; a key that may not run one still gets the rest.
                if repo.checkout_error.is_some()
                    || client.submit(CommandType::Reconcile, &repo.slug, json!({})).await.is_err()
                {
                    client.freshen(&repo).await;
                }
                findings(&client, &repo.slug, global.json).await
            }
        }
    }
}

/// A route with its parameters, which may be any text.
pub fn route(descriptor: Descriptor, values: &[&str]) -> String {
    let encoded: Vec<_> =
        values.iter().map(|value| utf8_percent_encode(value, NON_ALPHANUMERIC).to_string()).collect();
    descriptor.fill(encoded.iter().map(String::as_str))
}

impl Client {
    /// Runs a command to its end. `rest` has its other members.
    pub async fn submit(
        &self,
        kind: CommandType,
        slug: &Slug,
        mut rest: Value,
    ) -> anyhow::Result<CommandReport> {
        (rest["type"], rest["repo"], rest["idempotency_key"]) =
            (json!(kind), json!({"slug": slug}), json!(new_uuid()));
        self.call(Method::Post, Submit::DESCRIPTOR.path, json!({"command": rest}).to_string().into()).await
    }

    pub async fn repos(&self) -> anyhow::Result<Vec<Repository>> {
        self.all(ListRepositories::DESCRIPTOR.path, ()).await
    }

    /// The one that is named, or else that the working folder is in, or else the only one.
    pub async fn repo(&self, name: Option<String>) -> anyhow::Result<Repository> {
        if let Some(name) = name {
            return Ok(self.get::<Data<Repository>>(&route(GetRepository::DESCRIPTOR, &[&name])).await?.data);
        }
        let mut repos = self.repos().await?;
        match (around_here(&repos), repos.len()) {
            (Some(index), _) => Ok(repos.swap_remove(index)),
            (None, 1) => Ok(repos.swap_remove(0)),
            (None, 0) => bail!("no repository is registered; `docket repo add PATH` adds one"),
            _ => Err(Usage(
                "say which repository, or run this inside one; `docket repo list` shows them".into(),
            )
            .into()),
        }
    }

    /// The same, with its index brought up to HEAD if that is needed and the key may.
    pub async fn fresh_repo(&self, name: Option<String>) -> anyhow::Result<Slug> {
        let repo = self.repo(name).await?;
        self.freshen(&repo).await;
        Ok(repo.slug)
    }

    pub async fn freshen(&self, Repository { slug, freshness, checkout_error, .. }: &Repository) {
        if let Some(error) = checkout_error {
            output::hint(format_args!("{slug} is shown as it was last indexed: {}", output::plain(error)));
        } else if freshness.stale
            && let Err(error) = self.submit(CommandType::Reconcile, slug, json!({})).await
        {
            output::hint(format_args!("{slug} has commits that are not indexed yet: {error}"));
        }
    }
}

/// The top folder of the innermost checkout that a path is in.
fn top_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| {
        folder.join(".git").exists() || folder.join("HEAD").exists() && folder.join("objects").exists()
    })
}

pub fn checkout_around_here() -> Option<PathBuf> {
    top_of(&std::env::current_dir().ok()?).map(Path::to_owned)
}

/// The repository that the working folder is in.
pub fn around_here(repos: &[Repository]) -> Option<usize> {
    let top = checkout_around_here()?;
    repos.iter().position(|repo| repo.host_paths.values().any(|path| top == Path::new(path)))
}

async fn add(client: &Client, path: &Path, slug: Option<Slug>, global: &Global) -> anyhow::Result<()> {
    let path = std::fs::canonicalize(path).with_context(|| format!("cannot open {}", path.display()))?;
    let top = top_of(&path).with_context(|| format!("{} is not in a Git repository", path.display()))?;
    let path = top.to_str().context("the path is not UTF-8")?;
    let repos = client.repos().await?;
    let at_this_path = repos.iter().find(|repo| repo.host_paths.values().any(|known| known == path));

    if let Some(known) =
        at_this_path.filter(|repo| slug.as_ref().is_some_and(|it| !it.eq_ignore_ascii_case(&repo.slug)))
    {
        bail!("{path} is registered already, as {}", known.slug);
    }
    let (is_named, slug) = (
        slug.is_some(),
        slug.or(at_this_path.map(|repo| repo.slug.clone())).map_or_else(|| slug_of(top), Ok)?,
    );
    match repos.iter().find(|repo| repo.slug.eq_ignore_ascii_case(&slug)) {
        Some(other) if !is_named && at_this_path.is_none() && !other.host_paths.is_empty() => {
            bail!(
                "{slug} is another checkout; pass --slug with a new name, or with this one to move it here"
            );
        }
        Some(_) => {}
        None => drop(client.submit(CommandType::Register, &slug, json!({"params": {"slug": slug}})).await?),
    }
    // Left out, the host is the server's own.
    client.submit(CommandType::SetHostPath, &slug, json!({"params": {"path": path}})).await?;
    let report = client.submit(CommandType::Reconcile, &slug, json!({})).await?;
    if global.json { output::json(&report) } else { show(client, &slug, false).await }
}

fn slug_of(folder: &Path) -> Result<Slug, Usage> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let words = name
        .trim_end_matches(".git")
        .split(|letter: char| !letter.is_ascii_alphanumeric() && !"._".contains(letter));
    let slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    slug.trim_start_matches(['.', '_'])
        .parse()
        .map_err(|_| Usage(format!("{name} makes no slug; pass --slug")))
}

async fn list(client: &Client, json: bool) -> anyhow::Result<()> {
    let repos = client.repos().await?;
    if json {
        return output::items(&repos);
    }
    let row = |repo: &Repository| {
        let records: u64 = repo.work_counts.values().flat_map(|by_status| by_status.values()).sum();
        let paths: Vec<_> = repo.host_paths.values().map(String::as_str).collect();
        [repo.slug.to_string(), repo.lifecycle.to_string(), records.to_string(), head(repo), paths.join(", ")]
    };
    output::table(["SLUG", "LIFECYCLE", "WORK", "HEAD", "PATH"], repos.iter().map(row))
}

fn head(Repository { freshness, .. }: &Repository) -> String {
    format!(
        "{:.10}{}",
        freshness.head_sha.as_deref().unwrap_or("-"),
        if freshness.stale { " (stale)" } else { "" }
    )
}

async fn show(client: &Client, slug: &Slug, json: bool) -> anyhow::Result<()> {
    let repo = client.repo(Some(slug.to_string())).await?;
    if json {
        return output::json(&repo);
    }
    let Signals { counts, .. } = client.get::<Data<_>>(&route(GetSignals::DESCRIPTOR, &[slug])).await?.data;
    let mut fields = vec![
        ("slug".into(), slug.to_string()),
        ("uuid".into(), repo.uuid.to_string()),
        ("lifecycle".into(), repo.lifecycle.to_string()),
    ];
    fields.extend(repo.host_paths.iter().map(|(host, path)| (format!("path on {host}"), path.clone())));
    fields.push(("head".into(), head(&repo)));
    for (kind, by_status) in &counts.counts {
        let counts: Vec<_> = by_status
            .iter()
            .map(|(status, count)| {
                format!("{count} {}", if status.is_empty() { "with no status" } else { status })
            })
            .collect();
        fields.push((format!("{kind}s"), counts.join(", ")));
    }
    if counts.counts.is_empty() {
        output::hint("no work is committed under workplans/, backlog/ or .backlog/ in the top folder");
    }
    fields.push(("ready, stalled".into(), format!("{}, {}", counts.ready, counts.stalled)));
    fields.push((
        "open findings".into(),
        format!("{} high, {} low", counts.open_findings.high, counts.open_findings.low),
    ));
    output::fields(fields)
}

fn reconciled(report: CommandReport, json: bool) -> anyhow::Result<()> {
    if json {
        return output::json(&report);
    }
    let result = Value::Object(report.result.unwrap_or_default());
    let (head, open) = (report.evidence.git_sha.unwrap_or_default(), &result["open_findings"]);
    output::line(format_args!(
        "at {head:.10}: {} indexed, {} removed; open findings: {} high, {} low",
        result["indexed"], result["removed"], open["high"], open["low"]
    ))
}

async fn findings(client: &Client, slug: &Slug, json: bool) -> anyhow::Result<()> {
    let mut findings: Vec<Finding> =
        client.all(&route(ListFindings::DESCRIPTOR, &[slug]), [("open_only", true)]).await?;
    findings.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
    if json {
        return output::items(&findings);
    }
    let line = |it: &Finding| {
        output::plain(&format!("{}:{}: {} [{}, {}]", it.path, it.line, it.message, it.rule, it.severity))
            + "\n"
    };
    output::bytes(findings.iter().map(line).collect::<String>().as_bytes())
}
