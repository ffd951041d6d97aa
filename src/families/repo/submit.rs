use std::path::Path;

use docket_contracts::access::Scope;
use docket_contracts::cards::Card;
use docket_contracts::log::Family;
use docket_contracts::repo::{
    CommandReport, CommandRequest, CommandState, CommandType, ErrorCode, Evidence, NewCommand, Register,
    RepoRef,
};
use docket_contracts::{Code, Error, Id};
use docket_projections::index::by_family;
use docket_projections::repo::{self, Accepted, Applied, Happened, Payload, Registered, Repo};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::permission::{self, Wanted};
use super::{params, rules};
use crate::operation::json::Json;
use crate::operation::*;
use crate::paths::resolved;
use crate::policy::{Permission, Question};
use crate::store::{Extras, Store, Topic};

/// The most commands that may wait for one repository.
const MOST_QUEUED: usize = 256;

pub struct Submit {
    kind: CommandType,
    repo: Option<RepoRef>,
    params: Value,
    expected_head_sha: Option<String>,
    force: bool,
    reason: Option<String>,
    payload: Json<'static>,
    ticket: Ticket,
    respond_async: bool,
    /// What the policy port said. It counts only if the command is not a repeat.
    permission: Result<Permission, Error>,
    can_ask: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Submitted {
    id: Id,
    /// How it stood at its acceptance, for a caller that does not wait.
    #[serde(skip)]
    as_accepted: Option<CommandReport>,
}

impl Operation for Submit {
    const DESCRIPTOR: Descriptor = Descriptor::new("SubmitCommand", Method::Post, "/repo/v0/commands", Access::ScopeOfCommand)
        .body(BODY_LIMIT)
        .wrapped_in("command")
        .help("Runs a command and waits for its end; with `Prefer: respond-async` it answers 202 once it is accepted.");

    type Params = NoOtherParams;
    type Body = CommandRequest;
    type Outcome = Submitted;
    type Reply = Progress<Typed<CommandReport>>;

    fn validate(
        Input { caller, body, mut json, idempotency_key, respond_async, .. }: Input<Self>,
    ) -> Result<Self, Error> {
        let NewCommand { kind, repo, expected_head_sha, actor, reason, force, .. } = body.command;
        let (force, mut sent) = (force == Some(true), json.take("command"));
        caller.require(kind.scope())?;
        if force {
            caller.require(Scope::RepoAdmin)?;
        }
        if actor.is_some_and(|actor| actor != caller.key.actor) {
            return Err(
                Code::Forbidden.at("command.actor", format!("this key is held by {}", caller.key.actor.id))
            );
        }

        let refuse = |field: &str, problem: &str| Code::Unprocessable.at(field, problem).within("command");
        let key = idempotency_key
            .ok_or_else(|| refuse("idempotency_key", "it is required, here or as Idempotency-Key"))?;
        if kind != CommandType::Register
            && repo.as_ref().is_none_or(|it| it.slug.is_none() && it.uuid.is_none())
        {
            return Err(refuse("repo", "a slug or a uuid is required"));
        }
        if expected_head_sha.as_ref().is_some_and(|sha| {
            !(7..=64).contains(&sha.len()) || !sha.bytes().all(|it| it.is_ascii_hexdigit())
        }) {
            return Err(refuse("expected_head_sha", "must be a commit's id, in 7 to 64 hex digits"));
        }
        let sent_params = match sent.take("params") {
            Json::Null => Json::Object(Vec::new()),
            object @ Json::Object(_) => object,
            _ => return Err(refuse("params", "must be an object")),
        };
        let params =
            params::checked(kind, sent_params.clone()).map_err(|error| error.within("command.params"))?;
        let reason = reason.map(|reason| params::free_text("command.reason", &reason)).transpose()?;
        let reason =
            reason.or(params["reason"].as_str().map(String::from)).filter(|reason| !reason.trim().is_empty());
        if reason.is_none() && (force || kind == CommandType::SetLifecycle) {
            return Err(refuse("reason", "it is required with force, and to change the lifecycle"));
        }

        let payload = Json::object([
            ("type", sent.take("type")),
            ("repo", sent.take("repo")),
            ("params", sent_params),
            ("expected_head_sha", sent.take("expected_head_sha")),
            ("force", Json::Bool(force)),
        ]);
        Ok(Self {
            ticket: Ticket::new(caller, (Method::Post, Self::DESCRIPTOR.path), &key, &payload),
            payload: payload.into_owned(),
            expected_head_sha: expected_head_sha.map(|sha| sha.to_ascii_lowercase()),
            permission: Ok(Permission::Deny),
            can_ask: false,
            kind,
            repo,
            params,
            force,
            reason,
            respond_async,
        })
    }

    async fn prepare(&mut self, caller: &Caller, reading: &Reading) {
        self.can_ask = reading.services.cards.is_on(Card::Autonomy);
        self.permission = self.seek_permission(caller, reading).await;
    }

    fn decide(self, decision: &mut Decision) -> Result<Submitted, Error> {
        let id = match decision.recall(Some(&self.ticket))? {
            Some(Submitted { id, .. }) => {
                let first = repo::command(&id).require(decision.views())?;
                decision.caller.author.join(&first.accepted.correlation_id);
                let runs_again = first.report.error.is_some_and(|error| error.retryable);
                if runs_again { self.accept(Some(first.accepted), decision)? } else { id }
            }
            None => {
                let id = self.accept(None, decision)?;
                decision
                    .remember(Some(&self.ticket), &Submitted { id: id.clone(), as_accepted: None })
                    .map(|()| id)?
            }
        };
        let as_accepted =
            self.respond_async.then(|| repo::command(&id).require(decision.views())).transpose()?;
        Ok(Submitted { id, as_accepted: as_accepted.map(|command| command.report) })
    }

    async fn present(
        Submitted { id, as_accepted }: Submitted,
        reading: Reading,
    ) -> Result<Self::Reply, Error> {
        let report = match as_accepted {
            Some(report) => report,
            None => at_its_end(&id, reading.store()).await?,
        };
        match report.error {
            Some(fault) => Err(Error::from(fault).of_command(report.command, report.evidence)),
            None => Ok(Progress { is_done: report.command.state.has_ended(), reply: Typed(report) }),
        }
    }
}

impl Submit {
    async fn seek_permission(&mut self, caller: &Caller, reading: &Reading) -> Result<Permission, Error> {
        if self.kind == CommandType::SetHostPath {
            self.resolve_path(caller, reading).await?;
        }
        let repo = reading.store().peek(|views| Ok(self.target(views)))??;
        let repo = repo.map(|it| json!({"slug": it.registered.slug, "uuid": it.registered.uuid, "lifecycle": it.lifecycle, "classification": it.classification()}));
        let question = Question {
            actor: &caller.key.actor,
            lane: caller.key.lane.as_deref(),
            scopes: repo_scopes(&caller.key),
            correlation_id: caller.author.correlation_id(),
            command: json!({"type": self.kind, "repo": repo, "params": self.params, "force": self.force, "reason": self.reason}),
        };
        reading.services.policy.judge(&question).await
    }

    /// Replaces the path with where it leads, which must be under `repo_roots` for all but an admin.
    async fn resolve_path(&mut self, caller: &Caller, reading: &Reading) -> Result<(), Error> {
        let (services, path) =
            (reading.services.clone(), self.params["path"].as_str().unwrap_or_default().to_owned());
        if self.params["host_id"].is_null() {
            self.params["host_id"] = json!(services.checkouts.host_id);
        }
        let is_here = self.params["host_id"] == *services.checkouts.host_id;
        let resolve = tokio::task::spawn_blocking(move || {
            let path = resolved(Path::new(&path));
            (services.checkouts.roots.iter().any(|root| path.starts_with(resolved(root))), path)
        });
        let (is_under_a_root, path) = resolve.await.expect("resolving does not panic");
        if !is_under_a_root && !caller.key.has(Scope::RepoAdmin) {
            let problem = "it is outside the server's repo_roots, where only repo:admin may set a path";
            return Err(Code::Forbidden.at("command.params.path", problem));
        }
        if is_here {
            self.params["path"] = path.to_string_lossy().into();
        }
        Ok(())
    }

    /// None for a command that registers one.
    fn target(&self, views: &dyn Views) -> Result<Option<Repo>, Error> {
        let Some(RepoRef { slug, uuid }) = self.repo.as_ref().filter(|_| self.kind != CommandType::Register)
        else {
            return Ok(None);
        };
        let repo = rules::find(
            &slug.as_ref().map_or_else(|| uuid.unwrap_or_default().to_string(), |slug| slug.to_string()),
            views,
        )?;
        if uuid.is_some_and(|uuid| uuid != repo.registered.uuid) {
            return Err(
                Code::Unprocessable.at("command.repo", "the slug and the uuid are of different repositories")
            );
        }
        Ok(Some(repo))
    }

    /// Queues the command, or queues `earlier` again, and gives its id.
    fn accept(&self, earlier: Option<Accepted>, decision: &mut Decision) -> Result<Id, Error> {
        let (permission, repo) = (self.permission.clone()?, self.target(decision.views())?);
        let approval_id = match (permission, earlier.as_ref().and_then(|it| it.approval_id.clone())) {
            (Permission::Deny, _) => {
                return Err(ErrorCode::PolicyDenied.because("the policy does not allow this command"));
            }
            (Permission::Ask, None) => {
                let wanted = Wanted {
                    kind: self.kind,
                    repo: repo.as_ref(),
                    payload: &self.payload,
                    reason: self.reason.as_deref(),
                };
                Some(permission::approved(&wanted, self.can_ask, decision)?)
            }
            (_, approved_before) => approved_before,
        };
        let uuid = repo.map_or_else(|| decision.transaction.new_uuid(), |repo| repo.registered.uuid);
        if repo::queued_for(uuid).page(decision.views(), None::<()>, MOST_QUEUED)?.len() == MOST_QUEUED {
            return Err(Code::RateLimited
                .because(format!("the limit of {MOST_QUEUED} commands is waiting for this repository"))
                .with("limit", MOST_QUEUED));
        }
        let command_id =
            earlier.map_or_else(|| decision.transaction.new_id("cmd"), |earlier| earlier.command_id);
        let accepted = Accepted {
            command_id: command_id.clone(),
            kind: self.kind,
            params: self.params.clone(),
            expected_head_sha: self.expected_head_sha.clone(),
            force: self.force,
            reason: self.reason.clone(),
            approval_id,
            actor: decision.caller.key.actor.clone(),
            correlation_id: decision.caller.author.correlation_id().into(),
        };
        record(uuid, accepted, decision)?;
        if self.kind == CommandType::Register {
            self.register(uuid, command_id.clone(), decision)?;
        }
        Ok(command_id)
    }

    /// It touches no checkout, so it is applied in the turn that accepts it.
    fn register(&self, uuid: Uuid, command_id: Id, decision: &mut Decision) -> Result<(), Error> {
        let Register { slug, remote_url, classification, description } =
            Register::deserialize(&self.params).expect("they were checked");
        if let Some(taken) = repo::find(&slug, decision.views())? {
            return Err(Code::Conflict
                .because(format!("{slug} is registered already"))
                .with("uuid", taken.registered.uuid.to_string()));
        }
        let result = [("slug".into(), json!(slug)), ("uuid".into(), json!(uuid))].into_iter().collect();
        let domain = classification.as_ref().and_then(|it| it.get("domain")?.as_str().map(String::from));
        record(uuid, Registered { slug, uuid, domain, remote_url, description, classification }, decision)?;
        let evidence = Evidence::new(CommandState::Applied, decision.transaction.at());
        record(
            uuid,
            Applied { command_id, kind: self.kind, git_sha: None, files: Vec::new(), result, evidence },
            decision,
        )
    }
}

async fn at_its_end(id: &Id, store: &Store) -> Result<CommandReport, Error> {
    loop {
        let next_event = store.next_commit(Topic::of(&by_family(Family::Repo.as_str())));
        let report = store.look_durably(|views| repo::command(id).require(views)).await?.report;
        if report.command.state.has_ended() {
            return Ok(report);
        }
        next_event.await;
    }
}

fn record(repo: Uuid, payload: impl Payload, decision: &mut Decision) -> Result<(), Error> {
    decision
        .append(
            &Happened { cause: decision.caller.cause(repo, decision.transaction), payload },
            Extras::default(),
        )
        .map(drop)
}
