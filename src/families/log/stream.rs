use docket_contracts::access::Scope;
use docket_contracts::log::{LogQuery, LogRecord};
use docket_contracts::page::Order;
use docket_contracts::{Code, Error};

use super::rules;
use crate::operation::*;

pub struct StreamRecords(LogQuery);

impl Operation for StreamRecords {
    const DESCRIPTOR: Descriptor =
        Descriptor::new("log.stream", Method::Get, "/admin/v1/log/stream", Access::Scope(Scope::LogRead))
            .help(
                "Streams records, past and then live, without their content. A frame's id is the position.",
            );

    type Params = LogQuery;
    type Body = ();
    type Outcome = Cursor;
    type Reply = Events<LogRecord>;

    fn validate(Input { params, last_event_id, .. }: Input<Self>) -> Result<Self, Error> {
        if params.order == Order::Descending {
            return Err(Code::Invalid.at("order", "a stream only goes forward"));
        }
        Ok(Self(LogQuery { after: last_event_id.unwrap_or(params.after), ..params }))
    }

    fn decide(self, decision: &mut Decision) -> Result<Cursor, Error> {
        rules::open(self.0, decision)
    }

    async fn present(cursor: Cursor, reading: Reading) -> Result<Self::Reply, Error> {
        Ok(Feed::open(cursor, rules::RENDER, reading).await?.into())
    }
}
