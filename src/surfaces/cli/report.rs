use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Subcommand;

use super::{Global, output, source};
use crate::releases::{self, Release};

/// Answer a question from an export alone
#[derive(Subcommand)]
pub enum Report {
    /// List each external call that was released; exit 1 if one lacks an earlier, unused approval by a human
    Releases {
        /// A whole export, one of the family autonomy, or a backup; - is standard input
        file: PathBuf,
        /// The log's verifier key, got from its operator and not from the export
        #[arg(long, value_name = "FILE")]
        log_key: PathBuf,
        /// Print CSV, for a spreadsheet
        #[arg(long)]
        csv: bool,
    },
}

const COLUMNS: [&str; 13] = [
    "position",
    "released_at",
    "tenant_slot",
    "subject",
    "run_id",
    "capability",
    "argument_hash",
    "approval_id",
    "decided_by",
    "decided_on",
    "decided_at",
    "correlation_id",
    "fault",
];

impl Report {
    pub fn run(self, global: &Global) -> anyhow::Result<()> {
        let Self::Releases { file, log_key, csv } = self;
        let releases = releases::of(source::open(&file, "verifying")?, &source::log_key(&log_key)?)
            .context("cannot report on the export")?;
        let printed = match (csv, global.json) {
            (true, _) => to_csv(&releases).and_then(|csv| output::bytes(&csv)),
            (_, true) => output::items(&releases),
            _ => output::table(
                [
                    "POSITION",
                    "RELEASED",
                    "RUN",
                    "CAPABILITY",
                    "HASH",
                    "APPROVAL",
                    "DECIDED BY",
                    "DECIDED",
                    "VERDICT",
                ],
                releases.iter().map(cells).map(
                    |[position, at, _, _, run, capability, hash, approval, by, _, decided, _, fault]| {
                        [
                            position,
                            at,
                            run,
                            capability,
                            hash,
                            approval,
                            by,
                            decided,
                            if fault.is_empty() { "ok".into() } else { fault },
                        ]
                    },
                ),
            ),
        };
        // The verdict is the exit code, even if nobody reads to the end.
        let faulty: Vec<_> = releases.iter().filter(|release| release.fault.is_some()).collect();
        ensure!(
            faulty.is_empty(),
            "{} of {} releases lack a sound approval, the first at position {}",
            faulty.len(),
            releases.len(),
            faulty[0].position
        );
        output::hint(format_args!("{} releases, each approved by a human", releases.len()));
        printed
    }
}

fn cells(release: &Release) -> [String; COLUMNS.len()] {
    fn or_blank(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let Release { position, released_at, owner, run_id, capability, argument_hash, decided_by, .. } = release;
    [
        position.to_string(),
        released_at.to_string(),
        owner.tenant_slot.to_string(),
        owner.subject.to_string(),
        run_id.to_string(),
        capability.to_string(),
        argument_hash.to_string(),
        or_blank(release.approval_id.as_ref()),
        or_blank(decided_by.as_ref().map(|it| &it.subject)),
        or_blank(decided_by.as_ref().map(|it| it.surface)),
        or_blank(release.decided_at),
        release.correlation_id.clone(),
        or_blank(release.fault),
    ]
}

fn to_csv(releases: &[Release]) -> anyhow::Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    csv.write_record(COLUMNS)?;
    for release in releases {
        csv.write_record(cells(release).map(|cell| inert(&output::plain(&cell))))?;
    }
    Ok(csv.into_inner()?)
}

/// Text that no spreadsheet takes for a formula, even one that splits cells at semicolons.
fn inert(cell: &str) -> String {
    let could_run = |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    cell.split(';')
        .map(|part| if could_run(part) { format!("'{part}") } else { part.into() })
        .collect::<Vec<_>>()
        .join(";")
}
