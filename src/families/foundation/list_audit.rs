use std::ops::Range;

use docket_contracts::Error;
use docket_contracts::cards::Card;
use docket_contracts::foundation::AuditOutcome;
use docket_contracts::log::Family;
use docket_contracts::page::{Page, PageQuery};
use docket_projections::audit::{self, Audited};
use serde_json::json;

use crate::operation::*;
use crate::store::log::Entry;
use crate::store::{Store, StoreError};

pub struct ListAudit {
    /// The indexes that are left. A cursor fixes the end, since each page adds an outcome of its own.
    left: Option<Range<u64>>,
    limit: u64,
}

pub struct Listed {
    left: Range<u64>,
    positions: Vec<u64>,
    position: u64,
}

impl Operation for ListAudit {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("audit.list", Method::Get, "/hux/v1/audit", Access::TrustedHop(Reach::Owner))
            .card(Card::Foundation)
            .help("Lists how the owner's requests ended, oldest first, as they stood at the first page.");

    type Params = PageQuery;
    type Body = ();
    type Outcome = Listed;
    type Reply = Rendered<Page<AuditOutcome>>;

    fn validate(Input { params, .. }: Input<Self>) -> Result<Self, Error> {
        let parse = |cursor: String| {
            let (start, end) = cursor.split_once('-')?;
            Some(start.parse().ok()?..end.parse().ok()?)
        };
        let left =
            params.cursor.map(|cursor| parse(cursor).ok_or_else(PageQuery::not_a_cursor)).transpose()?;
        Ok(Self { left, limit: params.limit.get() as u64 })
    }

    fn decide(self, decision: &mut Decision) -> Result<Listed, Error> {
        let outcomes = audit::owner_outcomes(decision.caller.identity());
        let len = outcomes.len(decision.views())?;
        let left = self.left.unwrap_or(0..len);
        if left.start > left.end || left.end > len {
            return Err(PageQuery::not_a_cursor());
        }
        let positions =
            outcomes.slice(decision.views(), left.start..left.end.min(left.start + self.limit))?;
        Ok(Listed { left, positions, position: decision.position() })
    }

    async fn present(
        Listed { left, positions, position }: Listed,
        reading: Reading,
    ) -> Result<Self::Reply, Error> {
        let entries = reading.store().read(Some(Family::Audit), &positions, PAGE_BYTES).await?;
        let start = left.start + entries.len() as u64;
        let next = (start < left.end).then(|| format!("{start}-{}", left.end));
        reading.list(&entries, Render::With(render), json!({"next": next, "position": position})).await
    }
}

fn render(_: &Store, entry: &Entry, out: &mut Vec<u8>) -> Result<(), StoreError> {
    let record = entry.record()?;
    let Audited { action, resource, outcome, .. } = entry.parse(record.data.get())?;
    let outcome = AuditOutcome {
        schema: Default::default(),
        position: record.position,
        at: record.at.parse().map_err(|error| StoreError::damaged(entry.position, error))?,
        correlation_id: record.correlation_id.into(),
        actor: entry.parse(record.actor.get())?,
        identity: entry.parse(record.identity.map_or("null", |identity| identity.get()))?,
        action: action.into(),
        resource: resource.into(),
        outcome,
    };
    serde_json::to_writer(out, &outcome).expect("it has only string keys");
    Ok(())
}
