//! How chunks are stored in OpenSearch, and how they are asked for.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidemark_ports::{Chunk, IndexEntry, IndexQuery, Language, RankBy, TagFilter};

use crate::analysis;
use crate::target::{Target, Vector};

const FORMAT_VERSION: u32 = 2;
const SCAN_PAGE: usize = 1000;
/// The most hits that OpenSearch gives.
const MAX_HITS: usize = 10_000;
const CHUNK_FIELDS: [&str; 7] = ["id", "key", "number", "text", "fields", "heading", "page"];

#[derive(Serialize)]
pub(crate) struct Document<'a> {
    #[serde(flatten)]
    chunk: &'a Chunk,
    words: String,
    tags: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    vector: Option<Vector<'a>>,
}

impl<'a> Document<'a> {
    pub(crate) fn new(target: Target, entry: &'a IndexEntry) -> Self {
        let vector = entry.vector.as_deref().map(|vector| target.encode(vector));
        let words = tidemark_words::of_document(&entry.chunk.text).join(" ");
        Self { chunk: &entry.chunk, words, tags: &entry.tags, vector }
    }
}

pub(crate) fn index_definition(target: Target, dimensions: usize, language: Language) -> Value {
    json!({
        "settings": {"index": {"knn": true}, "analysis": analysis::settings(language)},
        "mappings": {
            "_meta": {"tidemark_format": FORMAT_VERSION},
            "dynamic": false,
            "properties": {
                "id": {"type": "keyword"},
                "key": {"type": "keyword", "ignore_above": 1024},
                "number": {"type": "integer"},
                "words": {"type": "text", "analyzer": analysis::ANALYZER},
                "tags": {"type": "keyword"},
                "vector": target.vector_field(dimensions),
            },
        },
    })
}

pub(crate) fn search_request(target: Target, query: IndexQuery<'_>) -> Value {
    let filters: Vec<Value> = query.filters.iter().map(filter).collect();
    let ranking = match query.rank_by {
        RankBy::Words(text) => {
            json!({"bool": {"must": analysis::any_word(text), "filter": filters}})
        }
        RankBy::Vector(vector) => {
            let mut knn = json!({"vector": target.encode(vector), "k": query.limit});
            if !filters.is_empty() {
                knn["filter"] = json!({"bool": {"filter": filters}});
            }
            json!({"knn": {"vector": knn}})
        }
    };
    let source: Vec<_> =
        CHUNK_FIELDS.into_iter().chain(query.with_vectors.then_some("vector")).collect();
    json!({"size": query.limit, "_source": source, "query": ranking})
}

fn filter(TagFilter { tags, ranges, is_negated }: &TagFilter) -> Value {
    let mut any = Vec::from_iter((!tags.is_empty()).then(|| json!({"terms": {"tags": tags}})));
    for range in ranges {
        any.push(json!({"range": {"tags": {"gte": range.start, "lt": range.end}}}));
    }
    json!({"bool": {if *is_negated { "must_not" } else { "should" }: any}})
}

pub(crate) fn scan_request(after_id: Option<&str>) -> Value {
    let mut request = json!({"size": SCAN_PAGE, "_source": CHUNK_FIELDS, "sort": ["id"]});
    if let Some(id) = after_id {
        request["search_after"] = json!([id]);
    }
    request
}

pub(crate) fn copies_request(ids: &[String]) -> Value {
    json!({"size": MAX_HITS, "_source": ["id"], "query": {"terms": {"id": ids}}})
}

#[derive(Deserialize)]
pub(crate) struct FoundChunk {
    #[serde(flatten)]
    pub chunk: Chunk,
    pub vector: Option<Vec<f32>>,
}

#[derive(Deserialize)]
pub(crate) struct ChunkId {
    pub id: String,
}

#[derive(Deserialize)]
pub(crate) struct SearchAnswer<Source> {
    #[serde(default)]
    timed_out: bool,
    #[serde(default, rename = "_shards")]
    shards: Shards,
    hits: Hits<Source>,
}

#[derive(Deserialize)]
pub(crate) struct CountAnswer {
    count: u64,
    #[serde(default, rename = "_shards")]
    shards: Shards,
}

#[derive(Default, Deserialize)]
struct Shards {
    failed: u32,
}

#[derive(Deserialize)]
struct Hits<Source> {
    hits: Vec<Hit<Source>>,
}

#[derive(Deserialize)]
pub(crate) struct Hit<Source> {
    #[serde(rename = "_id")]
    pub stored_id: String,
    #[serde(rename = "_source")]
    pub source: Source,
    #[serde(rename = "_score")]
    pub score: Option<f32>,
}

impl<Source> SearchAnswer<Source> {
    /// `None` for a partial answer, which OpenSearch also sends with status 200.
    pub(crate) fn into_hits(self) -> Option<Vec<Hit<Source>>> {
        (!self.timed_out && self.shards.failed == 0).then_some(self.hits.hits)
    }
}

impl CountAnswer {
    /// `None` for a partial answer.
    pub(crate) fn into_count(self) -> Option<u64> {
        (self.shards.failed == 0).then_some(self.count)
    }
}
