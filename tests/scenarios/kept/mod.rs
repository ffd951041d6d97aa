//! Memories, projects, artifacts and research, and forgetting them.

mod artifacts;
mod browser;
mod erasure;
mod memory;
mod projects;
mod research;
mod search;

use crate::support::*;

impl Caller {
    /// Creates a record under `/hux/v1`.
    #[track_caller]
    pub fn make(&self, list: &str, body: Value) -> Value {
        self.post(&format!("/hux/v1/{list}"), &body).expect(201)
    }

    /// A request about one record, at the revision that it has here.
    #[track_caller]
    pub fn act(&self, method: &str, record: &Value, action: &str, body: Value) -> Reply {
        self.with("If-Match", &record["revision"]).send(method, &(path_of(record) + action), body.to_string())
    }

    #[track_caller]
    fn change(&self, record: &Value, body: Value) -> Reply {
        self.act("PATCH", record, "", body)
    }

    /// The record as it is now.
    #[track_caller]
    pub fn again(&self, record: &Value) -> Value {
        self.get(&path_of(record)).expect(200)
    }

    /// One field of each item of a list; `list` has a query already.
    #[track_caller]
    fn each(&self, list: &str, pointer: &str) -> Value {
        column(&self.all(&format!("/hux/v1/{list}"), "cursor"), pointer)
    }

    #[track_caller]
    fn kinds_in(&self, conversation: &str) -> Value {
        column(&self.history(conversation), "/kind")
    }
}

pub fn path_of(record: &Value) -> String {
    let kind = record["schema"].as_str().unwrap().split('.').nth(1).unwrap();
    format!("/hux/v1/{kind}{}/{}", if kind == "memory" { "" } else { "s" }, record["id"].as_str().unwrap())
}

#[test]
fn paging_while_records_are_added_gives_each_once_and_in_order() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice();
    let source = alice.make("sources", json!({"title": "first"}))["id"].clone();
    for list in ["memory", "projects", "artifacts", "passages", "citations", "notebooks", "sources"] {
        let mut made: Vec<_> = [source.clone()].into_iter().filter(|_| list == "sources").collect();
        let mut add = || {
            let text = format!("number {}", made.len());
            let body = json!({
                "content": text, "name": text, "title": text, "text": text, "claim": text, "question": text,
                "source_id": source, "conversation_id": "c1", "message_id": "m", "passage_ids": [], "support": "unverified",
            });
            made.push(alice.make(list, body)["id"].clone());
        };
        (0..7).for_each(|_| add());
        let (mut seen, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor {
            add();
            let page = alice.get(&format!("/hux/v1/{list}?limit=3&cursor={after}")).expect(200);
            seen.extend(page["items"].as_array().unwrap().iter().map(|item| item["id"].clone()));
            cursor = page["next"].as_str().map(String::from);
        }
        assert_eq!(seen, made, "{list}");
        alice.get(&format!("/hux/v1/{list}?cursor=nonsense")).refused(400, "invalid", "cursor");
    }
}

#[test]
fn of_racing_changes_to_one_revision_exactly_one_lands() {
    let site = Site::new();
    let server = site.serve();
    let project = server.alice().make("projects", json!({"name": "p"}));
    let replies = in_parallel(16, |n| server.alice().change(&project, json!({"description": n.to_string()})));
    let (landed, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 200);
    assert_eq!(column(landed.iter().map(|reply| &reply.json), ""), json!([server.alice().again(&project)]));
    assert!(refused.iter().all(|reply| reply.status == 409 && reply.json["details"]["revision"] == 2));
}
