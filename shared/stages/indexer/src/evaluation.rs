//! Measures a ranking against someone's judgments of which rows answer a query.

use std::collections::BTreeSet;

use serde::Serialize;
use tidemark_ports::Error;

use crate::search::MAX_LIMIT;
use crate::{Answer, Hit, Indexer, Query, Unanswered};

/// At first so many chunks are asked for, for each row that is wanted.
const CHUNKS_PER_ROW: usize = 10;

/// Each is from 0 to 1, and counts only the rows within the limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Quality {
    pub ndcg: f64,
    pub recall: f64,
    pub mrr: f64,
}

impl Quality {
    /// `ranked` holds each key once. At least one key is `relevant`.
    pub fn of(ranked: &[&str], relevant: &BTreeSet<String>, limit: usize) -> Self {
        let gain = |rank: usize| 1.0 / (rank as f64 + 1.0).log2();
        let found = (1..=limit).zip(ranked).filter(|(_, key)| relevant.contains(**key));
        let ranks = Vec::from_iter(found.map(|(rank, _)| rank));
        let ideal: f64 = (1..=relevant.len().min(limit)).map(gain).sum();
        Self {
            ndcg: ranks.iter().fold(0.0, |sum, rank| sum + gain(*rank)) / ideal,
            recall: ranks.len() as f64 / relevant.len() as f64,
            mrr: ranks.first().map_or(0.0, |rank| 1.0 / *rank as f64),
        }
    }

    pub fn mean(all: &[Self]) -> Self {
        let mean = |of: fn(&Self) -> f64| all.iter().map(of).sum::<f64>() / all.len() as f64;
        Self { ndcg: mean(|it| it.ndcg), recall: mean(|it| it.recall), mrr: mean(|it| it.mrr) }
    }
}

impl Indexer {
    /// The best chunk of each of the best `query.limit` rows.
    pub async fn best_rows(&self, index: &str, query: Query<'_>) -> Result<Vec<Hit>, Unanswered> {
        query.check().map_err(Unanswered::BadQuery)?;
        let mut limit = query.limit;
        loop {
            limit = MAX_LIMIT.min(limit * CHUNKS_PER_ROW);
            let Answer { mut hits, shortfall, .. } =
                self.answer(index, Query { limit, ..query }).await?;
            if let Some(shortfall) = shortfall {
                return Err(
                    Error::failed(format!("it would not be a fair measure: {shortfall}")).into()
                );
            }
            let has_all = hits.len() < limit || limit == MAX_LIMIT;
            let mut seen = BTreeSet::new();
            hits.retain(|hit| seen.insert(hit.key.clone()));
            if has_all || hits.len() >= query.limit {
                hits.truncate(query.limit);
                return Ok(hits);
            }
        }
    }
}
