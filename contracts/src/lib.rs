//! The public request, reply and error types of Docket's contracts.
//!
//! The JSON Schemas under `schemas/` are generated from these types, and the doc comments here
//! become their descriptions.

#[macro_use]
mod shape;

pub mod access;
pub mod activity;
pub mod artifacts;
pub mod autonomy;
pub mod cards;
pub mod error;
pub mod foundation;
pub mod identity;
pub mod kept;
pub mod log;
pub mod memory;
pub mod page;
pub mod privacy;
pub mod projects;
pub mod repo;
pub mod research;

pub use error::{Code, Error};
pub use shape::{Id, Time};

/// The version of the `hux.v1` contract that these types are.
pub const VERSION: &str = include_str!("../VERSION").trim_ascii();
