//! What is wrong with a commit's work files.

use std::hash::Hash;

use docket_contracts::repo::{Finding, FindingRule};
use foldhash::HashMap;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use uuid::Uuid;

use super::index::{Index, Item};
use super::layout::{Role, Shelf};
use super::vocabulary::Phase;
use crate::operation::scrub::cleaned;

/// How many ids or paths a message lists.
const MOST_NAMED: usize = 5;

/// An open finding. Its id follows from what it is about, so it is the same each time that it is found.
pub fn finding(
    repo: Uuid,
    rule: FindingRule,
    (path, line): (&str, usize),
    about: &str,
    message: String,
) -> Finding {
    let id = Uuid::new_v5(&repo, format!("{rule}\n{path}\n{about}").as_bytes());
    Finding {
        id,
        rule,
        severity: rule.severity(),
        path: path.to_owned(),
        line: line.max(1),
        message,
        open: true,
    }
}

pub(super) fn all(index: &Index) -> Vec<Finding> {
    let mut found = Found { index, findings: Vec::new() };
    found.in_files();
    found.doubled(FindingRule::DuplicateId, |item| &*item.key, |item| format!("the id {}", item.record.id));
    found.doubled(FindingRule::DuplicateUuid, |item| item.uuid, |item| format!("the UUID {}", item.uuid));
    index.items.iter().for_each(|item| found.in_item(item));
    found.unfinished_children();
    found.cycles();
    found.findings
}

struct Found<'a> {
    index: &'a Index<'a>,
    findings: Vec<Finding>,
}

impl<'a> Found<'a> {
    fn add(&mut self, rule: FindingRule, item: &Item, line: usize, message: String) {
        let about = format!("{}\n{}", item.record.id, item.record.occurrence);
        self.findings.push(finding(self.index.repo, rule, (item.path, line), &about, message));
    }

    fn in_files(&mut self) {
        let repo = self.index.repo;
        for (path, file) in self.index.files {
            let flaw = file.parsed.flaw.as_ref();
            self.findings.extend(flaw.map(|it| {
                finding(repo, FindingRule::Unparseable, (path, it.line), "", cleaned(&it.message))
            }));
            for (nth, line) in file.parsed.without_id.iter().enumerate() {
                let message = "this has no `id`, so it is not indexed".into();
                self.findings.push(finding(
                    repo,
                    FindingRule::MissingId,
                    (path, *line),
                    &nth.to_string(),
                    message,
                ));
            }
        }
    }

    /// Each of those that share a value gets a finding, so that none of their files is written to.
    fn doubled<T: Hash + Eq>(
        &mut self,
        rule: FindingRule,
        value: impl Fn(&'a Item) -> T,
        name: impl Fn(&Item) -> String,
    ) {
        let mut holders = HashMap::<T, Vec<&Item>>::default();
        self.index.items.iter().for_each(|item| holders.entry(value(item)).or_default().push(item));
        for items in holders.into_values().filter(|items| items.len() > 1) {
            for (nth, item) in items.iter().enumerate() {
                let others = items[..nth]
                    .iter()
                    .chain(&items[nth + 1..])
                    .map(|it| format!("{}:{}", it.path, it.record.lines[0]));
                self.add(
                    rule,
                    item,
                    item.record.lines[0],
                    format!("{} is also at {}", name(item), some_of(others)),
                );
            }
        }
    }

    fn in_item(&mut self, item: &Item) {
        let (index, id, [_, status_line, dependencies_line]) =
            (self.index, &item.record.id, item.record.lines);
        // Backlog.md gives drafts a status that no config lists.
        let is_draft =
            item.file.role == Role::Task(Shelf::Aside) && item.record.status.eq_ignore_ascii_case("draft");
        if item.phase == Phase::Unknown && !is_draft {
            let known = index.vocabulary(item).names().join(", ");
            let message =
                format!("{id} has the status {:?}, which is not one of {known}", item.record.status);
            self.add(FindingRule::UnknownStatus, item, status_line, message);
        }
        let mut missing =
            item.record.depends_on.iter().filter(|it| index.position(it).is_none()).cloned().peekable();
        if missing.peek().is_some() {
            let message = format!("{id} depends on {}, which is not in this repository", some_of(missing));
            self.add(FindingRule::MissingDependency, item, dependencies_line, message);
        }
        if item.phase == Phase::Blocked
            && !item.record.depends_on.is_empty()
            && index.dependencies_are_done(item)
        {
            self.add(
                FindingRule::BlockedByFinishedWork,
                item,
                status_line,
                format!("{id} is blocked, yet all that it depends on is done"),
            );
        }
    }

    fn unfinished_children(&mut self) {
        let (index, mut open) = (self.index, HashMap::<usize, Vec<String>>::default());
        let is_open = |it: &&Item| {
            matches!(it.phase, Phase::Unstarted | Phase::UnderWay | Phase::Blocked)
                && it.file.role != Role::Task(Shelf::Aside)
                && !it.file.is_archived_workplan()
        };
        for child in index.items.iter().filter(is_open) {
            let parent = child.record.parent_id.as_deref().and_then(|id| index.position(id));
            if let Some(parent) = parent.filter(|at| index.items[*at].phase == Phase::Done) {
                open.entry(parent).or_default().push(child.record.id.clone());
            }
        }
        for (parent, children) in open {
            let parent = &index.items[parent];
            let message = format!(
                "{} is finished, yet has open work: {}",
                parent.record.id,
                some_of(children.into_iter())
            );
            self.add(FindingRule::FinishedWithOpenTasks, parent, parent.record.lines[1], message);
        }
    }

    fn cycles(&mut self) {
        let index = self.index;
        let edges = index.items.iter().enumerate().flat_map(|(from, item)| {
            item.record
                .depends_on
                .iter()
                .filter_map(move |id| Some((from as u32, index.position(id)? as u32)))
        });
        let graph = DiGraph::<(), ()>::from_edges(edges);
        for mut cycle in kosaraju_scc(&graph)
            .into_iter()
            .filter(|nodes| nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]))
        {
            cycle.sort_unstable();
            let items = cycle.iter().map(|node| &index.items[node.index()]);
            let members = some_of(items.clone().map(|item| item.record.id.clone()));
            for item in items {
                let message = format!("{} depends on itself, through {members}", item.record.id);
                self.add(FindingRule::DependencyCycle, item, item.record.lines[2], message);
            }
        }
    }
}

fn some_of(mut names: impl Iterator<Item = String>) -> String {
    let listed = names.by_ref().take(MOST_NAMED).collect::<Vec<_>>().join(", ");
    if names.next().is_some() { listed + " and more" } else { listed }
}
