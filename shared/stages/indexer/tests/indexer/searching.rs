use std::sync::atomic::Ordering::Relaxed;

use tidemark_indexer::{Mode, Query};
use tidemark_ports::{Error, ErrorKind};

use crate::fakes::vector_of;
use crate::world::{World, query};

#[tokio::test]
async fn filters_apply_before_the_limit_in_every_mode() {
    let world = World::new().await;
    let mut rows: Vec<_> = (0..150).map(|number| format!("{number}|tide|en")).collect();
    rows.extend(["fr|a tide among other words|fr".into(), "de|tide with more words|de".into()]);
    world.append(&rows).await;
    world.sync().await;

    let filters = ["fr", "de"].map(|lang| format!("LANG={lang}").parse().unwrap());
    for mode in [Mode::Keyword, Mode::Vector, Mode::Hybrid] {
        let hits = world.hits(Query { text: "tide", mode, limit: 3, filters: &filters }).await;
        assert_eq!(hits.len(), 2);
        assert!(hits.iter().all(|hit| hit.fields["lang"] == hit.key));
    }
}

#[tokio::test]
async fn a_filter_on_a_field_that_is_not_kept_is_a_config_error() {
    let world = World::new().await;
    world.sync().await;
    let filters = ["author=x".parse().unwrap()];
    let filtered = Query { filters: &filters, ..query("tide", Mode::Keyword) };
    assert_eq!(
        world.indexer().search("docs", filtered).await.unwrap_err().kind(),
        ErrorKind::Config
    );
}

#[tokio::test]
async fn a_query_is_text_and_keywords_need_no_model() {
    let world = World::new().await;
    world.append(&["a|rising tides", "b|Café", "c|潮汐是海水的涨落"]).await;
    world.sync().await;
    world.model.behave(|_| Some(Err(Error::failed("no model"))));

    for text in ["-tide", "NOT tide", "\"tide", "id:b (tide*", "tide^2 AND [a TO"] {
        assert_eq!(world.keys(text).await, ["a"], "{text}");
    }
    assert_eq!(world.keys("cafe 海水").await, ["b", "c"]);
    assert!(world.keys("*").await.is_empty());
    assert!(world.hits(query(" ", Mode::Hybrid)).await.is_empty());
}

#[tokio::test]
async fn the_words_that_make_a_question_are_not_its_subject() {
    let world = World::new().await;
    world
        .append(&["asks|how and why", "tides|tides", "clause|where", "month|May", "agency|WHO"])
        .await;
    world.sync().await;
    assert_eq!(world.keys("How do tides work, and why?").await, ["tides"]);
    assert_eq!(world.keys("WHO saw tides in May").await, ["agency", "month", "tides"]);
    assert_eq!(world.keys("where clause").await, ["clause"]);
    assert_eq!(world.keys("how do you do").await, ["asks"]);
}

#[tokio::test]
async fn eight_bit_scores_are_close_to_the_exact_cosines() {
    let world = World::new().await;
    let words = |n: usize| {
        (0..12).map(|m| format!("w{}", (n * 7 + m * m) % 40)).collect::<Vec<_>>().join(" ")
    };
    world.append(&(0..40).map(|n| format!("{n}|{}", words(n))).collect::<Vec<_>>()).await;
    world.sync().await;

    let hits = world.hits(query(&words(3), Mode::Vector)).await;
    assert_eq!(hits.len(), 40);
    assert!(hits.is_sorted_by(|a, b| a.score >= b.score));
    for hit in hits {
        let exact: f32 =
            vector_of(&hit.text).iter().zip(vector_of(&words(3))).map(|(a, b)| a * b).sum();
        assert!((hit.score - exact).abs() < 0.02, "{} for {exact}", hit.score);
    }
}

#[tokio::test]
async fn the_watermark_moves_only_once_the_service_can_show_the_rows() {
    let world = World::new().await;
    world.service.delay_seconds.store(10, Relaxed);
    let start = world.now();
    for row in ["a|ebb", "b|flood"] {
        world.append(&[row]).await;
        world.sync().await;
        assert_eq!(world.watermark().await, None);
        world.pass_seconds(6).await;
    }
    assert_eq!(world.watermark().await, Some(start));
    world.pass_seconds(6).await;
    assert!(world.watermark().await > Some(start));
}
