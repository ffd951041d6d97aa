//! Holds `schemas/`, `examples/`, `flags.json` and `surface.txt` to the types and to each other.
//!
//! With `UPDATE_CONTRACTS=1` these tests write the generated files. They still refuse a breaking change.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use docket_contracts::cards::Card;
use docket_contracts::kept::{Changes, Kept, New, Shown};
use docket_contracts::{
    access, activity, artifacts, autonomy, error, foundation, log, memory, privacy, projects, repo, research,
};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

struct Shape {
    name: &'static str,
    is_request: bool,
    schema: Value,
    parse: fn(&str) -> serde_json::Result<()>,
}

fn shape<T: JsonSchema + DeserializeOwned>(name: &'static str) -> Shape {
    let is_request = name.contains(".new_") || name.contains("_changes.");
    let settings = if is_request {
        SchemaSettings::draft2020_12()
    } else {
        SchemaSettings::draft2020_12().for_serialize()
    };
    let schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    Shape {
        name,
        is_request,
        schema,
        parse: |text| serde_json::from_value::<T>(serde_json::from_str(text)?).map(drop),
    }
}

fn shapes() -> Vec<Shape> {
    vec![
        shape::<error::ErrorReply>("hux.error.v1"),
        shape::<foundation::Capabilities>("hux.capabilities.v1"),
        shape::<foundation::Manifest>("hux.manifest.v1"),
        shape::<foundation::AuditOutcome>("hux.audit_outcome.v1"),
        shape::<activity::NewEvent>("hux.new_event.v1"),
        shape::<activity::NewEvents>("hux.new_events.v1"),
        shape::<activity::Event>("hux.event.v1"),
        shape::<activity::EventBatch>("hux.event_batch.v1"),
        shape::<activity::EventPage>("hux.event_page.v1"),
        shape::<autonomy::Terms>("hux.new_policy.v1"),
        shape::<autonomy::Policy>("hux.policy.v1"),
        shape::<autonomy::Rules>("hux.rules.v1"),
        shape::<access::NewSession>("admin.new_session.v1"),
        shape::<access::SessionLink>("admin.session_link.v1"),
        shape::<log::Volume>("admin.volume.v1"),
        shape::<access::OwnKey>("admin.own_key.v1"),
        shape::<autonomy::Ceiling>("hux.tenant_policy.v1"),
        shape::<autonomy::NewApproval>("hux.new_approval.v1"),
        shape::<autonomy::NewDecision>("hux.new_decision.v1"),
        shape::<autonomy::Approval>("hux.approval.v1"),
        shape::<autonomy::NewCall>("hux.new_call.v1"),
        shape::<autonomy::Verdict>("hux.gate_decision.v1"),
        shape::<autonomy::Usage>("hux.new_usage.v1"),
        shape::<autonomy::BudgetState>("hux.budget_state.v1"),
        shape::<autonomy::Run>("hux.run.v1"),
        shape::<autonomy::NewStop>("hux.new_stop.v1"),
        shape::<autonomy::Receipt>("hux.cancellation_receipt.v1"),
        shape::<New<memory::MemoryTerms, memory::MemoryText>>("hux.new_memory.v1"),
        shape::<Shown<memory::Memory, memory::MemoryText>>("hux.memory.v1"),
        shape::<memory::MemoryChange>("hux.memory_changes.v1"),
        shape::<privacy::PrivacyTerms>("hux.new_privacy_policy.v1"),
        shape::<privacy::PrivacyPolicy>("hux.privacy_policy.v1"),
        shape::<Kept<privacy::Erasure>>("hux.erasure_receipt.v1"),
        shape::<privacy::OwnerExport>("hux.privacy_export.v1"),
        shape::<projects::NewConversation>("hux.new_conversation.v1"),
        shape::<projects::ShownConversation>("hux.conversation.v1"),
        shape::<Changes<projects::Conversation, projects::ConversationText>>("hux.conversation_changes.v1"),
        shape::<projects::NewBranch>("hux.new_branch.v1"),
        shape::<projects::Lineage>("hux.lineage.v1"),
        shape::<artifacts::NewVersion>("hux.new_artifact.v1"),
        shape::<Shown<artifacts::Artifact, artifacts::ArtifactText>>("hux.artifact.v1"),
        shape::<artifacts::ArtifactChange>("hux.artifact_changes.v1"),
        shape::<artifacts::Promotion>("hux.new_promotion.v1"),
        shape::<artifacts::Diff>("hux.artifact_diff.v1"),
        shape::<New<projects::Project, projects::ProjectText>>("hux.new_project.v1"),
        shape::<Shown<projects::Project, projects::ProjectText>>("hux.project.v1"),
        shape::<Changes<projects::Project, projects::ProjectText>>("hux.project_changes.v1"),
        shape::<New<research::Source, research::SourceText>>("hux.new_source.v1"),
        shape::<Shown<research::Source, research::SourceText>>("hux.source.v1"),
        shape::<Changes<research::Source, research::SourceText>>("hux.source_changes.v1"),
        shape::<New<research::Passage, research::PassageText>>("hux.new_passage.v1"),
        shape::<Shown<research::Passage, research::PassageText>>("hux.passage.v1"),
        shape::<Changes<research::Passage, research::PassageText>>("hux.passage_changes.v1"),
        shape::<New<research::Citation, research::CitationText>>("hux.new_citation.v1"),
        shape::<Shown<research::Citation, research::CitationText>>("hux.citation.v1"),
        shape::<Changes<research::Citation, research::CitationText>>("hux.citation_changes.v1"),
        shape::<New<research::Notebook, research::NotebookText>>("hux.new_notebook.v1"),
        shape::<Shown<research::Notebook, research::NotebookText>>("hux.notebook.v1"),
        shape::<Changes<research::Notebook, research::NotebookText>>("hux.notebook_changes.v1"),
        shape::<repo::Envelope>("repo.envelope.v0"),
        shape::<repo::Failure>("repo.failure.v0"),
        shape::<repo::CommandRequest>("repo.new_command.v0"),
        shape::<repo::CommandReport>("repo.command.v0"),
        shape::<repo::Repository>("repo.repository.v0"),
        shape::<repo::Revision>("repo.revision.v0"),
        shape::<repo::WorkRecord>("repo.work_record.v0"),
        shape::<repo::Finding>("repo.finding.v0"),
        shape::<repo::Signals>("repo.signals.v0"),
        shape::<repo::RepoEvent>("repo.event.v0"),
        shape::<access::NewKey>("admin.new_key.v1"),
        shape::<access::Key>("admin.key.v1"),
        shape::<access::IssuedKey>("admin.issued_key.v1"),
        shape::<access::RotatedKey>("admin.rotated_key.v1"),
        shape::<log::Proof>("admin.proof.v1"),
        shape::<log::Status>("admin.status.v1"),
        shape::<log::LogRecord>("admin.record.v1"),
        shape::<log::Replay>("admin.replay.v1"),
    ]
}

fn path(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn assert_current(name: &str, generated: &str) {
    if std::env::var_os("UPDATE_CONTRACTS").is_some() {
        fs::write(path(name), generated).unwrap();
    }
    assert!(read(name) == generated, "{name} is out of date; run this test with UPDATE_CONTRACTS=1");
}

#[test]
fn each_type_has_its_schema_and_an_example_that_fits() {
    for Shape { name, schema, parse, .. } in shapes() {
        assert_current(&format!("schemas/{name}.json"), &format!("{schema:#}\n"));
        let example = read(&format!("examples/{name}.json"));
        jsonschema::validate(&schema, &serde_json::from_str(&example).unwrap())
            .unwrap_or_else(|error| panic!("{name}: {error}"));
        parse(&example).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
    for folder in ["schemas", "examples"] {
        assert_eq!(
            fs::read_dir(path(folder)).unwrap().count(),
            shapes().len(),
            "{folder} has a file with no type"
        );
    }
}

#[test]
fn flags_json_describes_the_cards() {
    let flags: Value = serde_json::from_str(&read("flags.json")).unwrap();
    let listed: Vec<_> = flags["cards"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["card"], it["requires"], it["reserved"], it["default"]]))
        .collect();
    let actual: Vec<_> =
        Card::ALL.iter().map(|card| json!([card, card.requires(), card.is_reserved(), false])).collect();
    assert_eq!(listed, actual);
}

/// What a program may rely on: each field's types, its values, and whether it must be there.
fn schema_facts(root: &Value, schema: &Value, place: &str, facts: &mut BTreeSet<String>) {
    let list = |key: &str| {
        schema[key].as_array().cloned().unwrap_or_else(|| schema.get(key).cloned().into_iter().collect())
    };
    if let Some(target) = schema["$ref"].as_str() {
        schema_facts(root, root.pointer(&target[1..]).unwrap(), place, facts);
    }
    for branch in [list("anyOf"), list("oneOf")].concat() {
        schema_facts(root, &branch, place, facts);
    }
    facts.extend(list("type").iter().map(|kind| format!("{place} is {}", kind.as_str().unwrap())));
    facts
        .extend([list("enum"), list("const")].concat().iter().map(|value| format!("{place} may be {value}")));
    facts.extend(
        list("required").iter().map(|field| format!("{place}.{} is required", field.as_str().unwrap())),
    );
    for (field, schema) in schema["properties"].as_object().into_iter().flatten() {
        schema_facts(root, schema, &format!("{place}.{field}"), facts);
    }
    if let Some(items) = schema.get("items") {
        schema_facts(root, items, &format!("{place}[]"), facts);
    }
}

fn example_facts(example: &Value, place: &str, facts: &mut BTreeSet<String>) {
    match example {
        Value::Object(fields) => {
            fields.iter().for_each(|(field, value)| example_facts(value, &format!("{place}.{field}"), facts))
        }
        Value::Array(items) => {
            items.iter().for_each(|item| example_facts(item, &format!("{place}[]"), facts))
        }
        Value::Null => {}
        Value::Bool(_) => facts.extend([format!("{place} shows boolean")]),
        Value::Number(_) => facts.extend([format!("{place} shows number")]),
        Value::String(_) => facts.extend([format!("{place} shows string")]),
    }
}

/// The changes that would break a program that was written against `before`.
fn breaks(before: &BTreeSet<String>, after: &BTreeSet<String>, requests: &[&str]) -> Vec<String> {
    let in_request = |fact: &str| requests.iter().any(|name| fact.starts_with(name));
    let was_there = |place: &str| before.iter().any(|fact| fact.starts_with(&format!("{place} ")));
    let lost = before.difference(after).filter(|fact| !(in_request(fact) && fact.ends_with(" is required")));
    let imposed = after.difference(before).filter(|fact| match fact.rsplit_once(" is ") {
        Some((place, "required")) => in_request(fact) && was_there(place.rsplit_once('.').unwrap().0),
        Some((place, _)) => !in_request(fact) && was_there(place),
        None => false,
    });
    lost.map(|fact| format!("no longer: {fact}"))
        .chain(imposed.map(|fact| format!("newly: {fact}")))
        .collect()
}

#[test]
fn the_contract_only_grows() {
    let (shapes, mut facts) = (shapes(), BTreeSet::new());
    for Shape { name, schema, .. } in &shapes {
        schema_facts(schema, schema, &format!("{name}:"), &mut facts);
        example_facts(
            &serde_json::from_str(&read(&format!("examples/{name}.json"))).unwrap(),
            &format!("{name}:"),
            &mut facts,
        );
    }
    let requests: Vec<_> = shapes.iter().filter(|shape| shape.is_request).map(|shape| shape.name).collect();
    let promised = read("surface.txt").lines().map(String::from).collect();
    assert_eq!(breaks(&promised, &facts, &requests), [""; 0], "such a change belongs in a new major version");
    assert_current("surface.txt", &facts.iter().map(|fact| format!("{fact}\n")).collect::<String>());
}

#[test]
fn removing_retyping_and_requiring_count_as_breaking() {
    let facts = |lines: &[&str]| lines.iter().map(|line| line.to_string()).collect();
    let before = ["out: is object", "out:.a is string", "in: is object", "in:.b is string"];
    let check = |added: &[&str], removed: &str| {
        let after: Vec<_> = before.iter().chain(added).copied().filter(|fact| *fact != removed).collect();
        breaks(&facts(&before), &facts(&after), &["in"])
    };
    assert_eq!(check(&["out:.new is string", "out:.a may be \"x\"", "in:.b is null"], ""), [""; 0]);
    assert_eq!(check(&[], "out:.a is string"), ["no longer: out:.a is string"]);
    assert_eq!(check(&["out:.a is null"], ""), ["newly: out:.a is null"]);
    assert_eq!(check(&["in:.b is required"], ""), ["newly: in:.b is required"]);
}
