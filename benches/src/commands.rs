//! Single durable commands, beside the peers.

use anyhow::Context;

use crate::Plan;
use crate::docket::Docket;
use crate::load::{self, CLIENTS, Run};
use crate::postgres::Postgres;
use crate::redis::Redis;
use crate::scores::Figure::PerSecond;
use crate::scores::Scores;
use crate::workload::{self, Command, Input};

struct Field(Docket, Postgres, Redis);

impl Field {
    async fn start(plan: &Plan) -> anyhow::Result<Self> {
        Ok(Self(plan.docket()?, Postgres::start().await?, Redis::start().await?))
    }

    /// Prints a row, and gives its rates.
    async fn race(
        &mut self,
        name: &str,
        plan: &Plan,
        clients: usize,
        next: Input,
    ) -> anyhow::Result<[f64; 3]> {
        let mut runs: [Vec<Run>; 3] = Default::default();
        // Taking turns spreads the machine's moods over all three.
        for _ in 0..plan.rounds {
            runs[0].push(load::run_of(next, &mut self.0, clients, plan.round).await?);
            runs[1].push(load::run_of(next, &mut self.1, clients, plan.round).await?);
            runs[2].push(load::run_of(next, &mut self.2, clients, plan.round).await?);
        }
        let [docket, postgres, redis] = runs.map(Run::median);
        println!("| {name} |{docket}{postgres}{redis}");
        Ok([docket.rate, postgres.rate, redis.rate])
    }
}

fn heading(first: &str) {
    println!("| {first} | Docket | p99 | PostgreSQL | p99 | Redis | p99 |\n|---|---|---|---|---|---|---|");
}

pub async fn by_clients(plan: &Plan, scores: &mut Scores) -> anyhow::Result<()> {
    let (mut field, mut rows) = (Field::start(plan).await?, Vec::new());
    println!("{}; {}\n", field.1.version, field.2.version);
    heading("clients");
    for clients in [1, 16, 32, CLIENTS] {
        rows.push(field.race(&clients.to_string(), plan, clients, Command::random).await?);
    }
    println!();
    let best =
        rows.iter().map(|[_, postgres, _]| *postgres).max_by(f64::total_cmp).context("nothing was run")?;
    let [[lone, its_lone, _], [ours, postgres, redis]] =
        [rows[0], rows[rows.len() - 1]].map(|row| row.map(PerSecond));
    scores.add("commands, 64 clients", ours, "PostgreSQL", postgres).required(3.0);
    scores.add("commands, 64 clients", ours, "PostgreSQL at its best count", PerSecond(best)).required(2.0);
    scores.add("commands, 64 clients", ours, "Redis behind HTTP", redis).goal(2.0);
    scores.add("commands, 1 client", lone, "PostgreSQL", its_lone).required(0.5).goal(1.0);
    Ok(())
}

pub async fn by_input(plan: &Plan) -> anyhow::Result<()> {
    heading("64 clients");
    for (name, next) in workload::OTHER_INPUTS {
        // Redis keeps all in memory, and the large events come to gigabytes.
        Field::start(plan).await?.race(name, &Plan { rounds: 1, ..plan.clone() }, CLIENTS, next).await?;
    }
    println!();
    Ok(())
}

/// The node and the peer each have a PostgreSQL of their own, with the same settings.
pub async fn through_a_node(plan: &Plan, scores: &mut Scores) -> anyhow::Result<()> {
    let (database, mut peer) = (Postgres::start().await?, Postgres::start().await?);
    // It is the only node, so none needs to reach it.
    let settings = format!("log = '{}'\nadvertise = 'http://localhost'", database.url());
    let (mut node, mut runs) = (Docket::start(&plan.binary, &settings)?, <[Vec<Run>; 2]>::default());
    for _ in 0..plan.rounds {
        runs[0].push(load::run(&mut node, CLIENTS, plan.round).await?);
        runs[1].push(load::run(&mut peer, CLIENTS, plan.round).await?);
    }
    let [ours, theirs] = runs.map(|runs| PerSecond(Run::median(runs).rate));
    scores.add("commands through a node over PostgreSQL", ours, "PostgreSQL", theirs).required(2.0);
    Ok(())
}
