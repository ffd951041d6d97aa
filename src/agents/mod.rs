//! What Docket knows of agents: their hosts' protocols and settings, their tools, and their processes.

mod heredoc;
pub mod host;
pub mod naming;
mod options;
mod outward;
pub mod processes;
pub mod settings;
mod shell;
