//! A data folder, a server on it, and callers of that server.

mod caller;
pub mod embedded;
mod schemas;
mod site;
pub mod stored;

use std::time::{Duration, Instant};

pub use caller::{ALICE, BOB, Caller, Reply};
pub use schemas::assert_fits;
pub use serde_json::{Value, json};
pub use site::{BINARY, Ran, Server, Site};

pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn path_variable() -> String {
    std::env::var("PATH").unwrap()
}

pub fn events(conversation: &str) -> String {
    format!("/hux/v1/conversations/{conversation}/events")
}

pub fn message(summary: &str) -> Value {
    json!({"kind": "message.user", "summary": summary})
}

/// One field of each item.
pub fn column<'a>(items: impl IntoIterator<Item = &'a Value>, pointer: &str) -> Value {
    items.into_iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Some(found) => return found,
            None if started.elapsed() > PATIENCE => panic!("it never came about that {what}"),
            None => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}

/// Runs `work` on that many threads at once.
pub fn in_parallel<T: Send>(threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = std::sync::Barrier::new(threads);
    std::thread::scope(|scope| {
        let (work, start) = (&work, &start);
        let run = |index| {
            scope.spawn(move || {
                start.wait();
                work(index)
            })
        };
        (0..threads).map(run).collect::<Vec<_>>().into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
