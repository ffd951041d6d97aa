use std::time::Duration;

use docket_contracts::Error;
use docket_contracts::artifacts::{Artifact, ArtifactText, Diff, DiffQuery, DiffSide};
use similar::TextDiff;

use super::rules;
use crate::families::kept::Shelf;
use crate::operation::*;

/// Past this, what is left is shown as removed and added: right, though not the shortest.
const SEARCH_TIME: Duration = Duration::from_secs(1);
/// Every line takes memory, however short it is.
const MOST_LINES: usize = 1_000_000;

pub struct DiffVersions(DiffQuery);

impl Operation for DiffVersions {
    const DESCRIPTOR: Descriptor = rules::read("artifacts.diff", "/hux/v1/artifacts/{id}/diff")
        .help("Compares two versions: by size and hash, and line by line if both are text.");

    type Params = DiffQuery;
    type Body = ();
    /// The position of the artifact's text, and the number and position of each version.
    type Outcome = (u64, [(u64, u64); 2]);
    type Reply = Typed<Diff>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Self::Outcome, Error> {
        let artifact = Artifact::find(decision, &self.0.id)?;
        let to = self.0.to.unwrap_or(artifact.state.facts.current_version);
        let side = |version| rules::bytes_at(&artifact.state, version, decision).map(|at| (version, at));
        let (to, from) = (side(to)?, side(self.0.from.unwrap_or(to.saturating_sub(1).max(1)))?);
        Ok((artifact.text.ok_or_else(rules::gone)?.0, [from, to]))
    }

    async fn present((text_at, [from, to]): Self::Outcome, reading: Reading) -> Result<Self::Reply, Error> {
        let text: ArtifactText = reading.text(text_at).await?.ok_or_else(rules::gone)?;
        let side = |version: u64| {
            let content = &text.versions[version as usize - 1].content_ref;
            DiffSide { version, bytes: content.bytes, hash: content.hash.clone() }
        };
        let turn = reading.services.diffs.clone().acquire_owned().await;
        let (old, new) = (
            reading.content(from.1).await?.ok_or_else(rules::gone)?,
            reading.content(to.1).await?.ok_or_else(rules::gone)?,
        );
        let compare = move || (unified((from.0, old.bytes()), (to.0, new.bytes())), turn);
        let unified = tokio::task::spawn_blocking(compare).await.expect("comparing does not panic").0;
        Ok(Typed(Diff { schema: Default::default(), from: side(from.0), to: side(to.0), unified }))
    }
}

/// As for `patch`, only a line feed ends a line. The library would end one at a carriage return too.
fn unified((from, old): (u64, &[u8]), (to, new): (u64, &[u8])) -> Option<String> {
    let lines = |bytes| {
        let is_short = memchr::memchr_iter(b'\n', bytes).count() <= MOST_LINES;
        let text = str::from_utf8(bytes).ok().filter(|text| is_short && !text.contains('\0'))?;
        Some(Vec::from_iter(text.split_inclusive('\n')))
    };
    let (old, new) = (lines(old)?, lines(new)?);
    let (diff, mut hunks) =
        (TextDiff::configure().timeout(SEARCH_TIME).diff_slices(&old, &new), String::new());
    for hunk in diff.unified_diff().iter_hunks() {
        hunks += &format!("{}\n", hunk.header());
        for line in hunk.iter_changes() {
            let end = if line.value().ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            hunks.extend([&line.tag().to_string(), line.value(), end]);
        }
    }
    Some(if hunks.is_empty() { hunks } else { format!("--- v{from}\n+++ v{to}\n{hunks}") })
}
