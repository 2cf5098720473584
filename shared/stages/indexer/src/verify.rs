//! Compares an index with its table.

use std::collections::BTreeMap;

use serde::Serialize;
use tidemark_config::IndexConfig;
use tidemark_ports::{Chunk, Result};

use crate::dead_letters::DeadLetters;
use crate::digest::Digest;
use crate::lead_in::own_text;
use crate::recipe::Recipe;
use crate::source::Source;
use crate::state::Generation;
use crate::state_file::StateFile;
use crate::{Indexer, RefusedChunk};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Verdict {
    /// How many the index holds.
    pub chunks: u64,
    /// Chunks of live rows that the index lacks, dead letters aside.
    pub missing: u64,
    /// Chunks in the index that no live row has.
    pub stale: u64,
    /// Chunks of live rows that the model or the service would not take.
    pub refused: Vec<RefusedChunk>,
}

impl Verdict {
    pub fn is_equal(&self) -> bool {
        self.missing == 0 && self.stale == 0
    }
}

impl Indexer {
    /// Compares every chunk that answers searches with the table's current snapshot.
    pub async fn verify(&self, index: &IndexConfig) -> Result<Verdict> {
        let state = StateFile::new(&self.lake, &index.name).read().await?;
        let expected = self.expected_chunks(index).await?;
        let Some(generation) = state.answering() else {
            return Ok(Verdict { missing: expected.len() as u64, ..Verdict::default() });
        };

        let clock = self.lake.clock();
        let may_lag = generation.time_to_visible(clock.now()).is_positive();
        let verdict = self.compare(generation, expected.clone()).await?;
        if verdict.is_equal() || !may_lag {
            return Ok(verdict);
        }
        clock.sleep(generation.time_to_visible(clock.now())).await;
        self.compare(generation, expected).await
    }

    /// Waits until searches show the last sync, and counts the chunks.
    pub async fn count_chunks(&self, index: &IndexConfig) -> Result<u64> {
        let state = StateFile::new(&self.lake, &index.name).read().await?;
        let Some(generation) = state.answering() else { return Ok(0) };
        let clock = self.lake.clock();
        clock.sleep(generation.time_to_visible(clock.now())).await;
        self.search_index.count(&generation.name).await
    }

    async fn expected_chunks(&self, index: &IndexConfig) -> Result<BTreeMap<String, Digest>> {
        let mut expected = BTreeMap::new();
        let expect = |chunk: Chunk| _ = expected.insert(chunk.id.clone(), content_of(&chunk));
        self.visit_live_chunks(index, expect).await?;
        Ok(expected)
    }

    pub(crate) async fn visit_live_chunks(
        &self,
        index: &IndexConfig,
        visit: impl FnMut(Chunk),
    ) -> Result<()> {
        let Some(table) = self.lake.load_table(&index.table).await? else { return Ok(()) };
        let recipe = Recipe::new(index, table.metadata(), self.embedder.model())?;
        Source::new(&self.lake, &table, &recipe)?.visit_live_chunks(visit).await
    }

    async fn compare(
        &self,
        generation: &Generation,
        mut unseen: BTreeMap<String, Digest>,
    ) -> Result<Verdict> {
        let mut refused = DeadLetters::new(&self.lake, &generation.name).list().await?;
        refused.retain(|letter| unseen.contains_key(&letter.id));

        let (mut chunks, mut stale) = (0, 0);
        let mut check = |chunk: Chunk| {
            chunks += 1;
            if unseen.get(&chunk.id) == Some(&content_of(&chunk)) {
                unseen.remove(&chunk.id);
            } else {
                stale += 1;
            }
        };
        self.search_index.scan(&generation.name, &mut check).await?;
        for letter in refused.iter().filter(|letter| !letter.is_indexed) {
            unseen.remove(&letter.id);
        }
        Ok(Verdict { chunks, missing: unseen.len() as u64, stale, refused })
    }
}

fn content_of(chunk: &Chunk) -> Digest {
    Digest::of(&[&chunk.key, &chunk.number.to_string(), own_text(&chunk.text), &chunk.fields])
}
