//! Memories, projects, artifacts and research beside the append, and as one owner's records grow.

use std::time::Duration;

use anyhow::Context;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::Plan;
use crate::docket::Docket;
use crate::http::{Connection, Request};
use crate::load::{self, CLIENTS, Client, System, median, median_of};
use crate::scores::Figure::PerSecond;
use crate::scores::Scores;
use crate::workload::{self, Command};

const LISTS: [&str; 8] =
    ["memory", "projects", "conversations", "artifacts", "sources", "passages", "citations", "notebooks"];

/// One owner's client, with a source and a passage to refer to.
pub struct Caller {
    pub connection: Connection,
    subject: String,
    references: [Value; 2],
}

impl Caller {
    pub async fn open(docket: &Docket, owner: u32) -> anyhow::Result<Self> {
        let (connection, subject) = (docket.connect().await?, workload::subject(owner));
        let mut caller = Self { connection, subject, references: Default::default() };
        caller.references[0] = caller.make("sources").await?["id"].take();
        caller.references[1] = caller.make("passages").await?["id"].take();
        Ok(caller)
    }

    pub async fn call(&mut self, method: &str, path: &str, body: &str, status: u16) -> anyhow::Result<&[u8]> {
        let (path, idempotency_key) = (&format!("/hux/v1/{path}"), &workload::random_key());
        self.connection
            .call(Request { method, path, subject: &self.subject, idempotency_key, body }, status)
            .await
    }

    async fn create(&mut self, list: &str) -> anyhow::Result<&[u8]> {
        let (short, long, [source, passage]) = (workload::words(6), workload::words(30), &self.references);
        let conversation = format!("conv-{}", rand::random_range(0..20));
        let body = match list {
            "memory" => {
                json!({"content": format!("{long} item{}", rand::random_range(0..5000)), "topic": workload::words(1), "conversation_id": conversation})
            }
            "projects" => json!({"name": short, "description": long}),
            "conversations" => json!({"title": short}),
            "artifacts" => json!({"title": short, "content": long, "conversation_id": conversation}),
            "sources" => {
                json!({"title": short, "url": format!("https://example.com/{}", workload::random_key())})
            }
            "passages" => json!({"source_id": source, "text": long}),
            "citations" => {
                json!({"conversation_id": conversation, "message_id": "m", "claim": long, "passage_ids": [passage], "support": "supports"})
            }
            _ => json!({"question": short, "notes": long, "source_ids": [source]}),
        };
        self.call("POST", list, &body.to_string(), 201).await
    }

    async fn make(&mut self, list: &str) -> anyhow::Result<Value> {
        Ok(serde_json::from_slice(self.create(list).await?)?)
    }
}

#[derive(Clone, Copy)]
enum Step {
    Create,
    Update,
    Read,
}

/// Takes one step again and again; an update or a read, on a record of its own.
struct Repeater {
    caller: Caller,
    list: &'static str,
    step: Step,
    path: String,
}

impl Client for Repeater {
    async fn send(&mut self, _: Command) -> anyhow::Result<()> {
        match self.step {
            Step::Create => self.caller.create(self.list).await.map(drop),
            Step::Read => self.caller.call("GET", &self.path, "", 200).await.map(drop),
            Step::Update => {
                let body = match self.list {
                    "memory" => json!({"retrievable": rand::random::<bool>()}),
                    "projects" => json!({"name": workload::words(6)}),
                    "passages" => json!({"locator": workload::words(6)}),
                    "citations" => json!({"note": workload::words(6)}),
                    "notebooks" => json!({"notes": workload::words(30)}),
                    _ => json!({"title": workload::words(6)}),
                };
                *self.caller.connection.if_match.get_or_insert(0) += 1;
                self.caller.call("PATCH", &self.path, &body.to_string(), 200).await.map(drop)
            }
        }
    }
}

async fn rate(docket: &Docket, list: &'static str, step: Step, length: Duration) -> anyhow::Result<f64> {
    let mut clients = Vec::new();
    for client in 0..CLIENTS as u32 {
        let mut caller = Caller::open(docket, client % workload::OWNERS).await?;
        let path = format!("{list}/{}", caller.make(list).await?["id"].as_str().context("it has no id")?);
        clients.push(Repeater { caller, list, step, path });
    }
    Ok(load::drive(clients, length).await?.0.rate)
}

pub async fn beside_the_append(plan: &Plan, scores: &mut Scores) -> anyhow::Result<()> {
    let (mut docket, length, mut all) = (plan.docket()?, plan.round / 3, Vec::new());
    println!(
        "| {CLIENTS} clients | append | create | × | update | × | read | × |\n|---|---|---|---|---|---|---|---|"
    );
    for list in LISTS {
        let mut rounds: [Vec<f64>; 4] = Default::default();
        for _ in 0..plan.rounds {
            rounds[0].push(load::run(&mut docket, CLIENTS, length).await?.rate);
            for (step, rates) in [Step::Create, Step::Update, Step::Read].into_iter().zip(&mut rounds[1..]) {
                rates.push(rate(&docket, list, step, length).await?);
            }
        }
        let [append, rates @ ..] = rounds.map(median_of);
        let cells: String = rates.iter().map(|rate| format!(" {rate:.0} | {:.2} |", rate / append)).collect();
        println!("| {list} | {append:.0} |{cells}");
        all.push((list, append, rates));
    }
    println!();
    for (step, name) in ["create", "update", "read"].iter().enumerate() {
        let worst = all.iter().min_by(|a, b| (a.2[step] / a.1).total_cmp(&(b.2[step] / b.1)));
        let (list, append, rates) = worst.context("nothing was run")?;
        let work = format!("the slowest {name}, of {list}");
        scores.add(&work, PerSecond(rates[step]), "our append", PerSecond(*append)).required(0.5).goal(1.0);
    }
    Ok(())
}

pub async fn as_records_grow(mut docket: Docket, plan: &Plan) -> anyhow::Result<()> {
    const SIZES: [usize; 2] = [1000, 100_000];
    let searches = [
        "memory?topic=deploy&limit=10",
        "memory/retrieve?q=item77&limit=10",
        "memory/retrieve?q=retry+the+payment+item77&limit=10",
        "memory/retrieve?q=payment&limit=10",
        "memory/retrieve?q=retry+the+payment&limit=10",
        "memory/retrieve?q=why+did+the+payment+for+order+item77+of+a+customer+fail+to+retry&limit=10",
    ];
    let mut rows: Vec<_> = LISTS.into_iter().chain(searches).map(|path| (path, String::new())).collect();
    let mut once = ["the first search", "a search at the moment of a start", "erasing the owner"]
        .map(|name| (name, String::new()));
    for (owner, size) in (0..).zip(SIZES) {
        let mut fillers = JoinSet::new();
        for _ in 0..50 {
            let mut caller = Caller::open(&docket, owner).await?;
            fillers.spawn(async move {
                for list in (0..size / 50).flat_map(|_| LISTS) {
                    caller.create(list).await?;
                }
                anyhow::Ok(())
            });
        }
        fillers.join_all().await.into_iter().collect::<anyhow::Result<()>>()?;

        let timed = async |docket: &Docket, method, path, turns| {
            let (mut connection, subject) = (docket.connect().await?, &workload::subject(owner));
            let path = &format!("/hux/v1/{path}");
            let turn = async |_| {
                connection.call(Request { method, ..Request::get(path, subject) }, 200).await.map(drop)
            };
            let seconds = median(turns, turn).await?;
            anyhow::Ok(format!(" {:.1} |", seconds * 1e3))
        };
        once[0].1 += &timed(&docket, "GET", searches[1], 1).await?;
        docket.rest(plan).await?;
        for (path, cells) in &mut rows {
            *cells += &timed(&docket, "GET", path, 31).await?;
        }
        docket.kill_and_start()?;
        once[1].1 += &timed(&docket, "GET", searches[1], 1).await?;
        once[2].1 += &timed(&docket, "POST", "privacy/erase", 1).await?;
    }
    println!("| ms, with this many of each kind | {} | {} |\n|---|---|---|", SIZES[0], SIZES[1]);
    rows.into_iter().chain(once).for_each(|(name, cells)| println!("| {name} |{cells}"));
    println!();
    Ok(())
}
