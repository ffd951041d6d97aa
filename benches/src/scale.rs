//! A store beside one that has grown ten times as large.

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

pub async fn measure(plan: &Plan, scores: &mut Scores) -> anyhow::Result<()> {
    let (mut smaller, mut docket) = (plan.docket()?, plan.docket()?);
    let filling = docket.fill_to(10 * plan.records).await?;
    let peak = docket.server.peak_bytes()?;
    smaller.fill_to(plan.records).await?;
    let [small, large] = figures([&mut smaller, &mut docket], plan).await?;
    drop(smaller);
    for (work, (large, small)) in ["commands", "a page of 100 events", "a start after `kill -9`"]
        .iter()
        .zip(large.into_iter().zip(small))
    {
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
async fn figures(mut stores: [&mut Docket; 2], plan: &Plan) -> anyhow::Result<[[Figure; 3]; 2]> {
    let mut samples: [[Vec<f64>; 3]; 2] = Default::default();
    for docket in &stores {
        docket.rest(plan).await?;
    }
    for _ in 0..plan.turns {
        for (docket, [_, pages, _]) in stores.iter_mut().zip(&mut samples) {
            pages.push(page_seconds(docket).await?);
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
        .map(|[rate, page, start]| [PerSecond(rate), Seconds(page), Seconds(start)]))
}

/// The median of a hundred pages, from anywhere in any conversation.
async fn page_seconds(docket: &mut Docket) -> anyhow::Result<f64> {
    let (mut connection, least_seq) = (docket.connect().await?, docket.count().await? / 1200);
    let page = async |_| {
        let workload::Command { subject, conversation, .. } = workload::Command::random();
        let after = rand::random_range(0..least_seq.saturating_sub(100).max(1));
        let path = format!("/hux/v1/conversations/{conversation}/events?after_seq={after}");
        connection.call(Request::get(&path, &subject), 200).await.map(drop)
    };
    median(100, page).await
}
