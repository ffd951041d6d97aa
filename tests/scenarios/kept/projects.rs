use super::*;
use crate::autonomy::Call;

#[test]
fn a_patch_changes_what_it_names_and_null_clears() {
    let site = Site::new();
    let server = site.serve();
    let project = server.alice().make("projects", json!({"name": "Shop", "description": "d", "tags": ["a"]}));
    let reply = server
        .alice()
        .change(&project, json!({"description": null, "archived": true, "revision": 9, "id": "x"}));
    assert_eq!(reply.header("etag"), "\"2\"");
    let mut expected = project.clone();
    expected.as_object_mut().unwrap().remove("description");
    (expected["archived"], expected["revision"], expected["updated_at"]) =
        (json!(true), json!(2), reply.json["updated_at"].clone());
    assert_eq!((&reply.json, &server.alice().again(&project)), (&expected, &expected));
    server.alice().change(&expected, json!({"name": null})).refused(422, "unprocessable", "name");
}

#[test]
fn conversations_are_listed_by_latest_activity_with_those_known_only_by_events() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice();
    let project = alice.make("projects", json!({"name": "p"}))["id"].clone();
    alice.say("a", "s");
    alice.make("conversations", json!({"id": "b", "title": "B", "project_id": project}));
    alice.say("c", "s");
    alice.say("a", "s");
    assert_eq!(alice.each("conversations?limit=1", "/id"), json!(["a", "c", "b"]));
    assert_eq!(
        alice.each(&format!("conversations?project_id={}", project.as_str().unwrap()), "/title"),
        json!(["B"])
    );
    alice.post("/hux/v1/conversations", &json!({"id": "b", "title": "again"})).refused(409, "conflict", "id");

    let by_events = alice.get("/hux/v1/conversations/c").expect(200);
    assert_eq!((&by_events["revision"], by_events.get("title")), (&json!(0), None));
    assert_eq!(alice.change(&by_events, json!({"archived": true})).expect(200)["revision"], 1);
    assert_eq!(alice.each("conversations?archived=false&limit=1", "/id"), json!(["a", "b"]));
}

#[test]
fn a_projects_policy_covers_its_conversations_and_only_a_human_moves_them() {
    let site = Site::new();
    let server = site.serve();
    let (alice, not_a_human) = (server.alice(), server.alice().with("X-Hux-Surface", "worker"));
    let project = alice.make("projects", json!({"name": "p"}))["id"].clone();
    let policy = json!({"level": "autonomous", "grants": [{"capability": "read_files", "decision": "deny"}], "daily_budgets": {"tool_calls": 1}});
    alice.put(&format!("/hux/v1/policies/project:{}", project.as_str().unwrap()), &policy).expect(201);
    let gate = |capability| {
        server.worker().post("/hux/v1/runs/r/gate", &Call::local("r", capability).body).expect(200)["reason"]
            .clone()
    };
    alice.say("c1", "s");
    assert_eq!([gate("shell"), gate("read_files")], ["approval_required", "allowed_by_policy"]);

    let moved = json!({"id": "c1", "title": "t", "project_id": project});
    not_a_human.post("/hux/v1/conversations", &moved).refused(403, "forbidden", "only a human");
    let conversation = alice.make("conversations", moved);
    assert_eq!(
        [gate("read_files"), gate("shell"), gate("shell")],
        ["denied_by_policy", "allowed_by_policy", "budget_exhausted"]
    );
    not_a_human.change(&conversation, json!({"project_id": null})).refused(403, "forbidden", "only a human");
    let renamed = not_a_human.change(&conversation, json!({"title": "u", "project_id": project})).expect(200);
    alice.change(&renamed, json!({"project_id": null})).expect(200);
    assert_eq!(gate("read_files"), "allowed_by_policy");
}

#[test]
fn branches_know_their_ancestors_and_children() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice();
    alice.say("root", "s");
    alice.post("/hux/v1/conversations/root/branch", &json!({"at_seq": 2})).refused(
        422,
        "unprocessable",
        "has 1 events",
    );
    let middle = alice.make("conversations/root/branch", json!({"at_seq": 1, "title": "middle"}));
    assert_eq!(middle["branch"], json!({"parent_conversation_id": "root", "at_seq": 1}));
    let leaf = alice.post(&(path_of(&middle) + "/branch"), &json!({"at_seq": 0})).expect(201);
    alice.change(&leaf, json!({"branch": null})).refused(422, "unprocessable", "cannot be changed");
    let lineage = |of: &Value| {
        let lineage = alice.get(&(path_of(of) + "/lineage")).expect(200);
        ["ancestors", "children"].map(|side| column(lineage[side].as_array().unwrap(), "/id"))
    };
    assert_eq!(lineage(&leaf), [json!([middle["id"], "root"]), json!([])]);
    assert_eq!(lineage(&middle), [json!(["root"]), json!([leaf["id"]])]);
}

#[test]
fn one_that_never_had_a_title_is_shown_as_erased_too() {
    let site = Site::new();
    let server = site.serve();
    let erased = || server.alice().each("conversations?limit=9", "/erased");
    server.alice().say("c1", "s");
    server.alice().post("/hux/v1/conversations/c1/forget", &json!({})).expect(200);
    assert_eq!(erased(), json!([true]));
    server.alice().say("c1", "anew");
    assert_eq!(erased(), json!([null]));
}
