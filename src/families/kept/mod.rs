//! The shapes that most operations on kept records have, each written once: create, get, list, patch and amend.
//!
//! A family says what is its own by implementing [`Shelf`], and [`Document`] if callers write all its fields.

mod amend;
mod create;
mod get;
mod list;
mod patch;
pub mod records;
pub mod text;

use docket_contracts::kept::{Kept, Shown};
use docket_contracts::{Code, Error};
use docket_projections::kept::{Kind, Label, Stored, stored};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::operation::{Decision, Descriptor, Rendered, Revised};
pub use amend::{Amend, Amendment};
pub use create::Create;
pub use get::Get;
pub use list::{List, page_of};
pub use patch::{Merged, Patch};

pub const IF_MATCH_IF_SENT: &str = "The revision that the caller saw; it may be left out.";

pub type One<K> = Revised<Rendered<Shown<K, <K as Shelf>::Text>>>;

/// A kind of record that can be got by its id.
pub trait Shelf: Kind + JsonSchema {
    type Text: Serialize + DeserializeOwned + JsonSchema + Send + Sync;
    /// What messages call one.
    const NAME: &str;
    const GET: Descriptor;
    const LIST: Descriptor;
    /// The query parameters that its list can be filtered by.
    const FILTERS: &[&str] = &[];

    /// One that the caller may read.
    fn find(decision: &mut Decision, id: &str) -> Result<Stored<Self>, Error> {
        stored(decision.caller.identity(), id).get(decision.views())?.ok_or_else(Self::not_found)
    }

    /// One that the caller may change.
    fn find_to_change(decision: &mut Decision, id: &str) -> Result<Stored<Self>, Error> {
        Self::find(decision, id)
    }

    fn not_found() -> Error {
        Code::NotFound.because(format!("no {} has this id", Self::NAME))
    }
}

/// A kind whose facts and text are all the caller's to write.
pub trait Document: Shelf {
    const ID_PREFIX: &str;
    const CREATE: Descriptor;
    const PATCH: Descriptor;
    /// The fields that never change.
    const FIXED: &[&str] = &[];

    /// Refuses facts that refer to what is not there.
    fn check(&self, _before: Option<&Self>, _: &Decision) -> Result<(), Error> {
        Ok(())
    }

    /// A second record with the same one is not made.
    fn dedupe_key(&self, _: &Self::Text) -> Option<String> {
        None
    }

    /// What else is recorded with a new one.
    fn created(_: &Kept<Self>, _: &mut Decision) -> Result<(), Error> {
        Ok(())
    }
}

/// The label that a list's filter stands for.
fn label<'a>(filter: &str, id: &'a str) -> Label<'a> {
    match filter {
        "conversation_id" => Label::Conversation(id),
        "project_id" => Label::Project(id),
        _ => Label::From(id),
    }
}
