//! Finds the nearest vectors among the documents that a filter selects.

use std::collections::HashMap;
use std::path::Path;

use tantivy::index::SegmentId;
use tantivy::query::{EnableScoring, Query, Weight};
use tantivy::{DocAddress, DocId, Searcher, SegmentReader};

use crate::graph::{Graph, Scored};
use crate::graph_files;
use crate::vectors::{QueryVector, SegmentVectors};

/// How many of the best nodes a walk keeps, at least.
const SEARCH_WIDTH: usize = 160;
/// About how many vectors a walk compares for each node that it keeps.
const COMPARISONS_PER_NODE: usize = 8;

/// Segments never change, so their vectors and graphs are decoded once.
#[derive(Default)]
pub(crate) struct VectorCache(HashMap<SegmentId, Loaded>);

struct Loaded {
    vectors: SegmentVectors,
    graph: Option<Graph>,
}

/// The live documents of a segment that pass the filter.
struct Selection<'a> {
    segment: &'a SegmentReader,
    /// `None` if there is no filter.
    passes: Option<Vec<bool>>,
    count: usize,
}

impl VectorCache {
    /// The documents with the greatest cosines, best first.
    pub(crate) fn nearest(
        &mut self,
        folder: &Path,
        searcher: &Searcher,
        filter: Option<&dyn Query>,
        query: &[f32],
        limit: usize,
    ) -> tantivy::Result<Vec<(f32, DocAddress)>> {
        self.follow(folder, searcher)?;
        let query = QueryVector::new(query);
        let scoring = EnableScoring::disabled_from_searcher(searcher);
        let filter = filter.map(|filter| filter.weight(scoring)).transpose()?;

        let mut scored = Vec::new();
        for (ordinal, segment) in (0..).zip(searcher.segment_readers()) {
            let loaded = &self.0[&segment.segment_id()];
            let selection = Selection::new(segment, filter.as_deref())?;
            let documents_of = |Scored { similarity, node }| {
                let selected =
                    loaded.vectors.documents(node).iter().filter(|id| selection.has(**id));
                selected.map(move |id| (similarity, DocAddress::new(ordinal, *id)))
            };
            let best = loaded.best_slots(&query, &selection, limit);
            scored.extend(best.into_iter().flat_map(documents_of).take(limit));
        }
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored.truncate(limit);
        Ok(scored)
    }

    /// Call [`Self::follow`] first.
    pub(crate) fn vector_of(&self, searcher: &Searcher, address: DocAddress) -> Option<Vec<f32>> {
        let segment = searcher.segment_reader(address.segment_ord).segment_id();
        self.0.get(&segment)?.vectors.unit_vector_of(address.doc_id)
    }

    pub(crate) fn follow(&mut self, folder: &Path, searcher: &Searcher) -> tantivy::Result<()> {
        let mut known = std::mem::take(&mut self.0);
        for segment in searcher.segment_readers() {
            let id = segment.segment_id();
            let mut loaded = match known.remove(&id) {
                Some(loaded) => loaded,
                None => Loaded { vectors: SegmentVectors::load(segment)?, graph: None },
            };
            // A graph is written after its segment.
            if loaded.graph.is_none() && segment.max_doc() >= graph_files::MIN_DOCUMENTS {
                loaded.graph = graph_files::read(folder, id, loaded.vectors.count())?;
            }
            self.0.insert(id, loaded);
        }
        Ok(())
    }
}

impl Loaded {
    /// Best first.
    fn best_slots(&self, query: &QueryVector, among: &Selection, limit: usize) -> Vec<Scored> {
        let Self { vectors, graph } = self;
        let to_query = |slot| vectors.cosine_to(query, slot);
        let allowed = |slot| vectors.documents(slot).iter().any(|document| among.has(*document));

        // The fewer that pass, the further a walk must go, and the less it costs to compare all.
        let width = limit.max(SEARCH_WIDTH);
        let walk_cost = COMPARISONS_PER_NODE * width * among.segment.max_doc() as usize;
        if let Some(graph) = graph
            && walk_cost < among.count * among.count.min(vectors.count())
        {
            let found = graph.search(to_query, allowed, width);
            if found.len() >= limit {
                return found;
            }
        }
        let slots = (0..vectors.count() as u32).filter(|slot| allowed(*slot));
        let mut all: Vec<_> =
            slots.map(|node| Scored { similarity: to_query(node), node }).collect();
        if all.len() > limit {
            all.select_nth_unstable_by(limit, |a, b| b.cmp(a));
            all.truncate(limit);
        }
        all.sort_unstable_by(|a, b| b.cmp(a));
        all
    }
}

impl<'a> Selection<'a> {
    fn new(segment: &'a SegmentReader, filter: Option<&dyn Weight>) -> tantivy::Result<Self> {
        let Some(filter) = filter else {
            return Ok(Self { segment, passes: None, count: segment.num_docs() as usize });
        };
        let (mut passes, mut count) = (vec![false; segment.max_doc() as usize], 0);
        filter.for_each_no_score(segment, &mut |documents| {
            for &document in documents.iter().filter(|&&id| !segment.is_deleted(id)) {
                passes[document as usize] = true;
                count += 1;
            }
        })?;
        Ok(Self { segment, passes: Some(passes), count })
    }

    fn has(&self, document: DocId) -> bool {
        match &self.passes {
            Some(passes) => passes[document as usize],
            None => !self.segment.is_deleted(document),
        }
    }
}
