//! Answers a query from the generation that is serving.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;
use tidemark_ports::{Chunk, Error, IndexQuery, RankBy, Result, ScoredChunk};

use crate::Indexer;
use crate::filter::Filter;
use crate::filter_tags::{Tags, tag_filters};
use crate::fusion::{self, Ranked, fuse};
use crate::keywords::keywords;
use crate::place::place_for;
use crate::shortfall::Shortfall;
use crate::state::Generation;
use crate::state_file::StateFile;

pub(crate) const MAX_LIMIT: usize = 10_000;
/// OpenSearch sends a vector as 12 KB of text, and the search function has 512 MB.
const MAX_DEPTH_WITH_VECTORS: usize = 1000;
pub(crate) const REFUSED: &str = "the embedding model refused the query";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Hybrid,
    Keyword,
    Vector,
}

#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    pub text: &'a str,
    pub mode: Mode,
    pub limit: usize,
    pub filters: &'a [Filter],
}

impl Query<'_> {
    pub(crate) fn check(&self) -> Result<(), String> {
        if (1..=MAX_LIMIT).contains(&self.limit) {
            return Ok(());
        }
        Err(format!("the limit must be from 1 to {MAX_LIMIT}"))
    }
}

#[derive(Clone, Debug)]
pub struct Answer {
    /// The index was complete up to this event time when it answered.
    pub watermark: Option<Timestamp>,
    pub hits: Vec<Hit>,
    pub shortfall: Option<Shortfall>,
    pub embedding_time: SignedDuration,
    /// All the rest.
    pub search_time: SignedDuration,
}

#[derive(Clone, Debug, Serialize)]
pub struct Hit {
    pub key: String,
    pub chunk: u32,
    pub heading: Option<String>,
    pub page: Option<u32>,
    pub text: String,
    pub score: f32,
    /// The cosine with the query, if both have a vector.
    pub similarity: Option<f32>,
    pub fields: Value,
}

pub enum Unanswered {
    BadQuery(String),
    /// The model works, but not on this query's text. Other queries can be answered.
    Refused,
    NotBuilt,
    Failed(Error),
}

impl Unanswered {
    pub fn into_error(self, index: &str) -> Error {
        match self {
            Self::BadQuery(problem) => Error::config(problem),
            Self::Refused => Error::failed(format!("{REFUSED}; reword it, or use --mode keyword")),
            Self::NotBuilt => Error::failed(format!(
                "index {index:?} is not built; run `tidemark index sync {index}`"
            )),
            Self::Failed(error) => error,
        }
    }
}

impl From<Error> for Unanswered {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

#[derive(Default)]
struct Ranking {
    hits: Vec<Ranked>,
    shortfall: Option<Shortfall>,
    embedding_time: SignedDuration,
}

impl Indexer {
    pub async fn search(&self, index: &str, query: Query<'_>) -> Result<Answer> {
        self.answer(index, query).await.map_err(|unanswered| unanswered.into_error(index))
    }

    /// As [`Indexer::search`], for a caller that treats the causes differently.
    pub async fn answer(&self, index: &str, query: Query<'_>) -> Result<Answer, Unanswered> {
        query.check().map_err(Unanswered::BadQuery)?;
        let (file, clock) = (StateFile::new(&self.lake, index), self.lake.clock());
        let started = clock.now();
        // A rebuild can remove the generation between our reading the state and asking it.
        for _ in 0..2 {
            let state = file.read().await?;
            let Some(generation) = state.answering() else { break };
            let watermark = generation.watermark(clock.now());
            if let Some(Ranking { hits, shortfall, embedding_time }) =
                self.rank(index, generation, query).await?
            {
                let hits = hits.into_iter().take(query.limit);
                let hits = hits.map(|hit| Hit::new(hit, query.text)).collect();
                let search_time = clock.now().duration_since(started) - embedding_time;
                return Ok(Answer { watermark, hits, shortfall, embedding_time, search_time });
            }
        }
        Err(Unanswered::NotBuilt)
    }

    async fn rank(
        &self,
        index: &str,
        generation: &Generation,
        query: Query<'_>,
    ) -> Result<Option<Ranking>, Unanswered> {
        let Tags { filters, unfit, doubt } =
            &tag_filters(index, &generation.recipe, query.filters).map_err(Unanswered::BadQuery)?;
        let (text, started) = (query.text.trim(), self.lake.clock().now());
        if text.is_empty() {
            return Ok(Some(Ranking::default()));
        }
        let (vector, shortfall) = self.query_vector(index, generation, text, query.mode).await?;
        let embedding_time = self.lake.clock().now().duration_since(started);
        let words = keywords(text, generation.recipe.language);
        let by_words = (query.mode != Mode::Vector).then_some(RankBy::Words(&words));
        let depth =
            if query.mode == Mode::Hybrid { query.limit.max(fusion::DEPTH) } else { query.limit };
        let room_for_copies = if self.search_index.makes_own_ids() { 2 } else { 1 };
        let limit = MAX_LIMIT.min(depth * room_for_copies);

        let with_vectors =
            query.mode == Mode::Hybrid && vector.is_some() && depth <= MAX_DEPTH_WITH_VECTORS;
        let mut searches = Vec::new();
        for rank_by in by_words.into_iter().chain(vector.as_deref().map(RankBy::Vector)) {
            searches.push(
                self.search_index
                    .search(&generation.name, IndexQuery { rank_by, filters, limit, with_vectors }),
            );
        }
        let rankings: Option<Vec<_>> = try_join_all(searches).await?.into_iter().collect();
        let Some(mut rankings) = rankings else { return Ok(None) };
        for ranking in &mut rankings {
            let mut seen = BTreeSet::new();
            ranking.retain(|hit| seen.insert(hit.chunk.id.clone()));
            ranking.truncate(depth);
        }
        let mut rankings = rankings.into_iter();
        let first = rankings.next().unwrap_or_default();
        let as_found = |ScoredChunk { chunk, score, .. }| Ranked {
            chunk,
            score,
            similarity: (query.mode == Mode::Vector).then_some(score),
        };
        let hits = match query.mode {
            Mode::Hybrid => fuse(first, rankings.next().unwrap_or_default(), vector.as_deref()),
            Mode::Keyword | Mode::Vector => first.into_iter().map(as_found).collect(),
        };
        let about_filters = unfit.as_ref().or(doubt.as_ref().filter(|_| hits.is_empty()));
        shortfall.iter().chain(about_filters).for_each(|shortfall| tracing::warn!("{shortfall}"));
        let shortfall = shortfall.or(about_filters.cloned());
        Ok(Some(Ranking { hits, shortfall, embedding_time }))
    }
}

impl Hit {
    fn new(Ranked { chunk, score, similarity }: Ranked, query: &str) -> Self {
        let (heading, page) = place_for(&chunk, query);
        let Chunk { key, number, text, fields, .. } = chunk;
        let fields = serde_json::from_str(&fields).unwrap_or_default();
        Self { key, chunk: number, heading, page, text, score, similarity, fields }
    }
}
