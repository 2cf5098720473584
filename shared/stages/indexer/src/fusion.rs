//! Reciprocal rank fusion. Done here, it works the same on every search service.

use std::collections::BTreeMap;

use tidemark_ports::ScoredChunk;

/// The customary value. It keeps one first place from outweighing two good ones.
const DAMPING: f32 = 60.0;

/// Best first. Each ranking is too.
pub(crate) fn fuse(rankings: Vec<Vec<ScoredChunk>>) -> Vec<ScoredChunk> {
    let mut fused = BTreeMap::new();
    for ranking in rankings {
        for (above, ScoredChunk { chunk, vector, .. }) in ranking.into_iter().enumerate() {
            let hit =
                fused.entry(chunk.id.clone()).or_insert(ScoredChunk { chunk, score: 0.0, vector });
            hit.score += 1.0 / (DAMPING + 1.0 + above as f32);
        }
    }
    let mut hits: Vec<_> = fused.into_values().collect();
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits
}
