use std::sync::Arc;

use tidemark_lake::Lake;
use tidemark_ports::{Embedder, SearchIndex};

use crate::kept::KeptEmbeddings;
use crate::models::Models;
use crate::pace::Pace;

/// Syncs, verifies and searches a lake's indexes. Keep it between calls: it caches where the
/// kept embeddings are, and how fast the model may be called.
pub struct Indexer {
    pub(crate) lake: Lake,
    pub(crate) embedder: Arc<dyn Embedder>,
    pub(crate) search_index: Arc<dyn SearchIndex>,
    pub(crate) kept: KeptEmbeddings,
    pub(crate) pace: Pace,
    pub(crate) models: Models,
}

impl Indexer {
    /// `embedder` is the model of the indexes that name none.
    pub fn new(
        lake: Lake,
        embedder: Arc<dyn Embedder>,
        search_index: Arc<dyn SearchIndex>,
    ) -> Self {
        let kept = KeptEmbeddings::new(lake.clone(), &embedder.model());
        let pace = Pace::new(embedder.concurrency());
        Self { lake, embedder, search_index, kept, pace, models: Models::default() }
    }
}
