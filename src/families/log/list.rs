use docket_contracts::Error;
use docket_contracts::access::Scope;
use docket_contracts::log::{LogQuery, LogRecord};
use docket_contracts::page::Page;
use serde_json::json;

use super::rules;
use crate::operation::*;

pub struct ListRecords(LogQuery);

pub struct Listed {
    cursor: Cursor,
    limit: usize,
    position: u64,
}

impl Operation for ListRecords {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("log.list", Method::Get, "/admin/v1/log", Access::Scope(Scope::LogRead))
            .help("Gives a page of records, without their content. `next` is the `after` of the next page.");

    type Params = LogQuery;
    type Body = ();
    type Outcome = Listed;
    type Reply = Rendered<Page<LogRecord, u64>>;

    fn validate(input: Input<Self>) -> Result<Self, Error> {
        Ok(Self(input.params))
    }

    fn decide(self, decision: &mut Decision) -> Result<Listed, Error> {
        Ok(Listed {
            limit: self.0.limit.get(),
            cursor: rules::open(self.0, decision)?,
            position: decision.position(),
        })
    }

    async fn present(
        Listed { cursor, limit, position }: Listed,
        reading: Reading,
    ) -> Result<Self::Reply, Error> {
        let (entries, next) = cursor.page(reading.store(), position, limit).await?;
        reading.list(&entries, rules::RENDER, json!({"next": next, "position": position})).await
    }
}
