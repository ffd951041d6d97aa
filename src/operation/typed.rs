//! Gives a body or a query its type, and names the field that does not fit.

use docket_contracts::{Code, Error};
use serde::de::DeserializeOwned;

/// An error quotes at most this much of what was sent.
const MOST_QUOTED: usize = 400;
pub const NOT_A_COUNT: &str = "must be a whole number, 0 or more";

pub fn query<T: DeserializeOwned>(pairs: &str) -> Result<T, Error> {
    let deserializer = || serde_urlencoded::Deserializer::new(form_urlencoded::parse(pairs.as_bytes()));
    T::deserialize(deserializer()).or_else(|_| {
        serde_path_to_error::deserialize(deserializer()).map_err(|error| {
            let problem = error.inner().to_string();
            let is_number = ["invalid digit", "number too large", "cannot parse integer"]
                .iter()
                .any(|start| problem.starts_with(start));
            field_error(Code::Invalid, error.path(), if is_number { NOT_A_COUNT } else { &problem })
        })
    })
}

pub fn body<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    // Tracking the path costs time, so only a body that has failed pays for it.
    serde_json::from_str(text).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| {
            let message = error.inner().to_string();
            let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
            field_error(Code::Unprocessable, error.path(), problem)
        })
    })
}

/// Names the field. For one that is absent or doubled, serde has the name in its message only.
fn field_error(code: Code, path: &serde_path_to_error::Path, problem: &str) -> Error {
    let mut path: Vec<String> = path.iter().next().map(|_| path.to_string()).into_iter().collect();
    let mut problem = shortened(problem).replace("expected u64", "expected a whole number, 0 or more");
    for (start, plainly) in
        [("missing field `", "it is required"), ("duplicate field `", "it is given twice")]
    {
        if let Some(name) = problem.strip_prefix(start) {
            path.push(name.trim_end_matches('`').to_owned());
            problem = plainly.into();
        }
    }
    code.at(&shortened(&path.join(".")), problem)
}

fn shortened(text: &str) -> String {
    if text.len() <= MOST_QUOTED {
        return text.to_owned();
    }
    // What was expected comes at the end.
    let (start, end) = (
        text.floor_char_boundary(MOST_QUOTED / 4),
        text.ceil_char_boundary(text.len() - 3 * MOST_QUOTED / 4),
    );
    format!("{}…{}", &text[..start], &text[end..])
}
