//! Scenarios against the real binary and real redb files. They are one program, which links once.

mod activity;
mod agents;
mod autonomy;
mod backups;
mod catalog;
mod cli;
mod crashes;
mod exports;
mod faults;
mod folder;
mod idempotency;
mod kept;
mod keys;
mod limits;
mod operating;
mod proofs;
mod readme;
mod refusals;
mod releases;
mod replay;
mod repo;
mod scrubbing;
mod shapes;
mod streams;
mod support;
