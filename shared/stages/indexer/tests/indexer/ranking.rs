//! Hybrid ranking, and its measures.

use std::collections::BTreeSet;

use tidemark_indexer::{Hit, Mode, Quality, Query};
use tidemark_ports::Embedding;

use crate::fakes::DIMENSIONS;
use crate::world::{World, paragraphs, query};

/// So many rows of a word, with this cosine to any query, and the rest of their vector along the
/// axis of a topic.
type Rows = (usize, &'static str, f32, usize);

async fn world_of(all: &[Rows]) -> World {
    let world = World::new().await;
    world.model.behave(|text| {
        let mut vector = vec![0.0; DIMENSIONS];
        vector[0] = 1.0;
        if let [_, cosine, topic] = Vec::from_iter(text.split(' '))[..] {
            let cosine: f32 = cosine.parse().unwrap();
            vector[0] = cosine;
            vector[topic.parse::<usize>().unwrap()] = (1.0 - cosine * cosine).sqrt();
        }
        Some(Ok(Embedding::Vector(vector)))
    });
    let mut rows = Vec::new();
    for (count, word, cosine, topic) in all {
        rows.extend((0..*count).map(|n| format!("{word}{topic}-{n}|{word} {cosine:.2} {topic}")));
    }
    world.append(&rows).await;
    world.sync().await;
    world
}

/// The groups in the order of their best hits for "tide".
async fn order(all: &[Rows]) -> Vec<String> {
    let hits = world_of(all).await.hits(query("tide", Mode::Hybrid)).await;
    assert!(hits.is_sorted_by(|a, b| a.score >= b.score));
    let mut seen = BTreeSet::new();
    let groups = hits.iter().map(|hit| hit.key.split('-').next().unwrap().to_owned());
    groups.filter(|group| seen.insert(group.clone())).collect()
}

#[tokio::test]
async fn a_hit_that_is_like_the_best_ones_passes_one_that_is_nearer_the_query() {
    // Six of each, so that a hit's neighbours are its equals and change nothing.
    let rows = [(6, "tide", 0.8, 1), (6, "kin", 0.3, 1), (6, "stray", 0.4, 2), (6, "far", 0.1, 3)];
    assert_eq!(order(&rows).await, ["tide1", "kin1", "stray2", "far3"]);
}

#[tokio::test]
async fn a_search_for_over_a_thousand_hits_does_without_their_vectors() {
    let rows = [(1, "tide", 0.8, 1), (1, "kin", 0.3, 1), (1, "stray", 0.4, 2), (1, "far", 0.1, 3)];
    let deep = Query { limit: 1001, ..query("tide", Mode::Hybrid) };
    let hits = world_of(&rows).await.hits(deep).await;
    let scores = Vec::from_iter(hits.iter().map(|hit| (&*hit.key, (hit.score * 10.0).round())));
    assert_eq!(scores, [("tide1-0", 10.0), ("stray2-0", 2.0), ("kin1-0", 1.0), ("far3-0", 0.0)]);
}

#[tokio::test]
async fn a_hit_among_good_ones_passes_a_better_one_among_bad_ones() {
    let rows = [
        (6, "tide", 0.7, 1),
        (6, "good", 0.6, 2),
        (1, "backed", 0.3, 2),
        (1, "alone", 0.4, 3),
        (6, "bad", 0.1, 3),
    ];
    assert_eq!(order(&rows).await, ["tide1", "good2", "backed2", "alone3", "bad3"]);
}

#[tokio::test]
async fn the_row_that_a_query_names_stays_first_above_many_that_are_alike() {
    let rows = [(1, "tide", 0.7, 1), (6, "tide", 0.6, 2), (6, "bad", 0.1, 1)];
    assert_eq!(order(&rows).await, ["tide1", "tide2", "bad1"]);
}

#[tokio::test]
async fn every_row_with_a_rare_word_stays_above_those_that_are_only_somewhat_near() {
    let rows = [
        (1, "tide", 0.1, 1),
        (1, "tide", 0.1, 2),
        (1, "tide", 0.1, 3),
        (1, "tide", 0.1, 4),
        (6, "bad", 0.1, 4),
        (1, "near", 0.9, 5),
        (6, "somewhat", 0.7, 5),
    ];
    let order = order(&rows).await;
    let place = |group: &str| order.iter().position(|it| it == group).unwrap();
    for group in ["tide1", "tide2", "tide3", "tide4"] {
        assert!(place(group) < place("somewhat5"), "{order:?}");
    }
}

#[tokio::test]
async fn similarity_is_the_cosine_with_the_query_as_it_was_asked() {
    // The last row is too far from the query for the vector search to find it.
    let world = world_of(&[(3, "tide", 0.8, 1), (110, "kin", 0.5, 1), (1, "tide", 0.2, 2)]).await;
    let is_right = |hit: &Hit| {
        let cosine: f32 = hit.text.split(' ').nth(1).unwrap().parse().unwrap();
        (hit.similarity.unwrap() - cosine).abs() < 0.01
    };
    let hybrid = world.hits(Query { limit: 10, ..query("tide", Mode::Hybrid) }).await;
    assert!(hybrid.iter().any(|hit| hit.key == "tide2-0"));
    assert!(hybrid.iter().all(is_right), "{hybrid:?}");
    assert!(world.hits(query("tide", Mode::Vector)).await.iter().all(is_right));
    assert_eq!(world.hits(query("tide", Mode::Keyword)).await[0].similarity, None);
}

#[tokio::test]
async fn a_row_of_many_chunks_takes_one_place_among_the_best_rows() {
    let world = World::new().await;
    let weak = "b|a tide among very many other words that it has here".to_owned();
    world.append(&[format!("a|{}", paragraphs("tide tide", 30)), weak]).await;
    world.sync().await;
    let two = Query { limit: 2, ..query("tide", Mode::Keyword) };
    let Ok(rows) = world.indexer().best_rows("docs", two).await else { panic!("no answer") };
    assert_eq!(Vec::from_iter(rows.iter().map(|hit| &hit.key)), ["a", "b"]);
}

#[test]
fn quality_counts_the_relevant_rows_within_the_limit() {
    let relevant = BTreeSet::from(["b", "c", "d", "e"].map(str::to_owned));
    let Quality { ndcg, recall, mrr } = Quality::of(&["a", "b", "c", "d"], &relevant, 3);
    assert!((ndcg - (0.6309 + 0.5) / (1.0 + 0.6309 + 0.5)).abs() < 1e-4);
    assert_eq!((recall, mrr), (0.5, 0.5));
    assert_eq!(Quality::of(&["a"], &relevant, 3), Quality::default());
}
