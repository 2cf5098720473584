//! Vectors of one byte a dimension.

use tantivy::{DocId, SegmentReader};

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

pub(crate) struct QueryVector {
    values: Vec<i8>,
    length: f32,
}

impl QueryVector {
    pub(crate) fn new(vector: &[f32]) -> Self {
        let values = quantize(vector);
        Self { length: length(&values), values }
    }
}

/// One segment's distinct vectors, back to back. Each is named by its slot.
#[derive(Default)]
pub(crate) struct SegmentVectors {
    dimensions: usize,
    values: Vec<i8>,
    lengths: Vec<f32>,
    /// Grouped by slot. A slot's group is between its entry of `starts` and the next.
    documents: Vec<DocId>,
    starts: Vec<u32>,
    /// By document.
    slots: Vec<Option<u32>>,
}

impl SegmentVectors {
    pub(crate) fn load(segment: &SegmentReader) -> tantivy::Result<Self> {
        let mut vectors = Self::default();
        let Some(column) = segment.fast_fields().bytes(VECTOR_FIELD)? else { return Ok(vectors) };
        let mut stream = column.dictionary().stream()?;
        while stream.advance() {
            let start = vectors.values.len();
            vectors.dimensions = stream.key().len();
            vectors.values.reserve_exact(column.num_terms() * vectors.dimensions - start);
            vectors.values.extend(stream.key().iter().map(|byte| byte.cast_signed()));
            vectors.lengths.push(length(&vectors.values[start..]));
        }

        let slot_of = |document| column.ords().first(document).map(|slot| slot as u32);
        vectors.slots = (0..segment.max_doc()).map(slot_of).collect();
        let with_slot = |document| Some((vectors.slots[document as usize]?, document));
        let mut by_slot: Vec<_> = (0..segment.max_doc()).filter_map(with_slot).collect();
        by_slot.sort_unstable();
        let start = |slot| by_slot.partition_point(|(earlier, _)| *earlier < slot) as u32;
        vectors.starts = (0..=vectors.count() as u32).map(start).collect();
        vectors.documents = by_slot.iter().map(|(_, document)| *document).collect();
        Ok(vectors)
    }

    pub(crate) fn count(&self) -> usize {
        self.lengths.len()
    }

    pub(crate) fn documents(&self, slot: u32) -> &[DocId] {
        let slot = slot as usize;
        &self.documents[self.starts[slot] as usize..self.starts[slot + 1] as usize]
    }

    pub(crate) fn unit_vector_of(&self, document: DocId) -> Option<Vec<f32>> {
        let slot = (*self.slots.get(document as usize)?)?;
        let length = self.lengths[slot as usize];
        Some(self.vector(slot).iter().map(|value| f32::from(*value) / length).collect())
    }

    pub(crate) fn cosine_to(&self, query: &QueryVector, slot: u32) -> f32 {
        dot(self.vector(slot), &query.values) / (self.lengths[slot as usize] * query.length)
    }

    pub(crate) fn cosine_between(&self, a: u32, b: u32) -> f32 {
        dot(self.vector(a), self.vector(b)) / (self.lengths[a as usize] * self.lengths[b as usize])
    }

    fn vector(&self, slot: u32) -> &[i8] {
        &self.values[slot as usize * self.dimensions..][..self.dimensions]
    }
}
