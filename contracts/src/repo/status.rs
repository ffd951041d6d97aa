//! The statuses of workplans and their tasks, and how any two statuses are compared.

vocabulary! {
    WorkKind { Workplan = "workplan", Task = "task" }
}

impl WorkKind {
    /// Each status with its spellings. Entries show the first.
    pub const fn statuses(self) -> &'static [&'static [&'static str]] {
        match self {
            Self::Workplan => &[
                &["proposed"],
                &["ready"],
                &["active"],
                &["blocked"],
                &["backlog"],
                &["finished", "done", "completed"],
                &["archived"],
            ],
            Self::Task => &[
                &["wait", "blocked", "waiting"],
                &["todo"],
                &["progress", "in_progress"],
                &["done"],
                &["cancel", "cancelled", "canceled"],
            ],
        }
    }

    /// The first spelling of a status.
    pub fn status(self, written: &str) -> Option<&'static str> {
        let written = fold_status(written);
        let spellings =
            self.statuses().iter().find(|spellings| spellings.iter().any(|it| fold_status(it) == written));
        spellings.map(|spellings| spellings[0])
    }
}

/// A status without its letter case and whatever separates its words.
pub fn fold_status(status: &str) -> String {
    let separates = |letter: &char| letter.is_whitespace() || "-_./'\u{2019}".contains(*letter);
    status.chars().filter(|letter| !separates(letter)).flat_map(char::to_lowercase).collect()
}
