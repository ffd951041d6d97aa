use super::*;

#[test]
fn a_dedupe_key_that_was_used_gives_the_record_that_is_there() {
    let site = Site::new();
    let server = site.serve();
    let worker = server.worker();
    let at = |url: &str| worker.post("/hux/v1/sources", &json!({"title": url, "url": url}));
    let source = at("https://example.com/a/b?x=1&y=2").expect(201);
    for same in
        ["HTTPS://Example.COM:443/a/./b/?y=2&x=1#top", " https://example.com/a/%62?x=1&utm_source=mail&y=2"]
    {
        assert_eq!(at(same).expect(200), source, "{same}");
    }
    let loose = at("https://E.com/é b?x[]=a|b").expect(201);
    assert_eq!(at("https://e.com/%C3%A9%20b?x%5B%5D=a%7Cb").expect(200), loose);
    let keyed = json!({"title": "t", "dedupe_key": "https://e.com/?token=abcdef123456"});
    server.alice().change(&worker.make("sources", keyed.clone()), keyed.clone()).expect(200);
    worker.post("/hux/v1/sources", &keyed).expect(200);
    for other in [
        "https://example.com/a/B?x=1&y=2",
        "https://example.com/a/b?x=2&y=2",
        "not a url",
        "https://example.com/#/a",
        "https://example.com/#/b",
    ] {
        at(other).expect(201);
    }
    worker.with("X-Hux-Subject", BOB).make("sources", json!({"title": "t", "url": source["url"]}));
    assert_ne!(
        worker.make("sources", json!({"title": "t"}))["id"],
        worker.make("sources", json!({"title": "t"}))["id"]
    );

    let passage = json!({"source_id": source["id"], "text": "Tea is a leaf.", "locator": {"page": 3}});
    let replies = in_parallel(8, |_| worker.post("/hux/v1/passages", &passage));
    assert_eq!(replies.iter().filter(|reply| reply.status == 201).count(), 1);
    assert!(replies.iter().all(|reply| reply.json == replies[0].json));

    let moved = server.alice().change(&source, json!({"url": "https://example.com/moved"})).expect(200);
    assert_eq!(at("https://example.com/moved").expect(200), moved);
    at("https://example.com/a/b?x=1&y=2").expect(201);
    server.alice().change(&moved, json!({"url": "not a url"})).refused(409, "conflict", "the same source as");
    assert!(!site.holds("example.com") && !site.holds("a leaf"));
}

#[test]
fn references_must_be_the_owners_own_records() {
    let site = Site::new();
    let server = site.serve();
    let (alice, bob) = (server.alice(), server.alice().with("X-Hux-Subject", BOB));
    let source = alice.make("sources", json!({"title": "t", "classification": "primary"}));
    let passage = alice.make("passages", json!({"source_id": source["id"], "text": "t"}));
    let cited = json!({"conversation_id": "c1", "message_id": "m1", "claim": "c", "passage_ids": [passage["id"]], "support": "supports"});
    bob.post("/hux/v1/citations", &cited).refused(422, "unprocessable", "passage_ids");
    let citation = server.worker().make("citations", cited);
    assert_eq!(alice.history("c1")[0]["detail"], json!({"citation_id": citation["id"], "message_id": "m1"}));
    alice.change(&citation, json!({"passage_ids": []})).refused(422, "unprocessable", "unverified");
    alice.change(&citation, json!({"conversation_id": "c2"})).refused(
        422,
        "unprocessable",
        "cannot be changed",
    );
    assert_eq!(alice.each("citations?conversation_id=c1", "/id"), json!([citation["id"]]));
    alice.get("/hux/v1/sources?conversation_id=c1").refused(400, "invalid", "no such filter");

    let notebook = alice.make("notebooks", json!({"question": "q", "citation_ids": [citation["id"]]}));
    alice.change(&notebook, json!({"source_ids": [passage["id"]]})).refused(
        422,
        "unprocessable",
        "no source has",
    );
    alice.post("/hux/v1/conversations/c1/forget", &json!({})).expect(200);
    let changed =
        alice.change(&notebook, json!({"source_ids": [source["id"]], "assumptions": ["a"]})).expect(200);
    assert_eq!((&changed["question"], &changed["citation_ids"]), (&json!("q"), &json!([citation["id"]])));
    alice.change(&citation, json!({"claim": "again"})).refused(409, "conflict", "erased");
}
