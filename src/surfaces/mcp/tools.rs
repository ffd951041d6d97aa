//! The tools, read off the catalog, and the request that each call stands for.

use std::sync::LazyLock;

use anyhow::Context;
use bytes::Bytes;
use docket_contracts::access::OwnKey;
use docket_contracts::repo::CommandType;
use hyper::Request;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rmcp::model::ToolAnnotations;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::families::repo::Submit;
use crate::operation::{Descriptor, Method, Operation, new_uuid};
use crate::pipeline::{Catalog, Entry};

/// Each tool's name and its operation. None is for humans only, whatever key a model is given.
const OPERATIONS: &[(&str, &str)] = &[
    ("list_repos", "ListRepositories"),
    ("get_repo", "GetRepository"),
    ("list_work", "ListAllWorkRecords"),
    ("get_work", "GetWorkRecord"),
    ("list_findings", "ListFindings"),
    ("get_signals", "GetSignals"),
    ("remember", "memory.create"),
    ("search_memory", "memory.retrieve"),
    ("create_artifact", "artifacts.create"),
    ("add_artifact_version", "artifacts.add_version"),
    ("add_source", "sources.create"),
    ("add_passage", "passages.create"),
    ("add_citation", "citations.create"),
    ("create_notebook", "notebooks.create"),
];

const COMMANDS: &[(&str, CommandType, &str)] = &[
    (
        "update_task_status",
        CommandType::UpdateTaskStatus,
        "Sets a task's status, in a commit that changes nothing else.",
    ),
    (
        "update_workplan_status",
        CommandType::UpdateWorkplanStatus,
        "Sets a workplan's status, in a commit that changes nothing else.",
    ),
    (
        "reconcile",
        CommandType::Reconcile,
        "Brings a repository's work index up to its HEAD, and looks for problems.",
    ),
    ("rebuild_index", CommandType::RebuildIndex, "Indexes a repository's work from nothing."),
    (
        "writeback_ids",
        CommandType::WritebackIds,
        "Writes UUIDs into the workplans and tasks that lack one, in a commit.",
    ),
    (
        "assign_agents",
        CommandType::AssignAgents,
        "Names a repository's coach, lead and director, in a commit.",
    ),
    (
        "register_repo",
        CommandType::Register,
        "Registers a repository. Follow it with set_host_path and reconcile.",
    ),
    ("set_host_path", CommandType::SetHostPath, "Says where a repository's checkout is."),
    ("set_lifecycle", CommandType::SetLifecycle, "Sets a repository's lifecycle."),
];

pub static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    let Catalog(entries) = Catalog::standard();
    let of_operation = |(name, action): &(&'static str, &str)| {
        Tool::of_operation(
            name,
            entries.iter().find(|it| it.descriptor.action == *action).expect("it is in the catalog"),
        )
    };
    OPERATIONS.iter().map(of_operation).chain(COMMANDS.iter().map(Tool::of_command)).collect()
});

pub struct Tool {
    pub shown: rmcp::model::Tool,
    descriptor: Descriptor,
    command: Option<CommandType>,
}

fn generator() -> schemars::SchemaGenerator {
    SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator()
}

fn text_field(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

impl Tool {
    fn of_operation(name: &'static str, Entry { descriptor, shapes, .. }: &Entry) -> Self {
        let revision = descriptor
            .if_match
            .map(|it| json!({"properties": {"revision": {"type": "integer", "description": it}}}));
        // The two routes share a body, whose schema so cannot say this.
        let needed: &[_] = match descriptor.action {
            "artifacts.create" => &["title", "content"],
            "artifacts.add_version" => &["revision", "content"],
            _ => &[],
        };
        let parts = [shapes.params, shapes.body].map(|shape| shape(&mut generator()).to_value());
        Self::new(
            (name, descriptor.help),
            *descriptor,
            None,
            parts.into_iter().chain(revision).chain([json!({"required": needed})]),
        )
    }

    fn of_command((name, kind, help): &(&'static str, CommandType, &'static str)) -> Self {
        let repo = json!({"required": ["repo"], "properties": {
            "repo": text_field("A slug or a UUID."), "expected_head_sha": text_field("Refuses the command if HEAD is another commit."),
        }});
        let reason = json!({"properties": {"reason": text_field("Why, for the human who approves it and for any commit.")}});
        let parts = Some(repo).filter(|_| *kind != CommandType::Register).into_iter();
        Self::new(
            (name, help),
            Submit::DESCRIPTOR,
            Some(*kind),
            parts.chain([kind.params_schema(&mut generator()).to_value(), reason]),
        )
    }

    /// Its arguments are the members of all the `parts`, side by side.
    fn new(
        (name, help): (&'static str, &'static str),
        descriptor: Descriptor,
        command: Option<CommandType>,
        parts: impl Iterator<Item = Value>,
    ) -> Self {
        let (mut properties, mut required, reads) =
            (Map::new(), Vec::new(), descriptor.method == Method::Get);
        for part in parts {
            properties.extend(part["properties"].as_object().cloned().unwrap_or_default());
            required.extend(part["required"].as_array().cloned().unwrap_or_default());
        }
        properties.extend((!reads).then(|| {
            ("idempotency_key".into(), text_field("A repeat under the same key has no second effect."))
        }));
        let schema =
            rmcp::model::object(json!({"type": "object", "properties": properties, "required": required}));
        let annotations = ToolAnnotations::new().read_only(reads).open_world(false);
        Self { shown: rmcp::model::Tool::new(name, help, schema).annotate(annotations), descriptor, command }
    }

    pub fn is_for(&self, OwnKey { key, actions }: &OwnKey) -> bool {
        actions.iter().any(|it| it == self.descriptor.action)
            && self.command.is_none_or(|kind| key.has(kind.scope()))
    }

    pub fn request(&self, mut arguments: Map<String, Value>) -> anyhow::Result<Request<Bytes>> {
        let plain = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let mut take = |name: &str| arguments.remove(name).filter(|value| !value.is_null());
        let mut request = Request::builder().method(self.descriptor.method.as_str());
        if let Some(revision) = self.descriptor.if_match.and_then(|_| take("revision")) {
            request = request.header("If-Match", plain(revision));
        }
        let in_path = self.descriptor.path.split(['{', '}']).skip(1).step_by(2).map(|name| {
            let value = take(name).with_context(|| format!("{name}: it is required"))?;
            Ok(utf8_percent_encode(&plain(value), NON_ALPHANUMERIC).to_string())
        });
        let path =
            self.descriptor.fill(in_path.collect::<anyhow::Result<Vec<_>>>()?.iter().map(String::as_str));

        let body = if let Some(kind) = self.command {
            let repo = take("repo")
                .map(plain)
                .map(|repo| json!({if Uuid::try_parse(&repo).is_ok() { "uuid" } else { "slug" }: repo}));
            let (key, head, reason) = (
                take("idempotency_key").unwrap_or(json!(new_uuid())),
                take("expected_head_sha"),
                take("reason"),
            );
            json!({"command": {"type": kind, "repo": repo, "idempotency_key": key, "expected_head_sha": head, "reason": reason, "params": arguments}})
        } else if self.descriptor.method == Method::Get {
            let given = arguments
                .into_iter()
                .filter(|(_, value)| !value.is_null())
                .map(|(name, value)| (name, plain(value)));
            return Ok(request
                .uri(format!("{path}?{}", serde_urlencoded::to_string(Vec::from_iter(given))?))
                .body(Bytes::new())?);
        } else {
            arguments.into()
        };
        Ok(request.uri(path).body(body.to_string().into())?)
    }
}
