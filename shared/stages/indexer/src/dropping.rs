//! Removes an index from the search service, and what the lake keeps for it.

use tidemark_lake::Lake;
use tidemark_ports::Result;

use crate::Indexer;
use crate::cursors::Cursors;
use crate::dead_letters::DeadLetters;
use crate::state::State;
use crate::state_file::StateFile;
use crate::vector_debt::VectorDebt;

impl Indexer {
    /// The indexes that a lake has, whatever its config says.
    pub async fn names(lake: &Lake) -> Result<Vec<String>> {
        StateFile::names(lake).await
    }

    /// The chunks of all its generations.
    pub async fn stored_chunks(&self, name: &str) -> Result<u64> {
        let mut chunks = 0;
        for generation in StateFile::new(&self.lake, name).read().await?.generations() {
            chunks += self.search_index.count(&generation.name).await?;
        }
        Ok(chunks)
    }

    /// Its state goes last, so that a second run finds what the first has left.
    pub async fn drop_index(&self, name: &str) -> Result<()> {
        let (file, now) = (StateFile::new(&self.lake, name), self.lake.clock().now());
        let retire_all = |state: &mut State| {
            state.evict(now);
            let generations = [state.serving.take(), state.building.take()].into_iter().flatten();
            state.retired.extend(generations.map(|generation| generation.name));
            state.retired.clone()
        };
        for generation in file.update(retire_all).await? {
            self.search_index.remove(&generation).await?;
            DeadLetters::new(&self.lake, &generation).clear().await?;
            VectorDebt::new(&self.lake, &generation).clear().await?;
        }
        self.lake.store().delete(&[Cursors::url(&self.lake, name), file.url]).await
    }
}
