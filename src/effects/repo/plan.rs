//! From a file command to the fields that it changes.

use std::collections::BTreeMap;

use docket_contracts::repo::{
    AssignAgents, CommandType, UpdateTaskStatus, UpdateWorkplanStatus, WorkKind, WritebackIds,
};
use docket_contracts::{Code, Error};
use docket_projections::repo::{Accepted, Edit};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::worker::{members, params};
use crate::work::index::{Index, Item};
use crate::work::layout::AGENTS_FILE;

pub struct Plan {
    /// By path. A file that is already as it should be has none.
    pub edits: BTreeMap<String, Vec<Edit>>,
    pub subject: String,
    pub result: Map<String, Value>,
}

impl Plan {
    pub fn of(command: &Accepted, index: &Index) -> Result<Self, Error> {
        match command.kind {
            CommandType::UpdateTaskStatus => {
                let UpdateTaskStatus { task_id, status, blocking_reason, source_path } = params(command)?;
                let task = only(index, Some(WorkKind::Task), &task_id, source_path.as_deref())?;
                Self::set_status(index, task, &status, blocking_reason)
            }
            CommandType::UpdateWorkplanStatus => {
                let UpdateWorkplanStatus { workplan_id, status } = params(command)?;
                Self::set_status(
                    index,
                    only(index, Some(WorkKind::Workplan), &workplan_id, None)?,
                    &status,
                    None,
                )
            }
            CommandType::WritebackIds => Self::write_ids(index, params(command)?, command.force),
            _ => Ok(Self::assign(index, params(command)?)),
        }
    }

    fn set_status(
        index: &Index,
        item: &Item,
        status: &str,
        blocking_reason: Option<String>,
    ) -> Result<Self, Error> {
        let (vocabulary, record) = (index.vocabulary(item), item.record);
        let unknown = || {
            Code::Unprocessable
                .at("command.params.status", format!("must be one of {}", vocabulary.names().join(", ")))
        };
        let status =
            vocabulary.spelling(status).ok_or_else(|| unknown().with("allowed", vocabulary.names()))?;
        let previous = vocabulary.spelling(&record.status).unwrap_or(&record.status);

        let old_status = Some(record.status.clone()).filter(|old| !old.is_empty());
        let status_edit = (previous != status).then(|| edit(item, "status", old_status, status.into()));
        let reason =
            blocking_reason.filter(|new| new.trim() != record.blocking_reason.as_deref().unwrap_or_default());
        let reason_edit =
            reason.map(|new| edit(item, "blocking_reason", record.blocking_reason.clone(), new));
        Ok(Self {
            edits: [(item.path.into(), status_edit.into_iter().chain(reason_edit).collect())].into(),
            subject: format!("Set {} to {status}", record.id),
            result: members(
                json!({"canonical_id": record.id, "uuid": item.uuid, "status": status, "previous_status": previous, "source_path": item.path}),
            ),
        })
    }

    fn write_ids(
        index: &Index,
        WritebackIds { record_ref, uuid }: WritebackIds,
        force: bool,
    ) -> Result<Self, Error> {
        let items = match &record_ref {
            Some(name) => vec![only(index, None, name, None)?],
            None => index.items.iter().filter(|item| item.record.uuid.is_none()).collect(),
        };
        let (mut edits, mut written) = (BTreeMap::<_, Vec<_>>::new(), Map::new());
        for item in items {
            let (old, new) = (item.record.uuid.clone(), uuid.unwrap_or(item.uuid));
            let in_file = edits.entry(item.path.to_owned()).or_default();
            if old.as_deref().is_some_and(|old| Uuid::try_parse(old) == Ok(new)) {
                continue;
            }
            if old.is_some() && !force {
                return Err(Code::Conflict.because(format!(
                    "{} has another UUID written; only `force` replaces it",
                    item.record.id
                )));
            }
            if let Some(other) = uuid.and_then(|_| {
                index.items.iter().find(|other| other.uuid == new && !std::ptr::eq(*other, item))
            }) {
                return Err(Code::Conflict.because(format!("{} has that UUID", other.record.id)));
            }
            in_file.push(edit(
                item,
                item.file.role.uuid_field(item.record.kind == WorkKind::Task),
                old,
                new.to_string(),
            ));
            written.insert(item.record.id.clone(), json!(new));
        }
        let subject = match written.keys().collect::<Vec<_>>()[..] {
            [id] => format!("Write the UUID of {id}"),
            _ => format!("Write the UUIDs of {} records", written.len()),
        };
        Ok(Self { edits, subject, result: members(json!({"written": written})) })
    }

    fn assign(index: &Index, AssignAgents { coach, lead, director }: AssignAgents) -> Self {
        let (mut agents, mut edits) = (index.agents(), Vec::new());
        for (field, held, given) in [
            ("coach", &mut agents.coach, coach),
            ("lead", &mut agents.lead, lead),
            ("director", &mut agents.director, director),
        ] {
            if let Some(new) = given.map(|id| id.map(|id| id.to_string())).filter(|new| new != held) {
                edits.push(Edit {
                    record: None,
                    field: field.into(),
                    old: std::mem::replace(held, new.clone()),
                    new,
                });
            }
        }
        Self {
            edits: [(AGENTS_FILE.into(), edits)].into(),
            subject: "Assign agents".into(),
            result: members(json!({"agents": agents})),
        }
    }
}

fn edit(Item { record, .. }: &Item, field: &str, old: Option<String>, new: String) -> Edit {
    Edit { record: Some((record.id.clone(), record.occurrence)), field: field.into(), old, new: Some(new) }
}

/// The one record that a name stands for.
fn only<'a>(
    index: &'a Index,
    kind: Option<WorkKind>,
    name: &str,
    path: Option<&str>,
) -> Result<&'a Item<'a>, Error> {
    let is_meant = |item: &&Item| {
        kind.is_none_or(|kind| item.record.kind == kind)
            && path.is_none_or(|path| item.path == path.trim_start_matches("./"))
    };
    match index.named(name).filter(is_meant).collect::<Vec<_>>()[..] {
        [item] => Ok(item),
        [] => Err(Code::NotFound.because(format!(
            "no {} at HEAD has the id {name:.200}{}",
            kind.map_or("record", WorkKind::as_str),
            path.map(|path| format!(" in {path:.200}")).unwrap_or_default()
        ))),
        ref several => {
            let paths: Vec<_> = several.iter().map(|item| item.path).collect();
            Err(Code::Conflict
                .because(format!("{} records have the id {name:.200}, in {} and {}; change an id, or force a write to one source path", paths.len(), paths[0], paths[1]))
                .with("paths", paths))
        }
    }
}
