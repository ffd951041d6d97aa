//! One record for each request by a known key, and a sum for the rest.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use docket_contracts::foundation::Outcome;
use docket_contracts::{Code, Error};
use docket_projections::audit::{Audited, Claim, Summed};

use super::{Pipeline, Target};
use crate::operation::{Caller, scrub, system_author};
use crate::store::{Extras, StoreError, Transaction};

pub(super) fn append(
    transaction: &mut Transaction,
    caller: &Caller,
    (action, resource): (&str, &str),
    outcome: Outcome,
    (claims, last_seqs): (Vec<Claim>, Option<BTreeMap<String, u64>>),
) -> Result<u64, StoreError> {
    let mut resource = Cow::from(resource);
    if outcome != Outcome::Allow {
        // Someone may have put a secret where an id belongs.
        scrub::text(&mut resource);
    }
    let audited = Audited {
        action: action.into(),
        resource,
        outcome,
        key_id: Cow::Borrowed(&caller.key.id),
        claims,
        last_seqs,
    };
    transaction.append(&caller.author, &audited, Extras::default())
}

/// Counts the requests that must not be able to make the log grow as fast as they come.
#[derive(Default)]
pub(super) struct Tally {
    unauthorized: AtomicU64,
    rate_limited: AtomicU64,
    pub short_of_space: AtomicU64,
}

impl Tally {
    pub fn count(&self, code: Code) {
        match code {
            Code::Unauthorized => self.unauthorized.fetch_add(1, Relaxed),
            Code::RateLimited => self.rate_limited.fetch_add(1, Relaxed),
            _ => 0,
        };
    }
}

impl Pipeline {
    /// Audits a refusal and gives it back; or the reason why it could not be audited.
    pub(super) async fn audit_refusal(
        &self,
        caller: &Caller,
        target: Option<&Target<'_>>,
        error: Error,
    ) -> Error {
        let what = target
            .map_or(("unknown", "unknown"), |target| (target.entry.descriptor.action, &target.resource));
        let audit = async {
            let append = |transaction: &mut Transaction| {
                append(transaction, caller, what, error.code.into(), Default::default())
            };
            self.store().decide(append)?.1.durable().await
        };
        match audit.await {
            Ok(()) => error,
            Err(cause) => {
                Code::Unavailable.because(format!("the request cannot be audited: {}", Error::from(cause)))
            }
        }
    }

    /// Counts a connection that was turned away before any request on it was read.
    pub fn count_shed(&self) {
        self.tally.count(Code::RateLimited);
    }

    /// Counts that cannot be recorded now stay for the next time.
    pub fn record_tally(&self) {
        let Tally { unauthorized, rate_limited, short_of_space } = &self.tally;
        let summed = Summed {
            action: "requests.refuse".into(),
            resource: "*".into(),
            outcome: Outcome::Deny,
            unauthorized: unauthorized.load(Relaxed),
            rate_limited: rate_limited.load(Relaxed),
            short_of_space: short_of_space.load(Relaxed),
        };
        let append = |transaction: &mut Transaction| {
            transaction.append(&system_author(transaction.new_uuid(), None), &summed, Extras::default())
        };
        if summed.unauthorized + summed.rate_limited + summed.short_of_space > 0
            && self.store().decide(append).is_ok()
        {
            unauthorized.fetch_sub(summed.unauthorized, Relaxed);
            rate_limited.fetch_sub(summed.rate_limited, Relaxed);
            short_of_space.fetch_sub(summed.short_of_space, Relaxed);
        }
    }
}
