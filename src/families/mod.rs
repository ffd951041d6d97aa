//! The operations, one to a file, grouped by what they work on.

pub mod access;
pub mod activity;
pub mod artifacts;
pub mod autonomy;
mod expiring;
pub mod foundation;
pub mod kept;
pub mod log;
pub mod memory;
pub mod privacy;
pub mod projects;
pub mod repo;
mod research;
