//! The model is throttled to nothing, and then recovers.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures::channel::oneshot;
use jiff::SignedDuration;
use serde_json::json;
use tidemark_indexer::{Lag, Mode, Shortfall, SyncOptions, SyncStatus};
use tidemark_ports::Embedding;

use crate::fakes::Fault;
use crate::world::{World, numbered, paragraphs, query};

impl World {
    /// After so many more answers. Gives the count of calls.
    fn throttle_after(&self, answers: u64) -> Arc<AtomicU64> {
        let calls = Arc::<AtomicU64>::default();
        let counted = calls.clone();
        self.model.behave(move |_| {
            (counted.fetch_add(1, Relaxed) >= answers).then_some(Ok(Embedding::Throttled))
        });
        calls
    }

    fn recover(&self) {
        self.model.behave(|_| None);
    }

    async fn lag(&self) -> Lag {
        Lag::read(&self.lake, &self.index).await.unwrap()
    }

    async fn chunks_with_vectors(&self) -> usize {
        self.hits(query("any", Mode::Vector)).await.len()
    }

    async fn shortfall(&self, mode: Mode) -> Option<Shortfall> {
        self.indexer().search("docs", query("ebb", mode)).await.unwrap().shortfall
    }
}

#[tokio::test]
async fn keywords_follow_the_table_and_the_vectors_come_later() {
    let world = World::new().await;
    world.throttle_after(0);
    world.append(&["a|ebb", "b|flood", &format!("c|{}", paragraphs("neap", 3))]).await;
    let report = world.sync().await;
    assert_eq!((report.status, report.dead_letters), (SyncStatus::AwaitingVectors, 0));
    assert_eq!(world.keys("ebb flood").await, ["a", "b"]);
    assert!(world.watermark().await.is_some());
    let lag = world.lag().await;
    assert_eq!((lag.snapshots, lag.awaiting_vectors), (0, 5));

    world.overwrite(&["a|ebb", "d|slack", &format!("c|{}", paragraphs("neap", 3))]).await;
    world.sync().await;
    assert_eq!(world.keys("ebb flood slack").await, ["a", "d"]);
    world.pass_seconds(3600).await;
    let indexes = [world.index.clone()];
    assert!(world.indexer().lag(&indexes, &json!({})).await >= SignedDuration::from_hours(1));

    world.recover();
    let report = world.sync().await;
    assert_eq!((report.status, report.embedded, report.written), (SyncStatus::CaughtUp, 5, 5));
    assert_eq!(world.chunks_with_vectors().await, 5);
    assert_eq!(world.lag().await.awaiting_vectors_since, None);
    assert_eq!(world.shortfall(Mode::Hybrid).await, None);
}

#[tokio::test]
async fn a_known_outage_costs_a_sync_a_few_calls_and_leaves_the_service_asleep() {
    let world = World::new().await;
    let calls = world.throttle_after(0);
    world.append(&numbered(0..300)).await;
    world.sync().await;

    let (asked, served) = (calls.load(Relaxed), world.service.calls.load(Relaxed));
    world.try_sync(Default::default()).await.unwrap();
    assert_eq!(world.service.calls.load(Relaxed), served);
    world.append(&["new|ebb"]).await;
    world.sync().await;
    assert_eq!(calls.load(Relaxed) - asked, 8);
}

#[tokio::test]
async fn a_model_that_comes_and_goes_is_asked_for_each_text_once() {
    let world = World::new().await;
    world.append(&numbered(0..600)).await;
    let mut owed = Vec::new();
    for _ in 0..4 {
        world.throttle_after(200);
        world.sync().await;
        owed.push(world.lag().await.awaiting_vectors);
    }
    // A later sync's first answer is to its probe.
    assert_eq!(owed, [400, 201, 2, 0]);
    assert_eq!(world.model.calls_paid(), 603);
    assert_eq!(world.chunks_with_vectors().await, 600);
}

#[tokio::test]
async fn vectors_are_added_over_several_short_runs() {
    let world = World::new().await;
    world.throttle_after(0);
    world.append(&numbered(0..600)).await;
    world.sync().await;

    // Time passes only in the pauses after throttled calls.
    let mut calls = 0..;
    world.model.behave(move |_| (calls.next()? % 2 == 0).then_some(Ok(Embedding::Throttled)));
    let mut written = Vec::new();
    while world.lag().await.awaiting_vectors_since.is_some() {
        let deadline = Some(world.now() + SignedDuration::from_secs(10));
        let options = SyncOptions { deadline, ..SyncOptions::default() };
        written.push(world.try_sync(options).await.unwrap().written);
        assert!(written.len() < 50, "{written:?}");
    }
    assert!(written.len() > 1 && written.iter().sum::<u64>() == 600, "{written:?}");
    assert_eq!(world.chunks_with_vectors().await, 600);
}

#[tokio::test]
async fn a_new_row_does_not_wait_for_all_the_old_rows_vectors() {
    let world = World::new().await;
    world.throttle_after(0);
    world.append(&numbered(0..300)).await;
    world.sync().await;

    world.recover();
    let ((begun, has_begun), (resume, resumed)) = (oneshot::channel(), oneshot::channel());
    world.inject(Fault::Stall(begun, resumed));
    let meanwhile = async {
        has_begun.await.unwrap();
        world.append(&["new|ebb"]).await;
        world.pass_seconds(20).await;
        resume.send(()).unwrap();
    };
    tokio::join!(world.sync(), meanwhile);
    assert_ne!(world.model.paid.lock().unwrap().last().unwrap(), "ebb");
    assert_eq!(world.chunks_with_vectors().await, 301);
}

#[tokio::test]
async fn a_hybrid_query_answers_by_keywords_and_says_so() {
    let world = World::new().await;
    world.append(&["a|ebb", "b|flood"]).await;
    world.sync().await;
    let calls = world.throttle_after(0);
    let answer = world.indexer().search("docs", query("ebb", Mode::Hybrid)).await.unwrap();
    assert_eq!((answer.hits.len(), calls.load(Relaxed)), (1, 4));
    assert_eq!(answer.to_json("ebb")["keyword_only"], true);
    assert!(world.indexer().search("docs", query("ebb", Mode::Vector)).await.is_err());

    world.append(&["c|slack"]).await;
    world.sync().await;
    world.recover();
    assert_eq!(world.shortfall(Mode::Vector).await, Some(Shortfall::AwaitingVectors));
    assert_eq!(world.shortfall(Mode::Keyword).await, None);
}

#[tokio::test]
async fn a_build_without_vectors_replaces_only_an_index_that_lacks_as_many() {
    let mut world = World::new().await;
    world.append(&["a|ebb|en", "b|flood|fr"]).await;
    world.sync().await;
    world.throttle_after(0);
    world.index.text = vec!["lang".parse().unwrap()];
    let report = world.try_sync(Default::default()).await.unwrap();
    assert_eq!(report.status, SyncStatus::AwaitingVectors);
    assert_eq!(world.keys("ebb fr").await, ["a"]);
    assert_eq!(world.lag().await.awaiting_vectors, 2);
    world.recover();
    world.sync().await;
    assert_eq!(world.keys("ebb fr").await, ["b"]);

    let mut world = World::new().await;
    world.throttle_after(0);
    world.append(&["a|ebb|en", "b|flood|fr"]).await;
    world.sync().await;
    world.index.text = vec!["lang".parse().unwrap()];
    world.sync().await;
    assert_eq!(world.keys("ebb fr").await, ["b"]);
    assert_eq!(world.files_in("indexes/awaiting-vectors").len(), 1);
    world.indexer().drop_index("docs").await.unwrap();
    assert!(!world.folder.path().join("indexes/awaiting-vectors").exists());
}

#[tokio::test]
async fn a_write_without_vectors_that_lands_after_them_is_repaired() {
    let world = World::new().await;
    let (delay, delayed) = oneshot::channel();
    world.throttle_after(0);
    world.append(&["a|ebb"]).await;
    world.inject(Fault::Delay(delay));
    assert!(world.try_sync(Default::default()).await.is_err());

    world.recover();
    world.sync().await;
    world.service.land(delayed.await.unwrap()).await;
    assert_eq!(world.chunks_with_vectors().await, 0);
    world.pass_seconds(3600).await;
    world.sync().await;
    assert_eq!(world.chunks_with_vectors().await, 1);
}
