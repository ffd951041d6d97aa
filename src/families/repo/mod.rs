//! The repo-manager contract. Commands are accepted here, and run by `effects::repo`.

mod get_command;
mod get_repository;
mod get_signals;
mod get_work;
mod list_commands;
mod list_events;
mod list_findings;
mod list_repositories;
mod list_work;
mod observe_revision;
mod params;
mod permission;
mod rules;
mod submit;

pub use get_command::GetCommand;
pub use get_repository::GetRepository;
pub use get_signals::GetSignals;
pub use get_work::{GetWork, GetWorkByUuid};
pub use list_commands::ListCommands;
pub use list_events::{ListRepoEvents, StreamRepoEvents};
pub use list_findings::ListFindings;
pub use list_repositories::ListRepositories;
pub use list_work::{ListAllWork, ListWork};
pub use observe_revision::ObserveRevision;
pub use submit::Submit;
