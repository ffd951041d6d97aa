//! Docket: an event-sourced command processor for teams that let AI agents act for them.
//!
//! Imports point one way: [`surfaces`] to [`pipeline`] to [`families`] to [`operation`] to
//! [`store`]. `docs/architecture.md` follows a request through them.

pub mod agents;
pub mod effects;
pub mod families;
pub mod git;
pub mod instance;
pub mod net;
pub mod operation;
pub mod paths;
pub mod pipeline;
pub mod policy;
pub mod releases;
pub mod restore;
pub mod search;
pub mod settings;
pub mod signals;
pub mod store;
pub mod surfaces;
pub mod work;
