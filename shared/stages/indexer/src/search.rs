//! Answers a query from the generation that is serving.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;
use tidemark_config::{FieldPath, same_name};
use tidemark_ports::{Error, IndexQuery, RankBy, Result, ScoredChunk, TagFilter};

use crate::Indexer;
use crate::embedding::Calls;
use crate::fusion::fuse;
use crate::keywords::keywords;
use crate::recipe::Recipe;
use crate::row::tag;
use crate::state::Generation;
use crate::state_file::StateFile;

const MAX_LIMIT: usize = 10_000;
/// How far down each ranking a hybrid search looks, at least.
const FUSION_DEPTH: usize = 100;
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
    /// Fields and values. A hit has, for each field, one of its values.
    pub filters: &'a [(FieldPath, String)],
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
    pub embedding_time: SignedDuration,
    /// All the rest.
    pub search_time: SignedDuration,
}

#[derive(Clone, Debug, Serialize)]
pub struct Hit {
    pub key: String,
    pub chunk: u32,
    pub text: String,
    pub score: f32,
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

struct Ranking {
    hits: Vec<ScoredChunk>,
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
            if let Some(Ranking { hits, embedding_time }) =
                self.rank(index, generation, query).await?
            {
                let hits = hits.into_iter().take(query.limit).map(Hit::from).collect();
                let search_time = clock.now().duration_since(started) - embedding_time;
                return Ok(Answer { watermark, hits, embedding_time, search_time });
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
        let filters =
            &tag_groups(index, &generation.recipe, query.filters).map_err(Unanswered::BadQuery)?;
        let (text, started) = (query.text.trim(), self.lake.clock().now());
        if text.is_empty() {
            return Ok(Some(Ranking { hits: Vec::new(), embedding_time: SignedDuration::ZERO }));
        }
        let vector = self.query_vector(index, &generation.recipe, text, query.mode).await?;
        let embedding_time = self.lake.clock().now().duration_since(started);
        let words = keywords(text);
        let by_words = (query.mode != Mode::Vector).then_some(RankBy::Words(&words));
        let depth =
            if query.mode == Mode::Hybrid { query.limit.max(FUSION_DEPTH) } else { query.limit };
        let room_for_copies = if self.search_index.makes_own_ids() { 2 } else { 1 };
        let limit = MAX_LIMIT.min(depth * room_for_copies);

        let mut searches = Vec::new();
        for rank_by in by_words.into_iter().chain(vector.as_deref().map(RankBy::Vector)) {
            searches.push(self.search_index.search(
                &generation.name,
                IndexQuery { rank_by, filters, limit, with_vectors: false },
            ));
        }
        let rankings: Option<Vec<_>> = try_join_all(searches).await?.into_iter().collect();
        let Some(mut rankings) = rankings else { return Ok(None) };
        for ranking in &mut rankings {
            let mut seen = BTreeSet::new();
            ranking.retain(|hit| seen.insert(hit.chunk.id.clone()));
            ranking.truncate(depth);
        }
        let hits = if query.mode == Mode::Hybrid { fuse(rankings) } else { rankings.concat() };
        Ok(Some(Ranking { hits, embedding_time }))
    }

    /// A hybrid search that can have no vector goes by keyword alone.
    async fn query_vector(
        &self,
        index: &str,
        recipe: &Recipe,
        text: &str,
        mode: Mode,
    ) -> Result<Option<Vec<f32>>, Unanswered> {
        let problem = if mode == Mode::Keyword {
            return Ok(None);
        } else if recipe.model != self.embedder.model() {
            let model = &recipe.model.name;
            format!(
                "index {index:?} still holds vectors of {model}; run `tidemark index sync {index}`"
            )
        } else if let Some(vector) = Calls::new(self).embed(text).await? {
            return Ok(Some(vector));
        } else if mode == Mode::Vector {
            return Err(Unanswered::Refused);
        } else {
            REFUSED.to_owned()
        };
        if mode == Mode::Vector {
            return Err(Error::failed(problem).into());
        }
        tracing::warn!("searching by keyword alone: {problem}");
        Ok(None)
    }
}

fn tag_groups(
    index: &str,
    recipe: &Recipe,
    filters: &[(FieldPath, String)],
) -> Result<Vec<TagFilter>, String> {
    let mut groups: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (field, value) in filters {
        let field = field.to_string();
        let Some((name, column)) = recipe.fields.iter().find(|(name, _)| same_name(name, &field))
        else {
            let kept: Vec<_> = recipe.fields.iter().map(|(name, _)| name).collect();
            return Err(format!(
                "index {index:?} cannot filter by {field:?}, as it keeps the fields {kept:?}; add it to \
                 `fields` in the [[index]] entry and run `tidemark index sync {index}`"
            ));
        };
        let is_float =
            column.as_ref().is_some_and(|column| ["float", "double"].contains(&&*column.type_name));
        let number = value.parse::<f64>().ok().filter(|number| is_float && number.is_finite());
        groups
            .entry(name)
            .or_default()
            .push(tag(name, &number.map_or_else(|| value.clone(), |n| n.to_string())));
    }
    Ok(groups.into_values().map(|tags| TagFilter { tags, ..TagFilter::default() }).collect())
}

impl From<ScoredChunk> for Hit {
    fn from(ScoredChunk { chunk, score, .. }: ScoredChunk) -> Self {
        let fields = serde_json::from_str(&chunk.fields).unwrap_or_default();
        Self { key: chunk.key, chunk: chunk.number, text: chunk.text, score, fields }
    }
}
