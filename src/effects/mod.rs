//! What the server does by itself, between requests.

pub mod repo;

use std::time::Duration;

use crate::families::autonomy;
use crate::pipeline::Pipeline;

/// Deadlines are polled, not slept to, so that a clock that jumps is followed.
const TICK: Duration = Duration::from_millis(100);
const TICKS_PER_TALLY: u64 = 10;

/// Runs until `done` ends.
pub async fn run_until(pipeline: &Pipeline, done: impl Future<Output = ()>) {
    let ticking = async {
        for tick in 1.. {
            tokio::time::sleep(TICK).await;
            if tick % TICKS_PER_TALLY == 0 {
                pipeline.record_tally();
            }
            expire_approvals(pipeline).await;
        }
    };
    tokio::select! {
        () = ticking => {}
        () = repo::run_until(&pipeline.services, true, done) => {}
    }
    pipeline.record_tally();
}

/// Takes short turns, so that a backlog after a long stop holds no request up. A failure is left for the next tick.
async fn expire_approvals(pipeline: &Pipeline) {
    while let Ok((more, commit)) = pipeline.store().decide(autonomy::approvals::expire_due)
        && more
        && commit.durable().await.is_ok()
    {}
}
