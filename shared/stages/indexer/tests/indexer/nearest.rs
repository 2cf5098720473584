//! Vector search in a segment that is large enough to have a graph.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tidemark_local_search::TantivyIndex;
use tidemark_ports::{
    Chunk, IndexEntry, IndexQuery, Language, RankBy, Result, SearchIndex, TagFilter,
};

const COUNT: usize = 4000;
const DIMENSIONS: usize = 8;

/// Scattered over a sphere.
fn vector(number: usize) -> Vec<f32> {
    let value = |at: usize| (((number * DIMENSIONS + at) as f64).sin() * 43_758.545).fract() as f32;
    let values: Vec<f32> = (0..DIMENSIONS).map(value).collect();
    let length = dot(&values, &values).sqrt();
    values.iter().map(|value| value / length).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `most` leaves out a whole side of the sphere, which a walk toward it must get around.
fn tags(number: usize) -> Vec<String> {
    let rules = [("most", vector(number)[0] < 0.2), ("few", number.is_multiple_of(100))];
    rules.iter().filter(|(_, holds)| *holds).map(|(tag, _)| (*tag).to_owned()).collect()
}

fn entry(number: usize) -> IndexEntry {
    let (id, key) = (number.to_string(), number.to_string());
    let chunk = Chunk { id, key, ..Chunk::default() };
    IndexEntry { chunk, tags: tags(number), vector: Some(vector(number)) }
}

fn graphs(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "hnsw-v1")).collect()
}

async fn recall(folder: &Path, tag: Option<&str>, is_live: fn(&usize) -> bool) -> Result<f32> {
    let index = TantivyIndex::new(folder);
    let filters = &Vec::from_iter(
        tag.map(|tag| TagFilter { tags: vec![tag.to_owned()], ..TagFilter::default() }),
    );
    let passes = |number: &usize| tag.is_none_or(|tag| tags(*number).iter().any(|has| has == tag));
    let eligible: Vec<_> =
        (0..COUNT).filter(is_live).filter(passes).map(|n| (n, vector(n))).collect();
    let mut found = 0;
    for query in (COUNT..COUNT + 30).map(vector) {
        let mut exact: Vec<_> =
            eligible.iter().map(|(n, vector)| (dot(vector, &query), *n)).collect();
        exact.sort_by(|a, b| b.0.total_cmp(&a.0));
        let query =
            IndexQuery { rank_by: RankBy::Vector(&query), filters, limit: 10, with_vectors: false };
        let hits = index.search("docs", query).await?.unwrap();
        assert_eq!(hits.len(), 10);
        for hit in hits {
            let rank = exact.iter().position(|(_, n)| n.to_string() == hit.chunk.key);
            found += usize::from(rank.expect("a hit is live, and passes the filter") < 10);
        }
    }
    Ok(found as f32 / 300.0)
}

#[tokio::test]
async fn the_graph_finds_the_nearest_live_vectors_within_any_filter() {
    let folder = TempDir::new().unwrap();
    let (path, index) = (folder.path(), TantivyIndex::new(folder.path()));
    index.create("docs", DIMENSIONS, Language::English).await.unwrap();
    index.write("docs", &[], &(0..COUNT).map(entry).collect::<Vec<_>>()).await.unwrap();
    let is_live = |number: &usize| !number.is_multiple_of(23);
    let deleted: Vec<_> = (0..COUNT).filter(|n| !is_live(n)).map(|n| n.to_string()).collect();
    index.write("docs", &deleted, &[]).await.unwrap();
    for tag in [None, Some("most"), Some("few")] {
        let recall = recall(path, tag, is_live).await.unwrap();
        assert!(recall >= 0.97, "{recall} within {tag:?}");
    }

    let [graph] = graphs(path).try_into().unwrap();
    let permissions = |file: &Path| fs::metadata(file).unwrap().permissions();
    fs::write(path.join("any"), "").unwrap();
    assert_eq!(permissions(&graph), permissions(&path.join("any")));

    // A damaged graph is named, and an index without graphs still answers.
    fs::write(&graph, b"TMHNSW01").unwrap();
    let error = recall(path, None, is_live).await.unwrap_err().to_string();
    assert!(error.contains(graph.to_str().unwrap()), "{error}");
    fs::rename(&graph, graph.with_file_name("gone.hnsw-v1")).unwrap();
    assert!(recall(path, None, is_live).await.unwrap() >= 0.97);

    let all: Vec<_> = (0..COUNT).map(|number| number.to_string()).collect();
    index.write("docs", &all, &[]).await.unwrap();
    assert!(graphs(path).is_empty());
}
