//! What the server does by itself, between requests.

pub mod repo;
mod warming;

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
            if pipeline.store().term().is_none() {
                continue;
            }
            if tick % TICKS_PER_TALLY == 0 {
                let _tried_again_later = access::founding::issue_first_keys(pipeline.store());
                pipeline.record_tally();
                let _tried_again_later = access::recovery::grant(pipeline.store()).await;
            }
            follow_the_clock(pipeline).await;
        }
    };
    tokio::select! {
        () = ticking => {}
        () = warming::run(&pipeline.services) => {}
        () = repo::run_until(&pipeline.services, true, done) => {}
    }
    pipeline.record_tally();
}

/// Records what has come due. It takes short turns, so that a backlog after a long stop holds no request up. A failure
/// is left for the next time.
pub async fn follow_the_clock(pipeline: &Pipeline) {
    pipeline.services.reserve.look();
    let mut sweep = Sweep::default();
    let mut step = |transaction: &mut Transaction| {
        Ok::<_, Error>(
            autonomy::approvals::expire_due(transaction)?
                || memory::rules::expire_due(transaction)?
                || sweep.step(transaction)?,
        )
    };
    while let Ok((more, commit)) = pipeline.store().decide(&mut step)
        && more
        && commit.durable().await.is_ok()
    {
        tokio::task::yield_now().await;
    }
}
