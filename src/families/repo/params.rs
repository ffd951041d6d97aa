//! Checks a command's parameters and takes the secrets out, before anything is stored.

use std::path::{Component, Path};
use std::sync::LazyLock;

use docket_contracts::repo::{
    AssignAgents, CommandType, RebuildIndex, Reconcile, Register, SetHostPath, SetLifecycle,
    UpdateTaskStatus, UpdateWorkplanStatus, WritebackIds,
};
use docket_contracts::{Code, Error};
use regex::Regex;
use serde_json::{Value, json};

use crate::operation::json::Json;
use crate::operation::scrub;

const MAX_TEXT_BYTES: usize = 4096;

/// The parameters as they are stored. Errors name their fields as within `params`.
pub fn checked(kind: CommandType, mut sent: Json) -> Result<Value, Error> {
    if let Json::Object(members) = &mut sent {
        for (name, value) in members {
            match (&**name, value) {
                ("remote_url", Json::String(url)) => {
                    *url = free_text(name, &without_credentials(url))?.into()
                }
                ("description" | "reason" | "blocking_reason", Json::String(text)) => {
                    *text = free_text(name, text)?.into()
                }
                ("classification", classification) => drop(scrub::value(classification)),
                _ => {}
            }
        }
    }
    let refuse = |field, problem| Err(Code::Unprocessable.at(field, problem));
    Ok(match kind {
        CommandType::Register => json!(sent.typed::<Register>()?),
        CommandType::SetHostPath => match sent.typed::<SetHostPath>()? {
            set if !set.path.starts_with('/') || set.path.contains(['\0', '\n']) => {
                return refuse("path", "must be an absolute path");
            }
            set => json!(set),
        },
        CommandType::SetLifecycle => json!(sent.typed::<SetLifecycle>()?),
        CommandType::Reconcile => match sent.typed::<Reconcile>()? {
            reconcile if !reconcile.paths.iter().flatten().all(|path| is_inside(path)) => {
                return refuse("paths", "each must be a file or folder inside the repository, from its top");
            }
            reconcile => json!(reconcile),
        },
        CommandType::RebuildIndex => json!(sent.typed::<RebuildIndex>()?),
        CommandType::UpdateTaskStatus => json!(sent.typed::<UpdateTaskStatus>()?),
        CommandType::UpdateWorkplanStatus => json!(sent.typed::<UpdateWorkplanStatus>()?),
        CommandType::WritebackIds => match sent.typed()? {
            WritebackIds { record_ref: None, uuid: Some(_) } => {
                return refuse("record_ref", "it is required with a uuid");
            }
            ids => json!(ids),
        },
        CommandType::AssignAgents => match sent.typed()? {
            AssignAgents { coach: None, lead: None, director: None } => {
                return refuse("coach", "give a coach, a lead or a director");
            }
            agents => json!(agents),
        },
    })
}

pub fn free_text(field: &str, text: &str) -> Result<String, Error> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Code::Unprocessable
            .at(field, format!("it is over the limit of {MAX_TEXT_BYTES} bytes"))
            .with("limit", MAX_TEXT_BYTES));
    }
    Ok(scrub::cleaned(text))
}

fn is_inside(path: &str) -> bool {
    let mut components = Path::new(path).components().skip_while(|it| *it == Component::CurDir).peekable();
    !path.contains('\0')
        && components.peek().is_some()
        && components.all(|it| matches!(it, Component::Normal(_)))
}

/// Over HTTP even a bare user name may be a token. SSH's is only an account.
fn without_credentials(url: &str) -> String {
    static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^(?:(https?://)[^/]*@|([\w+]+://)[^/:@]*:[^/]*@|[^/:@]+:[^/]+@)")
            .expect("it is valid")
    });
    CREDENTIALS.replace(url.trim(), "$1$2").into()
}
