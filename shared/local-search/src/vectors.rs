//! Vectors of one byte a dimension, and exhaustive search among them.

use std::collections::HashMap;

use tantivy::columnar::Column;
use tantivy::index::SegmentId;
use tantivy::query::{EnableScoring, Query};
use tantivy::{DocAddress, DocId, Searcher, SegmentReader};

use crate::layout::VECTOR_FIELD;

/// The vector's own scale is dropped: a cosine does not depend on it.
fn quantize(vector: &[f32]) -> Vec<i8> {
    let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    vector.iter().map(|value| (value / largest * 127.0).round() as i8).collect()
}

pub(crate) fn to_bytes(vector: &[f32]) -> Vec<u8> {
    quantize(vector).into_iter().map(i8::cast_unsigned).collect()
}

fn dot(a: &[i8], b: &[i8]) -> f32 {
    a.iter().zip(b).map(|(a, b)| i32::from(*a) * i32::from(*b)).sum::<i32>() as f32
}

fn length(vector: &[i8]) -> f32 {
    dot(vector, vector).sqrt().max(1.0)
}

/// One segment's distinct vectors, back to back.
struct SegmentVectors {
    slot_of_document: Column<u64>,
    values: Vec<i8>,
    lengths: Vec<f32>,
}

impl SegmentVectors {
    fn load(segment: &SegmentReader) -> tantivy::Result<Option<Self>> {
        let Some(column) = segment.fast_fields().bytes(VECTOR_FIELD)? else { return Ok(None) };
        let (mut values, mut lengths) = (Vec::new(), Vec::with_capacity(column.num_terms()));
        let mut stream = column.dictionary().stream()?;
        while stream.advance() {
            let start = values.len();
            values.extend(stream.key().iter().map(|byte| byte.cast_signed()));
            lengths.push(length(&values[start..]));
        }
        values.shrink_to_fit();
        Ok(Some(Self { slot_of_document: column.ords().clone(), values, lengths }))
    }

    /// The cosine times the query's length.
    fn projection(&self, document: DocId, query: &[i8]) -> Option<f32> {
        let slot = self.slot_of_document.first(document)? as usize;
        let vector = self.values.get(slot * query.len()..(slot + 1) * query.len())?;
        Some(dot(vector, query) / self.lengths[slot])
    }
}

/// Segments never change, so their vectors are decoded once.
#[derive(Default)]
pub(crate) struct VectorCache(HashMap<SegmentId, Option<SegmentVectors>>);

impl VectorCache {
    /// The documents that `among` selects with the greatest cosines, best first.
    pub(crate) fn nearest(
        &mut self,
        searcher: &Searcher,
        among: &dyn Query,
        query: &[f32],
        limit: usize,
    ) -> tantivy::Result<Vec<(f32, DocAddress)>> {
        self.follow(searcher)?;
        let query = quantize(query);
        let query_length = length(&query);
        let selection = among.weight(EnableScoring::disabled_from_searcher(searcher))?;

        let mut scored = Vec::new();
        for (ordinal, segment) in (0..).zip(searcher.segment_readers()) {
            let Some(vectors) = &self.0[&segment.segment_id()] else { continue };
            selection.for_each_no_score(segment, &mut |documents| {
                for &document in documents.iter().filter(|&&id| !segment.is_deleted(id)) {
                    if let Some(projection) = vectors.projection(document, &query) {
                        scored
                            .push((projection / query_length, DocAddress::new(ordinal, document)));
                    }
                }
            })?;
        }

        let best_first = |a: &(f32, DocAddress), b: &(f32, DocAddress)| b.0.total_cmp(&a.0);
        if scored.len() > limit {
            scored.select_nth_unstable_by(limit, best_first);
            scored.truncate(limit);
        }
        scored.sort_by(best_first);
        Ok(scored)
    }

    fn follow(&mut self, searcher: &Searcher) -> tantivy::Result<()> {
        let mut known = std::mem::take(&mut self.0);
        for segment in searcher.segment_readers() {
            let vectors = match known.remove(&segment.segment_id()) {
                Some(vectors) => vectors,
                None => SegmentVectors::load(segment)?,
            };
            self.0.insert(segment.segment_id(), vectors);
        }
        Ok(())
    }
}
