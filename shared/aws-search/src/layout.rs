//! How chunks are stored in OpenSearch, and how they are asked for.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidemark_ports::{Chunk, IndexEntry, IndexQuery, RankBy, ScoredChunk};

const FORMAT_VERSION: u32 = 1;
const SCAN_PAGE: usize = 1000;
/// Each word is a clause, and OpenSearch refuses a query of more than 1,024.
const MAX_QUERY_WORDS: usize = 900;
const CHUNK_FIELDS: [&str; 5] = ["id", "key", "number", "text", "fields"];

#[derive(Serialize)]
pub(crate) struct Document<'a> {
    #[serde(flatten)]
    chunk: &'a Chunk,
    tags: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    vector: Option<&'a [f32]>,
}

impl<'a> From<&'a IndexEntry> for Document<'a> {
    fn from(entry: &'a IndexEntry) -> Self {
        Self { chunk: &entry.chunk, tags: &entry.tags, vector: entry.vector.as_deref() }
    }
}

pub(crate) fn index_definition(dimensions: usize) -> Value {
    json!({
        "settings": {"index": {"knn": true}},
        "mappings": {
            "_meta": {"tidemark_format": FORMAT_VERSION},
            "dynamic": false,
            "properties": {
                "id": {"type": "keyword"},
                "key": {"type": "keyword", "ignore_above": 1024},
                "number": {"type": "integer"},
                "text": {"type": "text", "analyzer": "english"},
                "tags": {"type": "keyword"},
                // NextGen refuses 4x, which is 8 bits, and its default of 32x is one bit.
                "vector": {
                    "type": "knn_vector",
                    "dimension": dimensions,
                    "space_type": "cosinesimil",
                    "compression_level": "2x",
                },
            },
        },
    })
}

pub(crate) fn search_request(query: IndexQuery<'_>) -> Value {
    let filters: Vec<Value> =
        query.filters.iter().map(|tags| json!({"terms": {"tags": tags}})).collect();
    let ranking = match query.rank_by {
        RankBy::Words(text) => {
            json!({"bool": {"must": {"match": {"text": first_words(text)}}, "filter": filters}})
        }
        RankBy::Vector(vector) => {
            let mut knn = json!({"vector": vector, "k": query.limit});
            if !filters.is_empty() {
                knn["filter"] = json!({"bool": {"filter": filters}});
            }
            json!({"knn": {"vector": knn}})
        }
    };
    json!({"size": query.limit, "_source": CHUNK_FIELDS, "query": ranking})
}

/// Counts generously: outside ASCII, any character may be a word.
fn first_words(text: &str) -> &str {
    let mut in_word = false;
    let mut starts = text.char_indices().filter(|(_, character)| {
        let was_in_word = std::mem::replace(&mut in_word, character.is_ascii_alphanumeric());
        !character.is_ascii() || (in_word && !was_in_word)
    });
    starts.nth(MAX_QUERY_WORDS).map_or(text, |(end, _)| &text[..end])
}

pub(crate) fn scan_request(after_id: Option<&str>) -> Value {
    let mut request = json!({"size": SCAN_PAGE, "_source": CHUNK_FIELDS, "sort": ["id"]});
    if let Some(id) = after_id {
        request["search_after"] = json!([id]);
    }
    request
}

#[derive(Deserialize)]
pub(crate) struct SearchAnswer {
    #[serde(default)]
    timed_out: bool,
    #[serde(default, rename = "_shards")]
    shards: Shards,
    hits: Hits,
}

#[derive(Default, Deserialize)]
struct Shards {
    failed: u32,
}

#[derive(Deserialize)]
struct Hits {
    hits: Vec<Hit>,
}

#[derive(Deserialize)]
struct Hit {
    #[serde(rename = "_source")]
    chunk: Chunk,
    #[serde(rename = "_score")]
    score: Option<f32>,
}

impl SearchAnswer {
    /// `None` for a partial answer, which OpenSearch also sends with status 200.
    pub(crate) fn into_hits(self) -> Option<Vec<ScoredChunk>> {
        let scored = |hit: Hit| ScoredChunk { chunk: hit.chunk, score: hit.score.unwrap_or(0.0) };
        let is_whole = !self.timed_out && self.shards.failed == 0;
        is_whole.then(|| self.hits.hits.into_iter().map(scored).collect())
    }
}

pub(crate) fn cosine_of(vector_score: f32) -> f32 {
    2.0 * vector_score - 1.0
}
