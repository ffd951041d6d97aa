//! Random operations, clock jumps and restarts, against a small model of the rules.

use std::collections::{BTreeMap, BTreeSet};

use rand::prelude::*;

use super::*;
use crate::support::embedded::Embedded;

const DAY: i64 = 86_400;
const CAPABILITIES: [&str; 3] = ["read_files", "shell", "deploy"];

#[derive(Default)]
struct Policy {
    level: &'static str,
    grants: Vec<(&'static str, &'static str)>,
    calls: Option<u64>,
    tokens: Option<u64>,
    daily_calls: Option<u64>,
}

#[derive(Clone, PartialEq)]
struct Wanted {
    run: usize,
    capability: &'static str,
    command: &'static str,
    external: bool,
}

struct Approval {
    path: String,
    wanted: Wanted,
    asked: i64,
    expires: i64,
    /// A status, or `used`.
    state: &'static str,
    changed: usize,
}

/// Runs come in trees of three: run N is the child of run N - 1 unless 3 divides N.
#[derive(Default)]
struct Model {
    now: i64,
    changes: usize,
    /// By scope, the narrowest first.
    policies: BTreeMap<&'static str, Policy>,
    approvals: Vec<Approval>,
    allowed_for_run: BTreeSet<(usize, &'static str)>,
    stopped: BTreeSet<usize>,
    receipts: BTreeMap<usize, (&'static str, u64)>,
    calls: BTreeMap<usize, u64>,
    tokens: BTreeMap<usize, u64>,
    daily_calls: BTreeMap<i64, u64>,
    released: usize,
}

impl Model {
    fn change(&mut self, state: &'static str, which: impl Fn(&Approval) -> bool) {
        for approval in
            self.approvals.iter_mut().filter(|it| matches!(it.state, "pending" | "approved") && which(it))
        {
            self.changes += 1;
            (approval.state, approval.changed) = (state, self.changes);
        }
    }

    fn gate(&mut self, wanted: &Wanted) -> &'static str {
        let Wanted { run, capability, external, .. } = *wanted;
        let (tree, day) = (run / 3, self.now.div_euclid(DAY));
        let over = |spent: Option<&u64>, limit: Option<u64>| {
            limit.is_some_and(|limit| *spent.unwrap_or(&0) >= limit)
        };
        let rulings = |policy: &Policy| -> Vec<_> {
            policy.grants.iter().filter(|it| it.0 == capability).map(|it| it.1).collect()
        };
        if self.stopped.contains(&run) {
            return "run_stopped";
        }
        if self.policies.values().any(|it| {
            over(self.calls.get(&tree), it.calls)
                || over(self.tokens.get(&tree), it.tokens)
                || over(self.daily_calls.get(&day), it.daily_calls)
        }) {
            return "budget_exhausted";
        }
        if self.policies.values().any(|policy| rulings(policy).contains(&"deny")) {
            return "denied_by_policy";
        }
        let level = self.policies.values().next().map_or("safe", |policy| policy.level);
        let by_policy = match self.policies.values().map(rulings).find(|rulings| !rulings.is_empty()) {
            Some(rulings) => !rulings.contains(&"ask"),
            None => level == "autonomous" || level == "safe" && capability == "read_files",
        };
        let fits =
            |it: &&Approval| it.wanted == *wanted || it.wanted == Wanted { external: true, ..wanted.clone() };
        let with = |state| self.approvals.iter().filter(fits).filter(move |it| it.state == state);
        let reason = if !external && (by_policy || self.allowed_for_run.contains(&(run, capability))) {
            "allowed_by_policy"
        } else if with("approved").next().is_some() {
            // The oldest of each kind is next in line, and of those two the one that was approved last goes.
            let oldest =
                [true, false].map(|asked_as| with("approved").find(|it| it.wanted.external == asked_as));
            let used = oldest.into_iter().flatten().max_by_key(|it| it.changed).unwrap();
            let (path, was_external) = (used.path.clone(), used.wanted.external);
            self.released += usize::from(was_external);
            self.change("used", |it| it.path == path);
            "approved"
        } else if with("pending").next().is_some() {
            return "approval_pending";
        } else {
            return match self.approvals.iter().filter(fits).max_by_key(|it| it.changed).map(|it| it.state) {
                Some("used") => "approval_used",
                Some("denied") => "approval_denied",
                Some("expired") => "approval_expired",
                _ => "approval_required",
            };
        };
        *self.calls.entry(tree).or_default() += 1;
        *self.daily_calls.entry(day).or_default() += 1;
        reason
    }
}

struct Trial {
    random: StdRng,
    model: Model,
    alice: Caller,
    worker: Caller,
    /// The newest tree. Work moves on to new ones, since a stop is for good.
    tree: usize,
    reasons: BTreeSet<String>,
}

impl Trial {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        *options.choose(&mut self.random).unwrap()
    }

    fn wanted(&mut self) -> Wanted {
        let recent =
            self.model.approvals.iter().rev().take(4).map(|it| it.wanted.clone()).choose(&mut self.random);
        let (run, capability) = (self.tree * 3 + self.pick(&[0, 1, 2]), self.pick(&CAPABILITIES));
        let fresh = Wanted {
            run,
            capability,
            command: self.pick(&["x", "y"]),
            external: capability == "deploy" || self.random.random_bool(0.2),
        };
        recent.filter(|_| self.random.random_bool(0.6)).unwrap_or(fresh)
    }

    fn call(Wanted { run, capability, command, external }: &Wanted) -> Call {
        let parent = (run % 3 > 0).then(|| (run - 1).to_string());
        Call::new(&run.to_string(), capability, command)
            .with("external", *external)
            .with("parent_run_id", parent)
    }

    fn gate(&mut self, wanted: &Wanted) {
        let reason = self.worker.gate(&Self::call(wanted));
        assert_eq!(reason, self.model.gate(wanted));
        self.reasons.insert(reason);
    }

    fn begin_tree(&mut self) {
        self.tree += 1;
        (0..3).for_each(|depth| {
            self.gate(&Wanted {
                run: self.tree * 3 + depth,
                capability: "deploy",
                command: "none",
                external: true,
            })
        });
    }

    fn ask(&mut self) {
        let (wanted, seconds) = (self.wanted(), self.pick(&[30, 900]));
        let mut body = Self::call(&wanted).approval_body();
        body["expires_in_s"] = json!(seconds);
        if self.model.stopped.contains(&wanted.run) {
            return drop(self.worker.post("/hux/v1/approvals", &body).expect(409));
        }
        let (path, expires) = (self.worker.ask_with(&body), self.model.now + seconds);
        self.model.approvals.push(Approval {
            path,
            wanted,
            asked: self.model.now,
            expires,
            state: "pending",
            changed: 0,
        });
    }

    fn decide(&mut self) {
        let choice = self.pick(&["once", "once", "run", "always", "deny"]);
        let Some(approval) = self.model.approvals.iter().rev().take(2).choose(&mut self.random) else {
            return;
        };
        let (path, Wanted { run, capability, external, .. }) =
            (approval.path.clone(), approval.wanted.clone());
        if approval.state != "pending" {
            return drop(self.alice.choose(&path, choice).expect(409));
        }
        self.alice.choose(&path, choice).expect(200);
        self.model.change(if choice == "deny" { "denied" } else { "approved" }, |it| it.path == path);
        if !external && choice == "run" {
            self.model.allowed_for_run.insert((run, capability));
        } else if !external && choice == "always" {
            self.model
                .policies
                .entry("global")
                .or_insert(Policy { level: "safe", ..Policy::default() })
                .grants
                .push((capability, "allow"));
        }
    }

    fn set_policy(&mut self) {
        let policy = Policy {
            level: self.pick(&["ask_first", "safe", "autonomous"]),
            grants: (0..self.pick(&[0, 1, 2]))
                .map(|_| (self.pick(&CAPABILITIES), self.pick(&["allow", "allow", "ask", "ask", "deny"])))
                .collect(),
            calls: self.pick(&[None, None, Some(6)]),
            tokens: self.pick(&[None, Some(100)]),
            daily_calls: self.pick(&[None, None, None, Some(15)]),
        };
        let grants: Vec<_> =
            policy.grants.iter().map(|(capability, decision)| grant(capability, decision)).collect();
        let (budgets, daily) = (
            json!({"tool_calls": policy.calls, "tokens": policy.tokens}),
            json!({"tool_calls": policy.daily_calls}),
        );
        let scope = self.pick(&["conversation:c1", "global"]);
        self.alice.set_policy(
            scope,
            json!({"level": policy.level, "grants": grants, "budgets": budgets, "daily_budgets": daily}),
        );
        self.model.policies.insert(scope, policy);
    }

    fn spend(&mut self) {
        let (run, tokens) = (self.wanted().run, self.pick(&[10, 60]));
        let spent = self.model.tokens.entry(run / 3).or_default();
        *spent += tokens;
        assert_eq!(self.worker.spend(&run.to_string(), tokens as i64).expect(200)["spent"]["tokens"], *spent);
    }

    fn stop(&mut self) {
        let (run, by_gateway, vouching) = (self.wanted().run, self.random.random(), self.random.random());
        let reply = if by_gateway { &self.worker } else { &self.alice }.stop(&run.to_string(), vouching);
        let (earlier, outcome) = (
            self.model.receipts.get(&run).copied(),
            if by_gateway && vouching { "cancelled" } else { "failed_to_cancel" },
        );
        let expected = match earlier {
            None => (outcome, 1),
            Some(("failed_to_cancel", _)) if outcome == "cancelled" => (outcome, 2),
            Some(unchanged) => unchanged,
        };
        let receipt = reply.expect(if earlier.is_none() { 201 } else { 200 });
        assert_eq!(json!([receipt["outcome"], receipt["revision"]]), json!(expected));
        self.model.receipts.insert(run, expected);
        let closed = run..(run / 3 + 1) * 3;
        self.model.change("cancelled", |it| closed.contains(&it.wanted.run));
        self.model.stopped.extend(closed);
    }

    fn check_approvals(&self) {
        let listed = self.alice.all("/hux/v1/approvals?limit=1000", "cursor");
        let states = listed
            .iter()
            .map(|it| if it["used_at"].is_string() { "used" } else { it["status"].as_str().unwrap() });
        assert_eq!(
            states.collect::<Vec<_>>(),
            self.model.approvals.iter().map(|it| it.state).collect::<Vec<_>>()
        );
    }
}

fn run_trial(seed: u64) -> BTreeSet<String> {
    let site = Site::new();
    let mut server = Embedded::at_noon(&site);
    let model = Model { now: DAY / 2, ..Model::default() };
    let mut trial = Trial {
        random: StdRng::seed_from_u64(seed),
        model,
        alice: server.alice(),
        worker: server.worker(),
        tree: 0,
        reasons: BTreeSet::new(),
    };
    trial.begin_tree();
    for _ in 0..300 {
        match trial.random.random_range(0..100) {
            0..42 => {
                let wanted = trial.wanted();
                trial.gate(&wanted);
            }
            42..58 => trial.ask(),
            58..75 => trial.decide(),
            75..81 => trial.set_policy(),
            81..84 => trial.spend(),
            84..88 => trial.stop(),
            88..93 => trial.begin_tree(),
            93..99 => {
                let seconds = trial.pick(&[30, 30, 900, DAY, -45, -DAY]);
                // The list records every expiry first; left to the timer, their order would be a race.
                server.pass_seconds(seconds);
                let now = trial.model.now + seconds;
                trial.model.now = now;
                trial.model.change("expired", |it| it.expires <= now || now + 60 < it.asked);
                trial.check_approvals();
            }
            _ => {
                server = server.restart(&site);
                (trial.alice, trial.worker) = (server.alice(), server.worker());
            }
        }
    }
    trial.check_approvals();
    let releases =
        server.records("family=autonomy").iter().filter(|record| record["type"] == "call.released").count();
    assert_eq!(releases, trial.model.released);
    assert_eq!(site.docket("replay --check --json").json()["matches"], true);
    trial.reasons
}

#[test]
fn the_server_agrees_with_the_model() {
    let seeds = std::env::var("DOCKET_SEEDS").map_or(6, |count| count.parse().unwrap());
    let trial = |seed| {
        println!("seed {seed}");
        run_trial(seed)
    };
    let reasons: BTreeSet<_> = (0..seeds).flat_map(trial).collect();
    assert_eq!(reasons.len(), 10, "every reason but out_of_scope came up: {reasons:?}");
}
