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

struct Field {
    docket: Docket,
    postgres: Postgres,
    redis: Redis,
    /// With a PostgreSQL of its own, which has the peer's settings.
    node: (Docket, Postgres),
}

impl Field {
    async fn start(plan: &Plan) -> anyhow::Result<Self> {
        let database = Postgres::start().await?;
        // It is the only node, so none needs to reach it.
        let node = Docket::start(
            &plan.binary,
            &format!("log = '{}'\nadvertise = 'http://localhost'", database.url()),
        )?;
        Ok(Self {
            docket: plan.docket()?,
            postgres: Postgres::start().await?,
            redis: Redis::start().await?,
            node: (node, database),
        })
    }

    /// Prints a row, and gives its rates.
    async fn race(
        &mut self,
        name: &str,
        plan: &Plan,
        clients: usize,
        next: Input,
    ) -> anyhow::Result<[f64; 4]> {
        let mut runs: [Vec<Run>; 4] = Default::default();
        // Taking turns spreads the machine's moods over all of them.
        for _ in 0..plan.rounds {
            runs[0].push(load::run_of(next, &mut self.docket, clients, plan.round).await?);
            runs[1].push(load::run_of(next, &mut self.postgres, clients, plan.round).await?);
            runs[2].push(load::run_of(next, &mut self.redis, clients, plan.round).await?);
            runs[3].push(load::run_of(next, &mut self.node.0, clients, plan.round).await?);
        }
        let medians = runs.map(Run::median);
        println!("| {name} |{}", medians.iter().map(Run::to_string).collect::<String>());
        Ok(medians.map(|run| run.rate))
    }
}

fn heading(first: &str) {
    println!(
        "| {first} | Docket | p99 | PostgreSQL | p99 | Redis | p99 | a node | p99 |\n|---|---|---|---|---|---|---|---|---|"
    );
}

pub async fn by_clients(plan: &Plan, scores: &mut Scores) -> anyhow::Result<()> {
    let (mut field, mut rows) = (Field::start(plan).await?, Vec::new());
    println!("{}; {}\n", field.postgres.version, field.redis.version);
    heading("clients");
    for clients in [1, 16, 32, CLIENTS] {
        rows.push(field.race(&clients.to_string(), plan, clients, Command::random).await?);
    }
    println!();
    let best =
        rows.iter().map(|[_, postgres, ..]| *postgres).max_by(f64::total_cmp).context("nothing was run")?;
    let [[lone, its_lone, ..], [ours, postgres, redis, node]] =
        [rows[0], rows[rows.len() - 1]].map(|row| row.map(PerSecond));
    scores.add("commands, 64 clients", ours, "PostgreSQL", postgres).required(3.0);
    scores.add("commands, 64 clients", ours, "PostgreSQL at its best count", PerSecond(best)).required(2.0);
    scores.add("commands, 64 clients", ours, "Redis behind HTTP", redis).goal(2.0);
    scores.add("the same through a node", node, "PostgreSQL", postgres).required(2.0);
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
