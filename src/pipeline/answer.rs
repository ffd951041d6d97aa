//! How a request ended, and how each contract says so.

use std::sync::Arc;

use docket_contracts::access::Key;
use docket_contracts::repo::{Authz, AuthzDecision, Envelope};
use docket_contracts::{Code, Error};
use uuid::Uuid;

use super::Success;
use crate::operation::render::splice;
use crate::operation::{Caller, Payload, new_uuid, repo_scopes};

pub struct Answer {
    pub correlation_id: String,
    pub result: Result<Success, Error>,
    key: Option<Arc<Key>>,
    request_id: Option<Uuid>,
}

impl Answer {
    pub(super) fn to(caller: Caller, result: Result<Success, Error>) -> Self {
        let Caller { key, author, request_id, .. } = caller;
        Self {
            correlation_id: author.into_correlation_id(),
            result,
            key: Some(key),
            request_id: request_id.into_inner(),
        }
    }

    pub fn to_a_stranger(correlation_id: String, error: Error) -> Self {
        Self { correlation_id, result: Err(error), key: None, request_id: None }
    }

    /// A refusal as a `hux.error.v1`; a success as it is.
    pub fn in_hux_terms(self) -> Result<Success, Vec<u8>> {
        self.result.map_err(|error| to_json(&error.into_reply(self.correlation_id)))
    }

    /// Either within the repo contract's envelope. A stream's events have their own.
    pub fn in_repo_terms(self) -> Result<Success, Vec<u8>> {
        let is_denied = self
            .result
            .as_ref()
            .is_err_and(|error| matches!(error.code, Code::Unauthorized | Code::Forbidden));
        let (key, decision) =
            (self.key.as_deref(), if is_denied { AuthzDecision::Deny } else { AuthzDecision::Allow });
        let envelope = Envelope {
            api_version: Default::default(),
            correlation_id: self.correlation_id.clone(),
            request_id: self.request_id.unwrap_or_else(new_uuid),
            actor: key.map(|key| key.actor.clone()),
            authz: Authz {
                subject: key.map(|key| key.actor.id.to_string()),
                scopes: key.map(repo_scopes).unwrap_or_default(),
                decision,
            },
        };
        let wrap = |body: Vec<u8>| {
            let mut json = to_json(&envelope);
            json.pop();
            splice(&body, &mut json);
            json.push(b'}');
            json
        };
        match self.result {
            Ok(success @ Success { payload: Payload::Feed(_) | Payload::Chunks(_), .. }) => Ok(success),
            Ok(Success { payload: Payload::Whole(body), status, revision, media, pass }) => {
                Ok(Success { payload: Payload::Whole(wrap(body)), status, revision, media, pass })
            }
            Err(error) => Err(wrap(to_json(&error.into_failure(self.correlation_id)))),
        }
    }
}

fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it has only string keys")
}
