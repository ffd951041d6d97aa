//! What may be written in a policy.

use docket_contracts::autonomy::{MAX_POLICY_ENTRIES, Terms};
use docket_contracts::identity::Identity;
use docket_contracts::{Code, Error};

use super::folders::AbsolutePath;
use crate::agents::naming;
use crate::operation::json::Json;

pub const IF_MATCH: &str = "The revision to replace. The first PUT needs none.";

/// Members that the server adds to a policy or reads off any body, so that what a GET gave can be PUT back.
const NOT_TERMS: &[&str] = &[
    "schema",
    "scope",
    "tenant_slot",
    "revision",
    "identity",
    "updated_at",
    "correlation_id",
    "idempotency_key",
];

/// Checks terms against the JSON that they were sent as, and stamps their grants.
pub fn checked(
    mut terms: Terms,
    sent: &Json,
    (scope, granted_by): (&str, Option<&Identity>),
) -> Result<Terms, Error> {
    for field in ["scope", "tenant_slot"] {
        if sent.get(field).is_some_and(|sent| *sent != Json::String(scope.into())) {
            return Err(Code::Unprocessable
                .at(field, "it can only repeat the path's; folders go under budgets.scope"));
        }
    }
    if let Some(field) = unknown_field(sent) {
        return Err(Code::Unprocessable.at(&field, "a policy has no such field"));
    }
    if terms.daily_budgets.scope.is_some() {
        return Err(
            Code::Unprocessable.at("daily_budgets.scope", "folders are not used up; put them under budgets")
        );
    }
    let folders = terms.budgets.scope.as_ref().map_or(&[][..], |scope| &scope.paths);
    if let Some(index) = folders.iter().position(|folder| AbsolutePath::parse(folder).is_none()) {
        return Err(
            Code::Unprocessable.at(&format!("budgets.scope.paths[{index}]"), "must be an absolute path")
        );
    }
    for (field, len) in
        [("grants", terms.grants.len()), ("rules", terms.rules.len()), ("budgets.scope.paths", folders.len())]
    {
        check_len(field, len)?;
    }
    for (index, pattern) in
        terms.rules.iter().enumerate().filter_map(|(index, it)| Some((index, it.pattern.as_ref()?)))
    {
        naming::compile(pattern)
            .map_err(|error| Code::Unprocessable.at(&format!("rules[{index}].pattern"), error))?;
    }
    terms.grants.iter_mut().for_each(|grant| grant.granted_by = granted_by.cloned());
    Ok(terms)
}

pub fn check_len(field: &str, len: usize) -> Result<(), Error> {
    if len <= MAX_POLICY_ENTRIES {
        return Ok(());
    }
    let problem = format!("{len} entries are over a policy's limit of {MAX_POLICY_ENTRIES}");
    Err(Code::Unprocessable.at(field, problem).with("limit", MAX_POLICY_ENTRIES))
}

// The types cannot refuse these themselves: stored policies must load whatever fields they have.
fn unknown_field(sent: &Json) -> Option<String> {
    use serde_ignored::Path;
    fn name(path: &Path) -> String {
        match path {
            Path::Root => String::new(),
            Path::Seq { parent, index } => format!("{}[{index}]", name(parent)),
            Path::Map { parent, key } => format!("{}.{key}", name(parent)),
            Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => {
                name(parent)
            }
        }
    }
    let (text, mut unknown) = (sent.to_bytes(), None);
    let note = |path: Path| {
        let field = name(&path).split_off(1);
        unknown = unknown.take().or(Some(field).filter(|field| !NOT_TERMS.contains(&&**field)));
    };
    serde_ignored::deserialize::<_, _, Terms>(&mut serde_json::Deserializer::from_slice(&text), note).ok()?;
    unknown
}
