//! The statuses that a record may have, and what each means.

use docket_contracts::repo::{WorkKind, fold_status};

use super::yaml::Fields;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Unstarted,
    UnderWay,
    Blocked,
    Done,
    Dropped,
    Unknown,
}

struct Status {
    name: String,
    folded: Vec<String>,
    phase: Phase,
}

pub struct Vocabulary(Vec<Status>);

impl Vocabulary {
    /// That of a workplan, or of a task in one.
    pub fn of_workplans(kind: WorkKind) -> Self {
        let status = |spellings: &&[&str]| Status {
            name: spellings[0].into(),
            folded: spellings.iter().map(|spelling| fold_status(spelling)).collect(),
            phase: match spellings[0] {
                "todo" | "proposed" | "ready" | "backlog" => Phase::Unstarted,
                "wait" | "blocked" => Phase::Blocked,
                "done" | "finished" | "archived" => Phase::Done,
                "cancel" => Phase::Dropped,
                _ => Phase::UnderWay,
            },
        };
        Self(kind.statuses().iter().map(status).collect())
    }

    /// That of a Backlog.md folder. Where the names do not say, the first status is unstarted, and the last
    /// that neither drops nor blocks a task is done.
    pub fn of_backlog(config: Option<&Fields>) -> Self {
        let listed = config.map(|config| config.list("statuses")).filter(|listed| !listed.is_empty());
        let names = listed.unwrap_or(vec!["To Do", "In Progress", "Done"]);
        let known = Self::of_workplans(WorkKind::Task);
        let drops = ["Won't Do", "Won't Fix", "Wontdo", "Wontfix", "Rejected", "Dropped", "Duplicate"]
            .map(fold_status);
        let by_name =
            |name: &&str| if drops.contains(&fold_status(name)) { Phase::Dropped } else { known.phase(name) };
        let phases: Vec<_> = names.iter().map(by_name).collect();
        let done = phases
            .iter()
            .rposition(|phase| !matches!(phase, Phase::Dropped | Phase::Blocked))
            .filter(|_| !phases.contains(&Phase::Done));
        let status = |(index, name): (usize, &&str)| Status {
            name: (*name).into(),
            folded: vec![fold_status(name)],
            phase: match phases[index] {
                Phase::Unknown if index == 0 => Phase::Unstarted,
                Phase::Unknown if Some(index) == done => Phase::Done,
                Phase::Unknown => Phase::UnderWay,
                known => known,
            },
        };
        Self(names.iter().enumerate().map(status).collect())
    }

    fn find(&self, written: &str) -> Option<&Status> {
        let exact = self.0.iter().find(|status| status.name == written);
        exact.or_else(|| {
            let folded = fold_status(written);
            self.0.iter().find(|status| status.folded.contains(&folded))
        })
    }

    /// The spelling that entries show and writes use.
    pub fn spelling(&self, written: &str) -> Option<&str> {
        self.find(written).map(|status| &*status.name)
    }

    pub(super) fn phase(&self, written: &str) -> Phase {
        self.find(written).map_or(Phase::Unknown, |status| status.phase)
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.iter().map(|status| &*status.name).collect()
    }
}
