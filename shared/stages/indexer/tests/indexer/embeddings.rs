use std::sync::atomic::Ordering::Relaxed;

use iceberg::spec::Operation;
use tidemark_indexer::{Effort, Mode, Purged, Refusals};
use tidemark_ports::{Embedding, Error, ErrorKind};

use crate::world::{World, numbered, paragraphs, query};

#[tokio::test]
async fn no_text_is_paid_for_twice() {
    let world = World::new().await;
    let text = paragraphs("tide", 5);
    world.append(&[format!("a|{text}|en"), format!("copy|{text}|en")]).await;
    let report = world.sync().await;
    assert_eq!((report.embedded, report.reused), (5, 5));

    world.overwrite(&[format!("a|{text}|fr")]).await;
    assert_eq!(world.sync().await.embedded, 0);
    world.commit(Operation::Replace, 1, &[format!("a|{text}|fr")]).await;
    assert_eq!(world.sync().await.embedded, 0);
    world
        .overwrite(&[format!("a|A new paragraph comes before all of the others.\n\n{text}|fr")])
        .await;
    assert_eq!(world.sync().await.embedded, 1);
    assert_eq!(world.sync_with(Effort::Rebuild).await.reused, 6);
    assert_eq!(world.model.calls_paid(), 6);
}

#[tokio::test]
async fn kept_embeddings_cost_a_few_requests_a_batch() {
    let world = World::new().await;
    world.append(&numbered(0..1000)).await;
    world.sync().await;
    assert_eq!(world.sync_with(Effort::Rebuild).await.reused, 1000);
    let requests = world.store.embedding_requests.load(Relaxed);
    assert!(requests < 40, "{requests}");
}

#[tokio::test]
async fn a_trickle_of_embeddings_is_merged_and_each_keeps_its_own_vector() {
    let world = World::new().await;
    for number in 0..18 {
        world.append(&numbered(number..number + 1)).await;
        world.try_sync(Default::default()).await.unwrap();
    }
    assert_eq!(world.files_in("indexes/embeddings/fake/64").len(), 4);

    assert_eq!(world.sync_with(Effort::Rebuild).await.embedded, 0);
    for number in 0..18 {
        let hits = world.hits(query(&format!("word{number}"), Mode::Vector)).await;
        assert!(hits.iter().any(|hit| hit.key == number.to_string() && hit.score > 0.999));
    }
}

#[tokio::test]
async fn throttled_calls_are_made_again() {
    let world = World::new().await;
    let mut calls = 0;
    world.model.behave(move |_| {
        calls += 1;
        (calls % 2 == 0).then_some(Ok(Embedding::Throttled))
    });
    world.append(&numbered(0..50)).await;
    let report = world.sync().await;
    assert_eq!((report.embedded, report.dead_letters), (50, 0));
}

#[tokio::test]
async fn what_was_paid_for_before_a_failure_is_kept() {
    let world = World::new().await;
    world.model.behave(|text| (text == "word7").then(|| Err(Error::failed("denied"))));
    world.append(&numbered(0..10)).await;
    assert!(world.try_sync(Default::default()).await.is_err());
    assert_eq!(world.watermark().await, None);

    world.model.behave(|_| None);
    world.sync().await;
    assert_eq!(world.model.calls_paid(), 10);
}

#[tokio::test]
async fn a_text_too_long_for_the_model_is_embedded_whole_in_parts() {
    let mut world = World::new().await;
    world.index.chunk_size = 0;
    world.model.behave(|text| (text.len() > 100).then_some(Ok(Embedding::TooLong)));
    let text = format!("{}\n\nneedle", paragraphs("hay", 6));
    world.append(&[format!("long|{text}"), format!("without|{}", paragraphs("hay", 6))]).await;
    assert_eq!(world.sync().await.written, 2);

    let paid = world.model.paid.lock().unwrap().join(" ");
    assert!(text.split_whitespace().all(|word| paid.contains(word)));
    let hits = world.hits(query("needle", Mode::Vector)).await;
    assert_eq!(hits[0].text, text);
    assert!(hits[0].score > 2.0 * hits[1].score);
}

#[tokio::test]
async fn a_refused_text_is_a_dead_letter_that_keywords_still_find() {
    let world = World::new().await;
    world.model.behave(|text| (text == "ebb").then_some(Ok(Embedding::Refused)));
    world.append(&["a|ebb", "b|flood"]).await;
    assert_eq!(world.sync().await.dead_letters, 1);
    assert_eq!(world.indexer().verify(&world.index).await.unwrap().refused[0].key, "a");
    assert_eq!(world.keys("ebb").await, ["a"]);
    assert_eq!(world.hits(query("flood", Mode::Vector)).await.len(), 1);
}

fn failure() -> Embedding {
    Embedding::Failed("model error".into())
}

#[tokio::test]
async fn a_text_that_always_fails_is_a_dead_letter_even_amid_throttling() {
    let world = World::new().await;
    let mut calls = 0;
    world.model.behave(move |text| {
        calls += 1;
        let own_fault = (text == "ebb").then(failure);
        (calls % 3 == 0).then_some(Embedding::Throttled).or(own_fault).map(Ok)
    });
    world.append(&["a|ebb", "b|flood"]).await;
    let report = world.sync().await;
    assert_eq!((report.written, report.embedded, report.dead_letters), (2, 1, 1));
    assert_eq!(world.indexer().verify(&world.index).await.unwrap().refused[0].key, "a");
}

#[tokio::test]
async fn a_model_that_fails_on_every_text_makes_no_dead_letter() {
    for answer in [failure(), Embedding::Refused] {
        let world = World::new().await;
        world.model.behave(move |_| Some(Ok(answer.clone())));
        world.append(&["a|ebb", "b|flood"]).await;
        assert!(world.try_sync(Default::default()).await.is_err());
        assert_eq!(world.keys("ebb").await, ["a"]);

        world.model.behave(|_| None);
        assert_eq!(world.sync().await.embedded, 2);
        assert!(world.indexer().verify(&world.index).await.unwrap().refused.is_empty());
    }
}

#[tokio::test]
async fn a_model_that_fails_in_any_rhythm_makes_no_dead_letter() {
    for (failing, working) in (1..=4).flat_map(|failing| (1..=4).map(move |n| (failing, n))) {
        let world = World::new().await;
        let mut calls = 0..;
        world
            .model
            .behave(move |_| (calls.next()? % (failing + working) < failing).then(failure).map(Ok));
        world.append(&["a|ebb"]).await;
        let dead_letters = world.try_sync(Default::default()).await.map(|done| done.dead_letters);
        assert_eq!(dead_letters.unwrap_or(0), 0, "{failing} failing, {working} working");

        world.model.behave(|_| None);
        world.sync().await;
        assert_eq!(world.hits(query("ebb", Mode::Vector)).await.len(), 1);
    }
}

#[tokio::test]
async fn a_replay_asks_again_for_the_refused_texts_of_live_rows() {
    let world = World::new().await;
    world
        .model
        .behave(|text| ["ebb", "slack", "neap"].contains(&text).then_some(Ok(Embedding::Refused)));
    world.append(&["a|ebb", "b|flood", "c|slack", "d|neap"]).await;
    world.sync().await;
    world.overwrite(&["a|ebb", "b|flood", "d|neap"]).await;
    let refused = async || {
        let refusals = Refusals::read(&world.lake, &world.index).await.unwrap();
        (refusals.chunks.iter().map(|chunk| chunk.text.clone()).collect::<Vec<_>>(), refusals)
    };
    let (texts, refusals) = refused().await;
    assert_eq!(texts, ["ebb", "neap"]);

    world.model.behave(|text| (text == "neap").then_some(Ok(Embedding::Refused)));
    refusals.replay(&world.lake, &world.index).await.unwrap();
    assert_eq!(world.sync().await.embedded, 1);
    assert_eq!(refused().await.0, ["neap"]);
    assert_eq!(world.hits(query("ebb", Mode::Vector)).await[0].key, "a");
}

#[tokio::test]
async fn a_purge_takes_the_embeddings_of_deleted_text_and_no_others() {
    let world = World::new().await;
    let mut by_lang = world.index.clone();
    (by_lang.name, by_lang.text) = ("langs".into(), vec!["lang".parse().unwrap()]);
    world.append(&["a|ebb|en", "b|flood|fr", "c|en"]).await;
    world.sync().await;
    world.indexer().sync(&by_lang, Default::default()).await.unwrap();
    world.overwrite(&["a|ebb|en"]).await;

    let indexes = [world.index.clone(), by_lang];
    let error = world.indexer().purge(&indexes[..1]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert_eq!(world.indexer().purge(&indexes).await.unwrap(), Purged { purged: 2, kept: 2 });
    assert_eq!(world.sync_with(Effort::Rebuild).await.embedded, 0);
    assert!(world.hits(query("ebb", Mode::Vector)).await[0].score > 0.999);
    world.append(&["b|flood", "c|en"]).await;
    assert_eq!(world.sync().await.embedded, 1);
}
