//! What the server does by itself, between requests.

pub mod repo;

use std::time::Duration;

use docket_contracts::Error;

use crate::families::privacy::Sweep;
use crate::families::{access, autonomy, memory};
use crate::pipeline::Pipeline;
use crate::store::Transaction;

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
                let _tried_again_later = access::recovery::grant(pipeline.store()).await;
            }
            pipeline.services.reserve.look();
            let mut sweep = Sweep::default();
            in_turns(pipeline, |transaction| {
                Ok(autonomy::approvals::expire_due(transaction)?
                    || memory::rules::expire_due(transaction)?
                    || sweep.step(transaction)?)
            })
            .await;
        }
    };
    tokio::select! {
        () = ticking => {}
        () = repo::run_until(&pipeline.services, true, done) => {}
    }
    pipeline.record_tally();
}

/// Takes short turns, so that a backlog after a long stop holds no request up. A failure is left for the next tick.
async fn in_turns(pipeline: &Pipeline, mut step: impl FnMut(&mut Transaction) -> Result<bool, Error>) {
    while let Ok((more, commit)) = pipeline.store().decide(&mut step)
        && more
        && commit.durable().await.is_ok()
    {
        tokio::task::yield_now().await;
    }
}
