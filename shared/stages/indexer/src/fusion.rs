//! Makes one ranking of a search by words and a search by vector. It needs nothing but their
//! hits, so it works the same on every search service.
//!
//! The constants are customary ones, and are fitted to no collection.

use std::collections::BTreeMap;

use tidemark_ports::{Chunk, ScoredChunk};

/// How far down each ranking a hybrid search looks, at least.
pub(crate) const DEPTH: usize = 100;
/// The best hits, whose mean vector is added to the query's (Rocchio's feedback).
const FEEDBACK_HITS: usize = 3;
/// The nearest other hits, whose scores are half of a hit's own (score regularization).
const NEIGHBOURS: usize = 5;

pub(crate) struct Ranked {
    pub chunk: Chunk,
    pub score: f32,
    /// The cosine with the query as it was asked.
    pub similarity: Option<f32>,
}

struct Candidate {
    hit: Ranked,
    vector: Option<Vec<f32>>,
    /// What its words earn of the score, which is up to a half.
    for_words: f32,
}

/// Best first, as both rankings are. With no `query` vector the words alone decide, and
/// hits that come without their vectors are ranked by the sum of their two scores.
pub(crate) fn fuse(
    by_words: Vec<ScoredChunk>,
    by_vector: Vec<ScoredChunk>,
    query: Option<&[f32]>,
) -> Vec<Ranked> {
    let mut candidates = gather(by_words, by_vector, query);
    rank(&mut candidates, |candidate| candidate.hit.similarity);
    let Some(feedback) = feedback(&candidates) else {
        return candidates.into_iter().map(|candidate| candidate.hit).collect();
    };
    let first = candidates[0].hit.chunk.id.clone();

    rank(&mut candidates, |Candidate { hit, vector, .. }| {
        Some(hit.similarity? + dot(vector.as_ref()?, &feedback))
    });
    let supported = with_support(&candidates);
    let mut hits = Vec::new();
    for (Candidate { hit, for_words, .. }, score) in candidates.into_iter().zip(supported) {
        // A rare word, such as an error code, is found in chunks that are like no other hit.
        hits.push(Ranked { score: score.max(for_words), ..hit });
    }

    // A query that names one document must find it first, however many others are alike.
    let (mut first, mut others): (Vec<_>, Vec<_>) =
        hits.into_iter().partition(|hit| hit.chunk.id == first);
    others.sort_by(|a, b| b.score.total_cmp(&a.score));
    if let (Some(first), Some(second)) = (first.first_mut(), others.first()) {
        first.score = first.score.max(second.score.next_up());
    }
    first.extend(others);
    first
}

/// Each chunk once, taken from the two rankings in turn. That is the order of equal scores.
fn gather(
    by_words: Vec<ScoredChunk>,
    by_vector: Vec<ScoredChunk>,
    query: Option<&[f32]>,
) -> Vec<Candidate> {
    // If fewer match, the ranking goes on with the chunks that have none of the words.
    let zero = by_words.get(DEPTH - 1).map_or(0.0, |hit| hit.score);
    let best = by_words.first().map_or(0.0, |hit| hit.score);
    let mut found = BTreeMap::new();
    for (place, ScoredChunk { chunk, score, vector }) in by_words.into_iter().enumerate() {
        let similarity = query.zip(vector.as_deref()).map(|(query, vector)| dot(query, vector));
        let (id, for_words) = (chunk.id.clone(), share(score, zero, best));
        let hit = Ranked { chunk, score: 0.0, similarity };
        found.insert(id, (2 * place, Candidate { hit, vector, for_words }));
    }
    for (place, ScoredChunk { chunk, score, vector }) in by_vector.into_iter().enumerate() {
        let (turn, candidate) = found.entry(chunk.id.clone()).or_insert_with(|| {
            let hit = Ranked { chunk, score: 0.0, similarity: None };
            (usize::MAX, Candidate { hit, vector, for_words: 0.0 })
        });
        (*turn, candidate.hit.similarity) = ((*turn).min(2 * place + 1), Some(score));
    }
    let mut found = Vec::from_iter(found.into_values());
    found.sort_by_key(|(turn, _)| *turn);
    found.into_iter().map(|(_, candidate)| candidate).collect()
}

/// Sorts by the sum of what words and `closeness` earn.
fn rank(candidates: &mut [Candidate], closeness: impl Fn(&Candidate) -> Option<f32>) {
    let values = Vec::from_iter(candidates.iter().map(closeness));
    let mut closest = Vec::from_iter(values.iter().flatten().copied());
    closest.sort_by(|a, b| b.total_cmp(a));
    closest.truncate(DEPTH);
    for (candidate, value) in candidates.iter_mut().zip(values) {
        let earned = |value| share(value, closest[closest.len() - 1], closest[0]);
        candidate.hit.score = candidate.for_words + value.map_or(0.0, earned);
    }
    candidates.sort_by(|a, b| b.hit.score.total_cmp(&a.hit.score));
}

/// From nothing at `zero` to a half at `best`. Unlike a rank, it keeps the size of a lead.
fn share(value: f32, zero: f32, best: f32) -> f32 {
    if value >= best { 0.5 } else { ((value - zero) / (best - zero)).max(0.0) / 2.0 }
}

/// The mean vector of the best hits that have one.
fn feedback(ranked: &[Candidate]) -> Option<Vec<f32>> {
    let vectors = ranked.iter().filter_map(|candidate| candidate.vector.as_ref());
    let vectors = Vec::from_iter(vectors.take(FEEDBACK_HITS));
    let mean = |at| vectors.iter().filter_map(|it| it.get(at)).sum::<f32>() / vectors.len() as f32;
    Some((0..vectors.first()?.len()).map(mean).collect())
}

/// Each score's mean with that of its neighbours. Hits below [`DEPTH`] give and get no support.
fn with_support(ranked: &[Candidate]) -> Vec<f32> {
    let mut neighbours = vec![Vec::new(); ranked.len()];
    for (a, first) in ranked.iter().enumerate().take(DEPTH) {
        for (b, second) in ranked[..a].iter().enumerate() {
            let Some((one, other)) = first.vector.as_ref().zip(second.vector.as_ref()) else {
                continue;
            };
            let cosine = dot(one, other).max(0.0);
            neighbours[a].push((cosine, second.hit.score));
            neighbours[b].push((cosine, first.hit.score));
        }
    }
    let supported = |(candidate, mut near): (&Candidate, Vec<(f32, f32)>)| {
        near.sort_by(|a, b| b.0.total_cmp(&a.0));
        near.truncate(NEIGHBOURS);
        let weight: f32 = near.iter().map(|(cosine, _)| cosine).sum();
        let support: f32 = near.iter().map(|(cosine, score)| cosine * score).sum();
        (candidate.hit.score + support / weight.max(f32::MIN_POSITIVE)) / 2.0
    };
    ranked.iter().zip(neighbours).map(supported).collect()
}

/// In eight sums, since the compiler may not reorder one to use vector instructions.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).chain(sums).sum()
}
