use super::*;

fn found(caller: &Caller, question: &str) -> Value {
    let question: String = form_urlencoded::byte_serialize(question.as_bytes()).collect();
    caller.each(&format!("memory/retrieve?q={question}"), "/content")
}

#[test]
fn search_ranks_rare_and_dense_words_first_in_any_script_case_or_accent() {
    let site = Site::new();
    let server = site.serve();
    let [both, short, long, _, cafe, street, chinese, japanese, kyoto, greek] = [
        "Prefers green tea in the morning",
        "Drinks tea",
        "The office on the third floor has a kitchen, where there is tea and a kettle",
        "The green bicycle is in the shed",
        "Meets at the Café Zoë",
        "Wohnt in der Hauptstraße",
        "我养了一只猫，喜欢喝绿茶",
        "東京でコーヒーを飲むのが好きです",
        "京都に住んでいます",
        "Ζει στην Αθήνα",
    ]
    .map(|content| server.alice().make("memory", json!({"content": content}))["content"].clone());
    let worker = server.worker();
    assert_eq!(found(&worker, "GREEN teas")[0], both);
    for (question, expected) in [
        ("tea", json!([short, both, long])),
        ("drinking", json!([short])),
        ("cafe ZOE", json!([cafe])),
        ("Cafe\u{301}", json!([cafe])),
        ("HAUPTSTRASSE", json!([street])),
        ("猫", json!([chinese])),
        ("她喜欢绿茶吗", json!([chinese])),
        ("東京", json!([japanese])),
        ("ｺｰﾋｰ", json!([japanese])),
        ("京都", json!([kyoto])),
        ("ΑΘΗΝΑ", json!([greek])),
        ("\"(* OR -)", json!([])),
    ] {
        assert_eq!(found(&worker, question), expected, "{question}");
    }
    assert_eq!(worker.each("memory/retrieve?limit=2", "/content"), json!([greek, kyoto]));
}

#[test]
fn punctuation_and_vowel_marks_hide_no_word() {
    let site = Site::new();
    let server = site.serve();
    let cases = [
        ("Préfère l'hôtel d’Orléans", "hotel Orléans l'Hôtel"),
        ("Ann's allergy:peanuts", "ann peanut allergies"),
        ("Bob's config.yaml has user_profile_id", "config profile config.yaml"),
        ("See https://github.com/acme/widget", "github widget"),
        ("Writes soft\u{ad}ware in C++", "c++ software"),
        ("Reads C#", "C#"),
        ("مُحَمَّد שָׁלוֹם", "محمد שלום"),
        ("Loves 🍕❤️", "🍕"),
    ];
    cases.iter().for_each(|(content, _)| drop(server.alice().make("memory", json!({"content": content}))));
    for (content, questions) in cases {
        questions.split(' ').for_each(|it| assert_eq!(found(&server.worker(), it), json!([content]), "{it}"));
    }
    assert_eq!(found(&server.worker(), "Eve's ☺️"), json!([]));
}

#[test]
fn search_gives_only_what_is_active_and_retrievable_live_and_after_a_restart() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice();
    let [_, old, hidden, forgotten] = ["tea kept", "tea superseded", "tea hidden", "tea forgotten"]
        .map(|content| alice.make("memory", json!({"content": content})));
    server.worker().make("memory", json!({"content": "tea proposed"}));
    alice.with("X-Hux-Subject", BOB).make("memory", json!({"content": "tea elsewhere"}));
    assert_eq!(found(&alice, "tea").as_array().unwrap().len(), 4);

    alice.with("If-Match", 1).make("memory", json!({"content": "tea edited", "supersedes": old["id"]}));
    let hidden = alice.change(&hidden, json!({"retrievable": false})).expect(200);
    alice.act("POST", &forgotten, "/forget", json!({})).expect(200);
    assert_eq!(found(&alice, "tea"), json!(["tea edited", "tea kept"]));
    server.kill();

    let server = site.serve();
    assert_eq!(found(&server.worker(), "tea"), json!(["tea edited", "tea kept"]));
    server.alice().change(&hidden, json!({"retrievable": true})).expect(200);
    assert_eq!(found(&server.worker(), "hidden"), json!(["tea hidden"]));
}

#[test]
fn a_scope_gives_the_memories_that_apply_there() {
    let site = Site::new();
    let server = site.serve();
    let alice = server.alice();
    let project = alice.make("projects", json!({"name": "p"}))["id"].clone();
    alice.make("conversations", json!({"id": "c1", "title": "t", "project_id": project}));
    let project = format!("project:{}", project.as_str().unwrap());
    for scope in ["global", &project, "project:other", "conversation:c1", "conversation:c2"] {
        alice.make("memory", json!({"content": "tea", "scope": scope}));
    }
    let scopes = |scope: &str| alice.each(&format!("memory/retrieve?q=tea&scope={scope}"), "/scope");
    assert_eq!(scopes("conversation:c1"), json!(["conversation:c1", project, "global"]));
    assert_eq!((scopes(&project), scopes("global")), (json!([project, "global"]), json!(["global"])));
    let newest = alice.each("memory/retrieve?scope=conversation:c1&limit=2", "/scope");
    assert_eq!(newest, json!(["conversation:c1", project]));
}

#[test]
fn a_large_owners_index_is_made_before_any_search_and_again_after_a_start() {
    let site = Site::new();
    let server = site.serve();
    let indexed = |server: &Server, count: u64| {
        let metrics =
            || server.operator().open("GET", "/metrics", b"").unwrap().body_mut().read_to_string().unwrap();
        eventually("the index", || {
            metrics().contains(&format!("docket_memories_indexed_total {count}\n")).then_some(())
        })
    };
    server.alice().with("X-Hux-Subject", BOB).make("memory", json!({"content": "note1"}));
    let memories = in_parallel(8, |thread| {
        let alice = server.alice();
        Vec::from_iter(
            (0..128)
                .map(|n| alice.make("memory", json!({"content": format!("tea note{}", 128 * thread + n)}))),
        )
    });
    indexed(&server, 1024);
    server.alice().act("POST", &memories[0][7], "/forget", json!({})).expect(200);
    assert_eq!(found(&server.worker(), "note7 note1000"), json!(["tea note1000"]));
    server.kill();

    let server = site.serve();
    indexed(&server, 1025);
    assert_eq!(found(&server.worker(), "note7 note1"), json!(["tea note1"]));
    indexed(&server, 1025);

    // An erasure has the index take in 1,023 more changes, and then be made anew without their words.
    server.alice().post("/hux/v1/privacy/erase", &json!({})).expect(200);
    indexed(&server, 2 * 2048);
}

#[test]
fn the_rarest_words_of_a_long_question_count() {
    let site = Site::new();
    let server = site.serve();
    let common = Vec::from_iter((0..300).map(|n| format!("word{n}"))).join(" ");
    for content in [&common, &common, "walrus"] {
        server.alice().make("memory", json!({"content": content}));
    }
    assert!(
        found(&server.worker(), &format!("{common} walrus")).as_array().unwrap().contains(&json!("walrus"))
    );
}
