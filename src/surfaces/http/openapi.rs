//! `/openapi.json`, read off the catalog.

use docket_contracts::VERSION;
use docket_contracts::error::ErrorReply;
use docket_contracts::identity::{Subject, Surface, TenantSlot, Token, Trust};
use docket_contracts::repo::{Envelope, Failure};
use schemars::generate::{Contract, SchemaSettings};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::operation::{Access, Descriptor, Media, Method};
use crate::pipeline::{Catalog, Entry};

pub(super) fn document(catalog: &Catalog) -> Value {
    let (mut requests, mut replies) = (generator(Contract::Deserialize), generator(Contract::Serialize));
    let mut paths = json!({});
    for entry in &catalog.0 {
        let Descriptor { path, method, .. } = entry.descriptor;
        paths[path][method.as_str().to_lowercase()] = operation(entry, &mut requests, &mut replies);
    }
    let error = json!({"description": "A refusal or failure.", "content": content(Media::Json, replies.subschema_for::<ErrorReply>())});
    let failure = enveloped(replies.subschema_for::<Failure>(), &mut replies);
    let repo_error =
        json!({"description": "A refusal or failure.", "content": content(Media::Json, failure)});
    // A type on both sides keeps its request schema, which is the looser.
    let mut schemas = replies.take_definitions(true);
    schemas.extend(requests.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Docket", "version": VERSION, "description": env!("CARGO_PKG_DESCRIPTION")},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "responses": {"Error": error, "RepoError": repo_error},
            "schemas": schemas,
        },
    })
}

fn generator(contract: Contract) -> SchemaGenerator {
    let mut settings = SchemaSettings::draft2020_12();
    (settings.definitions_path, settings.contract) = ("/components/schemas".into(), contract);
    settings.into_generator()
}

fn operation(entry: &Entry, requests: &mut SchemaGenerator, replies: &mut SchemaGenerator) -> Value {
    let Entry { descriptor, media, shapes, .. } = entry;
    let mut schema = (shapes.reply)(replies);
    if descriptor.is_repo() && *media == Media::Json {
        schema = enveloped(schema, replies);
    }
    let reply = |description| json!({"description": description, "content": content(*media, schema.clone())});
    let described: &[_] = match (descriptor.creates, media) {
        (true, _) => &[("201", "Created."), ("200", "A repeat, or a change to what was there.")],
        _ if descriptor.wrapper.is_some() => &[("200", "Applied."), ("202", "Accepted, and not yet ended.")],
        (_, Media::Events) => &[("200", "Server-sent events. The schema is that of each frame's data.")],
        _ => &[("200", "Done.")],
    };
    let statuses = described.iter().map(|(status, _)| status.to_string());
    let mut responses: Map<_, _> = statuses.zip(described.iter().map(|(_, text)| text).map(reply)).collect();
    responses.insert("default".into(), json!({"$ref": format!("#/components/responses/{}", if descriptor.is_repo() { "RepoError" } else { "Error" })}));

    let who = match descriptor.access {
        Access::AnyHop(_) => "Any trust may call it.".into(),
        Access::TrustedHop(_) => "Router and relay trust may call it.".into(),
        Access::Human(_) => {
            "Only a human may call it: router or relay trust, on chat, telegram or voice.".into()
        }
        Access::AnyKey => "Any key may call it.".into(),
        Access::ScopeOfCommand => "It needs the scope of the command's type.".into(),
        Access::Scope(scope) => format!("It needs the scope `{scope}`."),
    };
    let parameters = [parameters(entry, requests), headers(entry, requests)].concat();
    let mut operation = json!({
        "operationId": descriptor.action,
        "summary": descriptor.help,
        "description": who,
        "tags": [descriptor.card.map_or(if descriptor.is_repo() { "repo" } else { "admin" }, |card| card.as_str())],
        "parameters": parameters,
        "responses": responses,
    });
    if descriptor.body_limit.is_some() {
        operation["requestBody"] =
            json!({"required": true, "content": content(Media::Json, (shapes.body)(requests))});
    }
    operation
}

fn enveloped(schema: schemars::Schema, generator: &mut SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"allOf": [generator.subschema_for::<Envelope>(), schema]})
}

fn content(media: Media, schema: schemars::Schema) -> Value {
    json!({media.content_type(): {"schema": schema}})
}

fn parameters(entry: &Entry, generator: &mut SchemaGenerator) -> Vec<Value> {
    let params = (entry.shapes.params)(generator).to_value();
    let parameter = |(name, schema): (&String, &Value)| {
        let in_path = entry.descriptor.path.contains(&format!("{{{name}}}"));
        let required =
            in_path || params["required"].as_array().is_some_and(|required| required.contains(&json!(name)));
        json!({"name": name, "in": if in_path { "path" } else { "query" }, "required": required, "schema": schema})
    };
    params["properties"].as_object().into_iter().flatten().map(parameter).collect()
}

fn headers(Entry { descriptor, media, .. }: &Entry, generator: &mut SchemaGenerator) -> Vec<Value> {
    fn header<T: JsonSchema>(generator: &mut SchemaGenerator, name: &str, description: &str) -> Value {
        json!({"name": name, "in": "header", "description": description, "schema": generator.subschema_for::<T>()})
    }
    let mut headers =
        vec![header::<Token>(generator, "X-Correlation-Id", "Put on every record; minted if absent.")];
    if descriptor.access.reach().is_some() {
        let unless_bound = "Required unless the key binds it.";
        headers.push(header::<TenantSlot>(generator, "X-Hermes-Tenant-Identity", unless_bound));
        headers.push(header::<Subject>(generator, "X-Hux-Subject", unless_bound));
        headers.push(header::<Surface>(generator, "X-Hux-Surface", unless_bound));
        headers.push(header::<Trust>(generator, "X-Hux-Trust", "If sent, it must be the key's."));
    }
    if descriptor.method != Method::Get {
        headers.push(header::<Token>(
            generator,
            "Idempotency-Key",
            "A repeat gets the first request's result.",
        ));
    }
    if let Some(compared_with) = descriptor.if_match {
        headers.push_mut(header::<u64>(generator, "If-Match", compared_with))["required"] =
            descriptor.needs_if_match.into();
    }
    if descriptor.wrapper.is_some() {
        headers.push(header::<String>(
            generator,
            "Prefer",
            "With `respond-async`, it answers once the command is accepted.",
        ));
    }
    if *media == Media::Events {
        headers.push(header::<u64>(generator, "Last-Event-ID", "Resumes after this frame."));
    }
    headers
}
