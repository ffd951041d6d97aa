//! The operations, one to a file, grouped by what they work on.

pub mod access;
pub mod activity;
pub mod autonomy;
pub mod foundation;
pub mod log;
pub mod repo;
