//! Holds every record that any test is sent to its schema under `contracts/`.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use jsonschema::Validator;
use parking_lot::Mutex;

use super::Value;

static VALIDATORS: LazyLock<Mutex<HashMap<String, Arc<Validator>>>> = LazyLock::new(Mutex::default);

#[track_caller]
pub fn assert_fits(schema: &str, value: &Value) {
    let load = || {
        let path = format!("{}/contracts/schemas/{schema}.json", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
        Arc::new(
            jsonschema::options()
                .should_validate_formats(true)
                .build(&serde_json::from_str(&text).unwrap())
                .unwrap(),
        )
    };
    let validator = VALIDATORS.lock().entry(schema.to_owned()).or_insert_with(load).clone();
    if let Err(error) = validator.validate(value) {
        panic!("off {schema} at {}: {error}\n{value}", error.instance_path());
    }
}

/// The value, and each item if it is a list, if it names a schema.
pub fn assert_records_fit(value: &Value) {
    if value.get("api_version").is_some() {
        assert_fits("repo.envelope.v0", value);
    }
    for record in value["items"].as_array().into_iter().flatten().chain([value]) {
        if let Some(schema) = record["schema"].as_str() {
            assert_fits(schema, record);
        }
    }
}
