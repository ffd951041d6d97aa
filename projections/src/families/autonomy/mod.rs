//! Policies, approvals, runs and what they have spent.

pub mod approvals;
pub mod budgets;
pub mod policies;
pub mod runs;
pub mod stops;
