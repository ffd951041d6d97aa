//! Which of a repository's files are work files, by their paths.

pub const AGENTS_FILE: &str = ".repo-agents.yaml";
pub const CLASSIFICATION_FILE: &str = ".repo-classification.yaml";

/// Every work file is one of these, or under one.
pub const ROOTS: [&str; 5] = ["workplans", "backlog", ".backlog", AGENTS_FILE, CLASSIFICATION_FILE];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Workplan,
    /// One task, as Backlog.md keeps them.
    Task(Shelf),
    /// A file that is all YAML.
    Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelf {
    Open,
    Completed,
    /// A draft, or in the archive. It gives way to a task with the same id on another shelf.
    Aside,
}

impl Role {
    pub fn of(path: &str) -> Option<Self> {
        let name = path.rsplit('/').next()?.to_ascii_lowercase();
        let is_markdown = name.ends_with(".md");
        match path.splitn(4, '/').collect::<Vec<_>>()[..] {
            [AGENTS_FILE | CLASSIFICATION_FILE] | ["backlog" | ".backlog", "config.yml"] => {
                Some(Self::Settings)
            }
            _ if !is_markdown => None,
            ["workplans", _, ..] if name != "readme.md" => Some(Self::Workplan),
            ["backlog" | ".backlog", ref rest @ ..] => match rest {
                ["tasks", _, ..] => Some(Self::Task(Shelf::Open)),
                ["completed", _, ..] => Some(Self::Task(Shelf::Completed)),
                ["drafts", _, ..] | ["archive", "tasks" | "drafts", _] => Some(Self::Task(Shelf::Aside)),
                _ => None,
            },
            _ => None,
        }
    }

    /// The field that holds a record's UUID.
    pub fn uuid_field(self, is_task: bool) -> &'static str {
        match self {
            Self::Workplan if is_task => "state_hub_task_id",
            Self::Workplan => "state_hub_workstream_id",
            _ => "uuid",
        }
    }
}

/// The settings that govern a Backlog.md task.
pub fn config_of(task_path: &str) -> &'static str {
    if task_path.starts_with('.') { ".backlog/config.yml" } else { "backlog/config.yml" }
}
