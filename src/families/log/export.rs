use docket_contracts::access::Scope;
use docket_contracts::log::ExportQuery;
use docket_contracts::{Code, Error};
use docket_log_format::export::Filters;

use super::exporter::{Exporter, Plan};
use super::rules;
use crate::operation::*;

pub struct Export(ExportQuery);

impl Operation for Export {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("log.export", Method::Get, "/admin/v1/export", Access::Scope(Scope::LogRead))
            .urgent()
            .help("Streams the log as JSON Lines, closed by a signed checkpoint. Hashes stand for what a filter leaves out.");

    type Params = ExportQuery;
    type Body = ();
    type Outcome = Plan;
    type Reply = Download;

    fn validate(Input { caller, params, .. }: Input<Self>) -> Result<Self, Error> {
        if params.content {
            caller.require(Scope::LogContent)?;
        }
        if params.since.zip(params.until).is_some_and(|(since, until)| until < since) {
            return Err(Code::Invalid.at("until", "it is before `since`"));
        }
        if params.after.is_some() && !filters(&params).pass_a_tail() {
            return Err(Code::Invalid.at("after", "it goes with no other filter"));
        }
        Ok(Self(params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Plan, Error> {
        let Self(query) = self;
        Resume { after: query.after.unwrap_or(0), epoch: None }.check(decision.position(), 0)?;
        if query.content {
            decision.audit_as("log.export_content");
        }
        decision.audit_last_seqs();
        let named = (query.family, query.tenant_slot.clone(), query.correlation_id.clone());
        Ok(Plan {
            source: rules::select(named, None, decision.views())?,
            filters: filters(&query),
            query,
            size: decision.position() + 1,
            has_fingerprint_keys: decision.caller.key.has(Scope::LogAdmin),
        })
    }

    async fn present(plan: Plan, reading: Reading) -> Result<Download, Error> {
        Exporter::begin(plan, reading).await
    }
}

fn filters(query: &ExportQuery) -> Filters {
    fn text(value: &Option<impl ToString>) -> Option<String> {
        value.as_ref().map(ToString::to_string)
    }
    Filters {
        family: text(&query.family),
        tenant_slot: text(&query.tenant_slot),
        correlation_id: text(&query.correlation_id),
        since: text(&query.since),
        until: text(&query.until),
        after: query.after.filter(|after| *after > 0),
    }
}
