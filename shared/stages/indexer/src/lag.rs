//! How far an index is behind its table. It needs neither the model nor the search service.

use iceberg::spec::Operation;
use jiff::Timestamp;
use tidemark_config::IndexConfig;
use tidemark_lake::Lake;
use tidemark_ports::Result;

use crate::state_file::StateFile;
use crate::vector_debt::VectorDebt;

/// Of the generation that answers searches.
#[derive(Debug, Default)]
pub struct Lag {
    pub is_built: bool,
    pub watermark: Option<Timestamp>,
    /// The table's commits that it does not hold in full.
    pub snapshots: usize,
    /// When the oldest of them was made.
    pub since: Option<Timestamp>,
    /// At most so many chunks, of it or else of its successor, were written without their vectors.
    pub awaiting_vectors: u64,
    pub awaiting_vectors_since: Option<Timestamp>,
}

impl Lag {
    pub async fn read(lake: &Lake, index: &IndexConfig) -> Result<Self> {
        let state = StateFile::new(lake, &index.name).read().await?;
        let Some(table) = lake.load_table(&index.table).await? else { return Ok(Self::default()) };
        let generation = state.answering().filter(|it| it.recipe.table_uuid == table.uuid());
        let cursor = generation.and_then(|generation| generation.cursor);
        let ahead = table.history().into_iter().rev().take_while(|it| Some(it.id) != cursor);
        // A compaction changes no row, and sends no notice.
        let changes: Vec<_> = ahead.filter(|it| it.operation != Operation::Replace).collect();
        let debtor = state.generations().find(|generation| generation.awaits_vectors());
        let awaiting_vectors = match debtor {
            Some(debtor) => VectorDebt::new(lake, &debtor.name).chunks().await?,
            None => 0,
        };
        Ok(Self {
            is_built: generation.is_some(),
            watermark: generation.and_then(|generation| generation.watermark(Timestamp::MAX)),
            snapshots: changes.len(),
            since: changes.iter().map(|snapshot| snapshot.committed_at).min(),
            awaiting_vectors,
            awaiting_vectors_since: debtor.and_then(|debtor| debtor.awaits_vectors_since),
        })
    }
}
