//! From the work files of one commit to its entries and findings.

use std::collections::BTreeMap;

use docket_contracts::repo::{Agents, Classification, Finding, WorkEntry, WorkKind};
use docket_projections::repo::Place;
use foldhash::{HashMap, HashSet};
use serde_json::Value;
use uuid::Uuid;

use super::file::{Record, WorkFile};
use super::findings;
use super::layout::{AGENTS_FILE, CLASSIFICATION_FILE, Role, Shelf, config_of};
use super::vocabulary::{Phase, Vocabulary};
use super::yaml::{Fields, Node};
use crate::operation::scrub::{self, cleaned};

pub use super::findings::finding;

pub struct File {
    pub role: Role,
    pub mode: String,
    pub blob: String,
    pub parsed: WorkFile,
}

impl File {
    /// Archiving a workplan is how its open work is put aside.
    pub(super) fn is_archived_workplan(&self) -> bool {
        let head = self.parsed.records.first().filter(|_| self.role == Role::Workplan);
        head.is_some_and(|workplan| workplan.status.eq_ignore_ascii_case("archived"))
    }
}

/// By path.
pub type Files = BTreeMap<String, File>;

/// A record that the index shows.
pub struct Item<'a> {
    pub path: &'a str,
    pub file: &'a File,
    pub record: &'a Record,
    pub uuid: Uuid,
    pub(super) phase: Phase,
    /// The id in lower case.
    pub(super) key: String,
}

impl Item<'_> {
    pub fn place(&self) -> Place {
        Place { id: self.record.id.clone(), path: self.path.to_owned(), occurrence: self.record.occurrence }
    }
}

pub struct Index<'a> {
    pub(super) repo: Uuid,
    pub(super) files: &'a Files,
    pub items: Vec<Item<'a>>,
    /// From an id in lower case to the first item that has it.
    by_id: HashMap<String, usize>,
    /// Those of workplans, of their tasks, and of the two Backlog.md folders.
    vocabularies: [Vocabulary; 4],
}

impl<'a> Index<'a> {
    pub fn new(repo: Uuid, files: &'a Files) -> Self {
        let of_backlog =
            |root| Vocabulary::of_backlog(files.get(config_of(root)).map(|file| &file.parsed.settings));
        let [plans, tasks] = [WorkKind::Workplan, WorkKind::Task].map(Vocabulary::of_workplans);
        let vocabularies = [plans, tasks, of_backlog("backlog"), of_backlog(".backlog")];
        let mut index = Self { repo, files, items: Vec::new(), by_id: HashMap::default(), vocabularies };

        let records = || {
            files.iter().flat_map(|(path, file)| {
                file.parsed.records.iter().map(move |record| (&**path, file, record))
            })
        };
        let is_aside = |file: &File| file.role == Role::Task(Shelf::Aside);
        let live: HashSet<_> = records()
            .filter(|(_, file, _)| !is_aside(file))
            .map(|(_, _, record)| record.id.to_lowercase())
            .collect();
        for (path, file, record) in records() {
            let key = record.id.to_lowercase();
            if is_aside(file) && live.contains(&key) {
                continue;
            }
            let is_first = *index.by_id.entry(key.clone()).or_insert(index.items.len()) == index.items.len();
            let uuid = record
                .uuid
                .as_deref()
                .and_then(|written| Uuid::try_parse(written).ok())
                .unwrap_or_else(|| match is_first {
                    true => Uuid::new_v5(&repo, key.as_bytes()),
                    false => Uuid::new_v5(&repo, format!("{key}\n{path}\n{}", record.occurrence).as_bytes()),
                });
            let mut item = Item { path, file, record, uuid, phase: Phase::Unknown, key };
            item.phase = index.vocabulary(&item).phase(&record.status);
            index.items.push(item);
        }
        index
    }

    pub fn vocabulary(&self, item: &Item) -> &Vocabulary {
        match item.file.role {
            Role::Workplan => &self.vocabularies[usize::from(item.record.kind == WorkKind::Task)],
            _ => &self.vocabularies[2 + usize::from(item.path.starts_with('.'))],
        }
    }

    pub(super) fn position(&self, id: &str) -> Option<usize> {
        self.by_id.get(&id.to_lowercase()).copied()
    }

    /// The items that have that id or UUID.
    pub fn named(&self, name: &str) -> impl Iterator<Item = &Item<'a>> {
        let (key, uuid) = (name.to_lowercase(), Uuid::try_parse(name).ok());
        self.items.iter().filter(move |item| item.key == key || Some(item.uuid) == uuid)
    }

    pub(super) fn dependencies_are_done(&self, item: &Item) -> bool {
        item.record
            .depends_on
            .iter()
            .all(|id| self.position(id).is_some_and(|at| self.items[at].phase == Phase::Done))
    }

    pub fn entry(&self, item: &Item) -> WorkEntry {
        let Item { record, phase, file, .. } = item;
        let is_in_play = !matches!(file.role, Role::Task(Shelf::Aside | Shelf::Completed))
            && !matches!(phase, Phase::Done | Phase::Dropped)
            && !file.is_archived_workplan();
        WorkEntry {
            uuid: item.uuid,
            canonical_id: record.id.clone(),
            kind: record.kind,
            title: record.title.clone(),
            status: self.vocabulary(item).spelling(&record.status).unwrap_or(&record.status).to_owned(),
            priority: record.priority.clone(),
            parent_id: record.parent_id.clone(),
            depends_on: record.depends_on.clone(),
            blocking_reason: record.blocking_reason.clone(),
            ready: is_in_play
                && record.kind == WorkKind::Task
                && *phase == Phase::Unstarted
                && self.dependencies_are_done(item),
            stalled: is_in_play && (*phase == Phase::Blocked || record.blocking_reason.is_some()),
            source_path: item.path.to_owned(),
            content_hash: file.parsed.content_hash.clone(),
        }
    }

    /// All but those about the work tree.
    pub fn findings(&self) -> Vec<Finding> {
        findings::all(self)
    }

    fn settings(&self, path: &str) -> Option<&Fields> {
        self.files.get(path).map(|file| &file.parsed.settings)
    }

    pub fn backlog_statuses(&self) -> Vec<String> {
        let is_used = |(root, _): &(&str, _)| self.files.keys().any(|path| path.starts_with(root));
        let in_use = ["backlog/", ".backlog/"].into_iter().zip(&self.vocabularies[2..]).find(is_used);
        in_use.into_iter().flat_map(|(_, vocabulary)| vocabulary.names()).map(String::from).collect()
    }

    pub fn classification(&self) -> Option<Classification> {
        match to_json(&self.settings(CLASSIFICATION_FILE)?.get("repo_classification")?.value) {
            Value::Object(classification) => Some(classification),
            _ => None,
        }
    }

    pub fn agents(&self) -> Agents {
        let role = |name| self.settings(AGENTS_FILE)?.text(name).map(cleaned);
        Agents { coach: role("coach"), lead: role("lead"), director: role("director") }
    }
}

fn to_json(node: &Node) -> Value {
    match node {
        Node::Null => Value::Null,
        Node::Text(text) => cleaned(text).into(),
        Node::List(items) => items.iter().map(to_json).collect(),
        Node::Map(fields) => {
            let member = |key: &str, value| {
                (cleaned(key), if scrub::names_a_secret(key) { "[redacted]".into() } else { to_json(value) })
            };
            Value::Object(fields.0.iter().map(|field| member(&field.key, &field.value)).collect())
        }
    }
}
