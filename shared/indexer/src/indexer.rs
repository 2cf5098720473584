use std::sync::Arc;

use tidemark_lake::Lake;
use tidemark_ports::{Embedder, SearchIndex};

use crate::kept::KeptEmbeddings;

/// Syncs, verifies and searches a lake's indexes. Keep it between calls: it caches where the
/// kept embeddings are.
pub struct Indexer {
    pub(crate) lake: Lake,
    pub(crate) embedder: Arc<dyn Embedder>,
    pub(crate) search_index: Arc<dyn SearchIndex>,
    pub(crate) kept: KeptEmbeddings,
}

impl Indexer {
    pub fn new(
        lake: Lake,
        embedder: Arc<dyn Embedder>,
        search_index: Arc<dyn SearchIndex>,
    ) -> Self {
        let kept = KeptEmbeddings::new(lake.clone(), &embedder.model());
        Self { lake, embedder, search_index, kept }
    }
}
