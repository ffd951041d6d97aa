//! `/metrics`. Labels come from the catalog, never from a request.

use std::time::Duration;

use prometheus_client::encoding::text::{encode_eof, encode_registry};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::pipeline::Pipeline;

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Debug, PartialEq, Eq, Hash, prometheus_client::encoding::EncodeLabelSet)]
struct Ending {
    action: &'static str,
    status: u16,
}

pub(super) struct Metrics {
    requests: Family<Ending, Counter>,
    durations: Family<[(&'static str, &'static str); 1], Histogram>,
}

impl Metrics {
    pub fn new() -> Self {
        let durations = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(0.000_25, 2.0, 15))) as fn() -> _,
        );
        Self { requests: Family::default(), durations }
    }

    pub fn observe(&self, action: &'static str, status: u16, took: Duration) {
        self.requests.get_or_create(&Ending { action, status }).inc();
        self.durations.get_or_create(&[("action", action)]).observe(took.as_secs_f64());
    }

    pub fn encode(&self, pipeline: &Pipeline) -> String {
        let (store, mut registry) = (pipeline.store(), Registry::with_prefix("docket"));
        registry.register("requests", "Requests answered", self.requests.clone());
        registry.register("request_duration_seconds", "Time to a reply's first byte", self.durations.clone());
        registry.register(
            "commits",
            "Batches made durable, one fsync each",
            ConstCounter::new(store.commits()),
        );
        let indexed = ConstCounter::new(pipeline.services.search.changes_indexed());
        registry.register("memories_indexed", "Changes to memories that search has taken in", indexed);
        for (name, help, value) in [
            ("log_position", "The position of the newest durable record", store.durable_position() as i64),
            (
                "replay_position",
                "Where a replay has got to; 0 if none is running",
                store.replayed_position() as i64,
            ),
            (
                "disk_reserve_reached",
                "1 while only what is urgent goes on",
                pipeline.services.reserve.is_reached().into(),
            ),
            (
                "leader",
                "1 if this process appends to the log, and 0 if it follows",
                store.term().is_some().into(),
            ),
            ("waiting_requests", "Requests under way", pipeline.waiting.inside() as i64),
            ("open_streams", "Streams and exports under way", pipeline.streams.inside() as i64),
            (
                "store_available",
                "1 unless a write has failed and the store is reopening",
                store.is_available().into(),
            ),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        let mut text = String::new();
        encode_registry(&mut text, &registry)
            .and_then(|()| encode_eof(&mut text))
            .expect("a string takes any write");
        text
    }
}
