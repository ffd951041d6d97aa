//! The ways in. They are thin: each turns its own kind of request into a call on the pipeline.

pub mod cli;
pub mod http;
pub mod mcp;
