//! A search index and a model that do no more than keeping an index equal to its table needs.

use async_trait::async_trait;
use jiff::SignedDuration;
use tidemark_ports::{
    Chunk, Embedder, Embedding, EmbeddingModel, Error, IndexEntry, IndexQuery, Language, Result,
    ScoredChunk, SearchIndex, Unwritten,
};

use super::{Call, Process, State};

#[async_trait]
impl Embedder for Process {
    fn model(&self) -> EmbeddingModel {
        EmbeddingModel { name: "sim".into(), dimensions: 2 }
    }

    fn concurrency(&self) -> usize {
        4
    }

    async fn embed(&self, _: &str) -> Result<Embedding> {
        self.call(Call::Read, |_| Embedding::Vector(vec![1.0, 0.0])).await
    }
}

#[async_trait]
impl SearchIndex for Process {
    fn visibility_delay(&self) -> SignedDuration {
        SignedDuration::ZERO
    }

    async fn exists(&self, index: &str) -> Result<bool> {
        let index = index.to_owned();
        self.call(Call::Read, move |state| state.indexes.contains_key(&index)).await
    }

    async fn create(&self, index: &str, _: usize, _: Language) -> Result<()> {
        let index = index.to_owned();
        self.call(Call::Read, move |state| _ = state.indexes.entry(index.clone()).or_default())
            .await
    }

    async fn remove(&self, index: &str) -> Result<()> {
        let index = index.to_owned();
        self.call(Call::Read, move |state| _ = state.indexes.remove(&index)).await
    }

    async fn write(
        &self,
        index: &str,
        deletes: &[String],
        puts: &[IndexEntry],
    ) -> Result<Vec<Unwritten>> {
        let (index, deletes, puts) = (index.to_owned(), deletes.to_vec(), puts.to_vec());
        let write = move |state: &mut State| {
            let chunks = state.indexes.get_mut(&index)?;
            deletes.iter().for_each(|id| _ = chunks.remove(id));
            chunks.extend(puts.iter().map(|put| (put.chunk.id.clone(), put.chunk.clone())));
            Some(Vec::new())
        };
        self.call(Call::Read, write).await?.ok_or_else(|| Error::failed("there is no such index"))
    }

    async fn search(&self, _: &str, _: IndexQuery<'_>) -> Result<Option<Vec<ScoredChunk>>> {
        Err(Error::failed("nobody searches in this world"))
    }

    async fn count(&self, index: &str) -> Result<u64> {
        let index = index.to_owned();
        self.call(Call::Read, move |state| {
            state.indexes.get(&index).map_or(0, |all| all.len() as u64)
        })
        .await
    }

    async fn scan(&self, index: &str, visit: &mut (dyn FnMut(Chunk) + Send)) -> Result<()> {
        let index = index.to_owned();
        let chunks = self.call(Call::Read, move |state| state.indexes.get(&index).cloned()).await?;
        chunks.unwrap_or_default().into_values().for_each(visit);
        Ok(())
    }
}
