//! HUX-05: what an agent may do by itself, what a human must approve, and how it is stopped.

mod approval;
mod budget;
mod policy;
mod run;

pub use approval::*;
pub use budget::*;
pub use policy::*;
pub use run::*;
