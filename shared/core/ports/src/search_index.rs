use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::{Language, Result};

/// A piece of a row's text, as a search returns it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    pub id: String,
    /// The row's key.
    pub key: String,
    /// Its place in the row, from 0.
    pub number: u32,
    pub text: String,
    /// The row's filter fields, as the text of a JSON object.
    pub fields: String,
    /// The heading that it stands under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heading: Option<String>,
    /// The page that it begins on, from 1, if the text has pages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<u32>,
}

/// A chunk with what it is found by.
#[derive(Clone, Debug)]
pub struct IndexEntry {
    pub chunk: Chunk,
    /// The terms that filters test.
    pub tags: Vec<String>,
    /// `None` if the model refused the text.
    pub vector: Option<Vec<f32>>,
}

/// A put or delete that did not happen.
#[derive(Clone, Debug)]
pub struct Unwritten {
    pub id: String,
    /// Never the chunk's contents.
    pub cause: String,
    /// The chunk itself is at fault, so trying again is no use.
    pub permanent: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum RankBy<'a> {
    /// BM25 over any of the words. This is text, never query syntax.
    Words(&'a str),
    /// Cosine similarity, which is also the score.
    Vector(&'a [f32]),
}

/// Holds for a chunk that has one of `tags`, or a tag within one of `ranges`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TagFilter {
    pub tags: Vec<String>,
    /// In the order of their bytes. None is empty.
    pub ranges: Vec<Range<String>>,
    /// It holds for all other chunks instead.
    pub is_negated: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct IndexQuery<'a> {
    pub rank_by: RankBy<'a>,
    /// All must hold. They apply before `limit` does.
    pub filters: &'a [TagFilter],
    pub limit: usize,
    /// Whether hits carry their vectors, which can be most of an answer's size.
    pub with_vectors: bool,
}

#[derive(Clone, Debug)]
pub struct ScoredChunk {
    pub chunk: Chunk,
    pub score: f32,
    /// As stored, and scaled to length one. `None` if not asked for, or if the chunk has none.
    pub vector: Option<Vec<f32>>,
}

/// Named indexes of chunks. A name is lower-case letters, digits, `_` and `-`.
#[async_trait]
pub trait SearchIndex: Send + Sync {
    /// How long after a write the reading methods may still not show it.
    fn visibility_delay(&self) -> SignedDuration;

    /// Whether the service refuses our ids. Each put then adds a copy under an id of its own,
    /// and deletes take the ids that [`Self::stored_ids`] finds.
    fn makes_own_ids(&self) -> bool {
        false
    }

    /// The service's ids for each of these chunks that shows by now.
    async fn stored_ids(
        &self,
        _index: &str,
        chunks: &[String],
    ) -> Result<BTreeMap<String, Vec<String>>> {
        Ok(chunks.iter().map(|id| (id.clone(), vec![id.clone()])).collect())
    }

    async fn exists(&self, index: &str) -> Result<bool>;

    /// An index that exists is no error.
    async fn create(&self, index: &str, dimensions: usize, language: Language) -> Result<()>;

    /// A missing index is no error.
    async fn remove(&self, index: &str) -> Result<()>;

    /// Deletes and puts by id; no id is in both. All but the returned ones are then durable.
    ///
    /// After an error any of them may have happened, or may yet happen.
    async fn write(
        &self,
        index: &str,
        deletes: &[String],
        puts: &[IndexEntry],
    ) -> Result<Vec<Unwritten>>;

    /// Best first. `None` if there is no such index.
    async fn search(&self, index: &str, query: IndexQuery<'_>) -> Result<Option<Vec<ScoredChunk>>>;

    async fn count(&self, index: &str) -> Result<u64>;

    /// Shows every chunk to `visit` once, in any order.
    async fn scan(&self, index: &str, visit: &mut (dyn FnMut(Chunk) + Send)) -> Result<()>;
}
