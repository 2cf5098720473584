use std::sync::atomic::Ordering::Relaxed;

use jiff::SignedDuration;
use serde_json::{Value, json};
use tidemark_lake::base64::Base64;
use tidemark_ports::{Error, rfc3339};

use crate::world::World;

fn post(body: impl ToString) -> Value {
    json!({"requestContext": {"http": {"method": "POST"}}, "body": body.to_string()})
}

/// A valid request, with these keys on top.
fn request(extra: Value) -> Value {
    let mut body = json!({"index": "docs", "query": "tide"});
    body.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    post(body)
}

async fn ask_within(world: &World, seconds: i64, event: &Value) -> (u16, Value) {
    let deadline = world.now() + SignedDuration::from_secs(seconds);
    let indexes = std::slice::from_ref(&world.index);
    let response = world.indexer().handle_search(indexes, event, deadline).await;
    (response.status_code, serde_json::from_str(&response.body).unwrap())
}

async fn ask(world: &World, event: &Value) -> (u16, Value) {
    ask_within(world, 120, event).await
}

async fn indexed() -> World {
    let world = World::new().await;
    world.append(&["a|tide|en", "b|tide again|fr", "c|tide once more|de"]).await;
    world.sync().await;
    world
}

#[tokio::test]
async fn a_request_is_answered_with_hits_and_the_watermark() {
    let world = indexed().await;
    let event = request(json!({"mode": "Keyword", "limit": 1, "filter": {"lang": ["fr", "de"]}}));
    let (status, answer) = ask(&world, &event).await;
    assert_eq!((status, &answer["watermark"]), (200, &json!(rfc3339(world.now()))));
    let [hit] = answer["hits"].as_array().unwrap().as_slice() else { panic!("{answer}") };
    assert_eq!(
        [&hit["key"], &hit["chunk"], &hit["text"]],
        [&json!("b"), &json!(0), &json!("tide again")]
    );

    let mut encoded = event.clone();
    let with_mark = format!("\u{feff}{}", event["body"].as_str().unwrap());
    (encoded["body"], encoded["isBase64Encoded"]) =
        (json!(Base64::from(with_mark.into_bytes())), true.into());
    assert_eq!(ask(&world, &encoded).await, (200, answer));
}

#[tokio::test]
async fn a_bad_request_is_a_4xx_that_says_how_to_fix_it() {
    let world = indexed().await;
    let time = "2030-01-01T00:00:00Z";
    let cases = [
        (json!({}), 400, "function URL"),
        (json!({"requestContext": {"http": {"method": "GET"}}}), 405, "use POST"),
        (post(""), 400, "send a JSON object"),
        (post("[".repeat(10_000)), 400, "send a JSON object"),
        (post(json!({"index": "docs"})), 400, "missing field `query`"),
        (request(json!({"index": "doc"})), 404, r#"did you mean "docs"?"#),
        (request(json!({"index": "../state"})), 404, "no index"),
        (request(json!({"limt": 1})), 400, "unknown field `limt`"),
        (request(json!({"query": 7})), 400, "query must be a string"),
        (request(json!({"query": "x".repeat(300_000)})), 413, "shorten"),
        (request(json!({"mode": "fuzzy"})), 400, "mode must be"),
        (request(json!({"limit": -1})), 400, "whole number"),
        (request(json!({"limit": 0, "complete_up_to": time})), 400, "from 1 to 10000"),
        (request(json!({"filter": {"lang": []}})), 400, "a list of values"),
        (request(json!({"filter": {"lang": null}})), 400, "a list of values"),
        (request(json!({"filter": {"author": "x"}})), 400, "add it to `fields`"),
        (request(json!({"complete_up_to": "soon"})), 400, "complete_up_to must be"),
        (request(json!({"complete_up_to": time, "wait": "2m"})), 400, "at most \"60s\""),
        (request(json!({"wait": "1s"})), 400, "needs complete_up_to"),
    ];
    let start = world.now();
    for (event, expected, advice) in cases {
        let (status, answer) = ask(&world, &event).await;
        assert!(
            status == expected && answer["error"].as_str().unwrap().contains(advice),
            "{status} {answer}"
        );
    }
    assert_eq!(world.now(), start);
}

#[tokio::test]
async fn a_wait_ends_when_the_index_is_complete_or_at_its_bound() {
    let world = indexed().await;
    let first = world.now();
    world.service.delay_seconds.store(30, Relaxed);
    world.pass_seconds(1).await;
    let time = world.now();
    world.append(&["d|tide at last"]).await;
    world.sync().await;
    let waited = || world.now().duration_since(time).as_secs();

    let (status, answer) = ask(&world, &request(json!({"complete_up_to": time}))).await;
    assert_eq!((status, &answer["watermark"], waited()), (503, &json!(rfc3339(first)), 10));
    let patient = request(json!({"complete_up_to": time, "wait": "1m"}));
    assert_eq!((ask_within(&world, 8, &patient).await.0, waited()), (503, 13));
    let (status, answer) = ask(&world, &patient).await;
    assert_eq!((status, &answer["watermark"], waited()), (200, &json!(rfc3339(time)), 30));
}

#[tokio::test]
async fn what_is_not_the_callers_fault_is_a_5xx() {
    let world = World::new().await;
    assert_eq!(ask(&world, &request(json!({}))).await.0, 503);
    world.sync().await;
    world.model.behave(|_| Some(Err(Error::config("access is denied"))));
    assert_eq!(ask(&world, &request(json!({}))).await, (502, json!({"error": "access is denied"})));
}

#[tokio::test]
async fn an_answer_too_large_for_lambda_says_to_lower_the_limit() {
    let mut world = World::new().await;
    world.index.chunk_size = 0;
    let quotes = "\"".repeat(800_000);
    world.append(&["a", "b"].map(|key| format!("{key}|tide {quotes}"))).await;
    world.try_sync(Default::default()).await.unwrap();
    assert_eq!(ask(&world, &request(json!({"limit": 1}))).await.0, 200);
    let (status, answer) = ask(&world, &request(json!({}))).await;
    assert!(status == 400 && answer["error"].to_string().contains("lower the limit"));
}

#[tokio::test]
async fn a_filter_takes_comparisons_by_their_signs() {
    let world = World::new().await;
    world.append(&["a|tide|2023", "b|tide|2024", "c|tide|2025", "d|tide|2026", "e|tide"]).await;
    world.sync().await;
    let cases = [
        (json!({">=": 2024, "<": "2026"}), "bc"),
        (json!({">": 2023.5, "<=": 2026, "!=": 2025}), "bd"),
        (json!({"!=": [2023, 2024]}), "cde"),
        (json!({"=": [2023, 2024]}), "ab"),
    ];
    for (comparisons, expected) in cases {
        let (_, answer) = ask(&world, &request(json!({"filter": {"lang": comparisons}}))).await;
        let hits = answer["hits"].as_array().unwrap();
        let mut keys: Vec<_> = hits.iter().map(|hit| hit["key"].as_str().unwrap()).collect();
        keys.sort_unstable();
        assert_eq!(keys.concat(), expected);
    }
    for bad in
        [json!({}), json!({"gte": 1}), json!({">": [1, 2]}), json!({"!=": []}), json!({"<": "x"})]
    {
        assert_eq!(ask(&world, &request(json!({"filter": {"lang": bad}}))).await.0, 400, "{bad}");
    }
}
