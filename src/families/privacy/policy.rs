//! Setting the privacy policy, and reading it.

use docket_contracts::autonomy::MAX_POLICY_ENTRIES;
use docket_contracts::cards::Card;
use docket_contracts::privacy::{PrivacyPolicy, PrivacyTerms};
use docket_contracts::{Code, Error};
use docket_projections::kept::Stored;
use docket_projections::privacy::{POLICY_ID, next_sweep, policy};

use crate::families::kept::records;
use crate::operation::json::Json;
use crate::operation::*;
use crate::store::Extras;

const PATH: &str = "/hux/v1/privacy/policy";
const STALE_AFTER_SECONDS: u64 = 2 * 86_400;
/// The terms, and the members that let what a GET gave be PUT back.
const KNOWN: &[&str] = &[
    "topics",
    "retention_days",
    "schema",
    "id",
    "revision",
    "identity",
    "created_at",
    "updated_at",
    "audit_stale",
    "correlation_id",
    "idempotency_key",
];

/// The policy in force, which until one is set is the default at revision 0.
fn in_force(decision: &Decision) -> Result<Stored<PrivacyTerms>, Error> {
    Ok(policy(decision.caller.identity()).get(decision.views())?.unwrap_or_else(|| {
        let id = POLICY_ID.parse().expect("it is an id");
        let mut state =
            records::first(decision.transaction, &decision.caller.author, id, PrivacyTerms::default()).state;
        state.revision = 0;
        Stored { state, position: 0, text: None, fingerprint: None }
    }))
}

pub struct GetPrivacyPolicy;

impl Operation for GetPrivacyPolicy {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("privacy.get_policy", Method::Get, PATH, Access::AnyHop(Reach::Nothing))
            .card(Card::Privacy)
            .help("Gives the owner's privacy policy.");

    type Params = NoParams;
    type Body = ();
    type Outcome = PrivacyPolicy;
    type Reply = Revised<Typed<PrivacyPolicy>>;

    fn validate(_: Input<Self>) -> Result<Self, Error> {
        Ok(Self)
    }

    fn decide(self, decision: &mut Decision) -> Result<PrivacyPolicy, Error> {
        let due = next_sweep(decision.caller.identity()).get(decision.views())?;
        // While records' times are ahead of the clock, none of them looks idle.
        let (now, at) = (decision.transaction.now(), decision.transaction.at());
        let audit_stale =
            due.is_some_and(|due| now.seconds_since(due).max(at.seconds_since(now)) > STALE_AFTER_SECONDS);
        Ok(PrivacyPolicy { state: in_force(decision)?.state, audit_stale })
    }

    async fn present(policy: PrivacyPolicy, _: Reading) -> Result<Self::Reply, Error> {
        Ok(Revised(policy.state.revision, Typed(policy)))
    }
}

pub struct PutPrivacyPolicy(PrivacyTerms);

impl Operation for PutPrivacyPolicy {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("privacy.put_policy", Method::Put, PATH, Access::Human(Reach::Owner))
            .card(Card::Privacy)
            .body(BODY_LIMIT)
            .creates()
            .if_match("The revision to replace. The first PUT needs none.")
            .help("Sets which topics may be remembered, and how long idle conversations are kept.");

    type Params = NoParams;
    type Body = PrivacyTerms;
    type Outcome = PrivacyPolicy;
    type Reply = Revised<Typed<PrivacyPolicy>>;

    fn validate(Input { body, json, .. }: Input<Self>) -> Result<Self, Error> {
        if let Json::Object(members) = &json
            && let Some((unknown, _)) = members.iter().find(|(name, _)| !KNOWN.contains(&&**name))
        {
            return Err(Code::Unprocessable.at(unknown, "a privacy policy has no such field"));
        }
        if body.topics.len() > MAX_POLICY_ENTRIES {
            let problem = format!("they are over a policy's limit of {MAX_POLICY_ENTRIES}");
            return Err(Code::Unprocessable.at("topics", problem).with("limit", MAX_POLICY_ENTRIES));
        }
        Ok(Self(body))
    }

    fn decide(self, decision: &mut Decision) -> Result<PrivacyPolicy, Error> {
        let mut policy = in_force(decision)?;
        decision.replace_revision(Some(policy.state.revision).filter(|revision| *revision > 0))?;
        policy.state.facts = self.0;
        records::revise(decision.transaction, &decision.caller.author, policy, Extras::default())?;
        GetPrivacyPolicy.decide(decision)
    }

    async fn present(policy: PrivacyPolicy, reading: Reading) -> Result<Self::Reply, Error> {
        GetPrivacyPolicy::present(policy, reading).await
    }
}
