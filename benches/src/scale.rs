//! A store beside one that has grown ten times as large.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::docket::Docket;
use crate::http::Request;
use crate::load::{self, CLIENTS, Run, System, median, median_of};
use crate::process::output_of;
use crate::scores::Figure::{self, Bytes, PerSecond, Seconds};
use crate::scores::Scores;
use crate::{Plan, catalog, workload};

const NODE_TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/node");
const WORK: [&str; 4] = [
    "commands",
    "a page of 100 events from the disk",
    "a page from the system's cache",
    "a start after `kill -9`",
];
const PAGES: usize = 40;

pub async fn measure(plan: &Plan, scores: &mut Scores) -> anyhow::Result<()> {
    // Even a quick run's smaller store must have closed segments, as the larger has.
    let settings = if plan.is_quick { "segment_bytes = 4000000" } else { "" };
    let (mut smaller, mut docket) =
        (Docket::start(&plan.binary, settings)?, Docket::start(&plan.binary, settings)?);
    let filling = docket.fill_to(10 * plan.records).await?;
    let peak = docket.server.peak_bytes()?;
    smaller.fill_to(plan.records).await?;
    let [small, large] = figures([&mut smaller, &mut docket], plan).await?;
    drop(smaller);
    for (work, (large, small)) in WORK.iter().zip(large.into_iter().zip(small)) {
        scores
            .add(&format!("{work}, at ten times the records"), large, "the smaller store", small)
            .required(1.0 / 1.5)
            .goal(1.0);
    }
    let bound = Bytes(300 << 20);
    scores
        .add("peak memory, writing those", Bytes(peak), "its bound", bound)
        .required(1.0)
        .goal(300.0 / 128.0);
    if plan.is_quick {
        return Ok(());
    }

    println!("| {CLIENTS} clients, while | commands | p99 | worst |\n|---|---|---|---|");
    let show = |name, run: Run| println!("| {name} |{run} {} ms |", run.worst.as_millis());
    show("the store grows, flushes its views and rolls its segments", filling);
    show("a backup runs", docket.load_beside("backup --out backup").await?.0);
    std::fs::remove_dir_all(docket.path("backup"))?;
    docket.rest(plan).await?;
    let link = docket.run(["console", "--tenant", "slot-1", "--subject", &workload::subject(0)])?;
    match output_of(Command::new("node").args(["paint.mjs", &link, "conv-0"]).current_dir(NODE_TESTS)) {
        Ok(millis) => println!("\nThe console painted a long conversation's timeline in {millis} ms.\n"),
        Err(error) => eprintln!("the console is left out: {error}"),
    }
    docket.kill_and_start()?;
    let seconds = median(1, async |_| docket.command("replay")).await?;
    docket.command("export --out /dev/null --content")?;
    let peak = Bytes(docket.server.peak_bytes()?);
    println!(
        "A replay of it took {seconds:.1} s. With an export after that, the server's peak was {peak}.\n"
    );
    catalog::measure(&plan.docket()?, &docket).await
}

/// The stores take turns, so that a change in the machine's pace falls on both.
async fn figures(mut stores: [&mut Docket; 2], plan: &Plan) -> anyhow::Result<[[Figure; 4]; 2]> {
    let mut samples: [[Vec<f64>; 4]; 2] = Default::default();
    for docket in &stores {
        docket.rest(plan).await?;
    }
    for _ in 0..plan.turns {
        for (docket, [_, cold, cached, _]) in stores.iter_mut().zip(&mut samples) {
            time_pages(docket, cold, cached).await?;
        }
    }
    for _ in 0..plan.rounds {
        for (docket, [rates, ..]) in stores.iter_mut().zip(&mut samples) {
            rates.push(load::run(*docket, CLIENTS, plan.round / 2).await?.rate);
        }
    }
    for _ in 0..plan.turns {
        for (docket, [.., starts]) in stores.iter_mut().zip(&mut samples) {
            // What a start has to repair and replay depends on where the kill falls.
            let length = plan.round.mul_f64(rand::random_range(0.05..0.2)).max(Duration::from_millis(50));
            load::drive(load::connect(*docket, CLIENTS).await?, length).await?;
            starts.push(docket.kill_and_start()?.as_secs_f64());
        }
    }
    Ok(samples
        .map(|it| it.map(median_of))
        .map(|[rate, cold, cached, start]| [PerSecond(rate), Seconds(cold), Seconds(cached), Seconds(start)]))
}

/// Pages from anywhere in any conversation. What the system happens to have cached would decide their time, so it is
/// made to have none of the log, and then all that they read.
async fn time_pages(docket: &mut Docket, cold: &mut Vec<f64>, cached: &mut Vec<f64>) -> anyhow::Result<()> {
    let (mut connection, least_seq) = (docket.connect().await?, docket.count().await? / 1200);
    let pages = [(); PAGES].map(|()| {
        let workload::Command { subject, conversation, .. } = workload::Command::random();
        let after = rand::random_range(0..least_seq.saturating_sub(100).max(1));
        (format!("/hux/v1/conversations/{conversation}/events?after_seq={after}"), subject)
    });
    let mut seconds = async |(path, subject): &(String, String)| {
        median(1, async |_| connection.call(Request::get(path, subject), 200).await.map(drop)).await
    };
    for page in &pages {
        forget_cached(&docket.path("data/log"))?;
        cold.push(seconds(page).await?);
    }
    for page in &pages {
        seconds(page).await?;
    }
    // By now Docket's own cache has long lost the first.
    for page in &pages {
        cached.push(seconds(page).await?);
    }
    Ok(())
}

/// Only Linux can be told to.
fn forget_cached(folder: &Path) -> anyhow::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let _file = std::fs::File::open(entry?.path())?;
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(&_file, 0, None, rustix::fs::Advice::DontNeed)?;
    }
    Ok(())
}
