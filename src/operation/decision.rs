//! What an operation has to hand while it decides.

use std::collections::BTreeMap;

use docket_contracts::log::Family;
use docket_contracts::{Code, Error};
use docket_projections::Event;
use docket_projections::audit::Claim;
use docket_projections::views::Views;

use super::Caller;
use crate::store::{Extras, Transaction};

pub struct Decision<'a, 'state> {
    pub transaction: &'a mut Transaction<'state>,
    pub caller: &'a Caller,
    if_match: Option<u64>,
    pub(super) conduct: Conduct,
    /// The key of the content that the request holds, under which its fingerprint is made.
    pub(super) content_key: Option<u64>,
}

/// What a decision tells the pipeline besides its outcome.
pub struct Conduct {
    pub action: &'static str,
    /// The idempotency keys that it uses up.
    pub claims: Vec<Claim>,
    /// Whether what it appended counts as a create.
    pub creates: bool,
    pub is_kept_if_refused: bool,
    pub last_seqs: Option<BTreeMap<String, u64>>,
}

impl<'a, 'state> Decision<'a, 'state> {
    pub fn new(
        transaction: &'a mut Transaction<'state>,
        caller: &'a Caller,
        action: &'static str,
        if_match: Option<u64>,
    ) -> Self {
        let conduct =
            Conduct { action, claims: Vec::new(), creates: true, is_kept_if_refused: false, last_seqs: None };
        Self { transaction, caller, if_match, conduct, content_key: None }
    }

    pub fn finish(self) -> Conduct {
        self.conduct
    }

    /// Keeps what was appended, though the request is about to be refused.
    pub fn keep_despite_refusal(&mut self) {
        self.conduct.is_kept_if_refused = true;
    }

    /// Makes the answer 200, as the operation found what it would have created.
    pub fn creates_nothing(&mut self) {
        self.conduct.creates = false;
    }

    /// Names the action more closely, where an auditor would want to tell two uses apart.
    pub fn audit_as(&mut self, action: &'static str) {
        self.conduct.action = action;
    }

    /// Has the audit record, which comes next, say where each family has got to.
    pub fn audit_last_seqs(&mut self) {
        let last_seq = |family: &Family| (family.to_string(), self.transaction.head().seq(*family));
        self.conduct.last_seqs = Some(Family::ALL.iter().map(last_seq).collect());
    }

    pub fn views(&self) -> &dyn Views {
        self.transaction.views()
    }

    /// The position of the newest record.
    pub fn position(&self) -> u64 {
        self.transaction.head().position
    }

    /// Holds the request to its `If-Match`, if it sent one. Only the first call compares.
    pub fn check_revision(&mut self, actual: u64) -> Result<(), Error> {
        match self.if_match.take() {
            Some(expected) if expected != actual => Err(Code::Conflict
                .because(format!("If-Match expects {expected}, and it is now {actual}"))
                .with("expected", expected)
                .with("revision", actual)),
            _ => Ok(()),
        }
    }

    /// For a PUT: `If-Match` is required if there is a revision to replace. Gives it, or 0 for none.
    pub fn replace_revision(&mut self, actual: Option<u64>) -> Result<u64, Error> {
        let Some(revision) = actual else { return self.check_revision(0).map(|()| 0) };
        self.creates_nothing();
        self.require_revision(revision).map(|()| revision)
    }

    /// For a change to a record that is there: `If-Match` is required.
    pub fn require_revision(&mut self, actual: u64) -> Result<(), Error> {
        if self.if_match.is_none() {
            let problem = format!("it is required, and the revision is {actual}");
            return Err(Code::PreconditionRequired.at("If-Match", problem).with("revision", actual));
        }
        self.check_revision(actual)
    }

    /// The content key that is in use, or a fresh one if there is none that is alive.
    pub fn content_key(&mut self, in_use: Option<u64>) -> Result<u64, Error> {
        Ok(*self.content_key.insert(self.transaction.content_key(in_use)?))
    }

    /// Goes back to a key from [`Decision::content_key`], after a recall has brought up an older one.
    pub fn holds_content_under(&mut self, key: u64) {
        self.content_key = Some(key);
    }

    /// Appends a record in the caller's name, and gives its position.
    pub fn append(&mut self, event: &impl Event, extras: Extras) -> Result<u64, Error> {
        Ok(self.transaction.append(&self.caller.author, event, extras)?)
    }
}
