//! Keeps deleted and outdated text out of the generation that answers while another is built.

use std::collections::BTreeSet;
use std::mem::take;

use futures::TryStreamExt;
use jiff::{SignedDuration, Timestamp};
use tidemark_lake::Table;
use tidemark_ports::Chunk;

use crate::batch::Batch;
use crate::digest::Digest;
use crate::lease::Stop;
use crate::recipe::Recipe;
use crate::row::{row_of, text_digest};
use crate::run::Run;
use crate::source::Source;
use crate::state::{Condition, Generation, Rows};

const SHORTEST_TURN: SignedDuration = SignedDuration::from_secs(5);

impl Run<'_> {
    /// Called between the batches of a build that is reading `built_from`.
    pub(crate) async fn pause_for_predecessor(&mut self, built_from: &Table) -> Result<(), Stop> {
        let lake = &self.indexer.lake;
        if lake.clock().now() < self.next_pause {
            return Ok(());
        }
        let Some(table) = Table::load(lake, built_from.name(), Some(built_from)).await? else {
            return Ok(());
        };
        self.is_overtaken |= table.metadata_location() != built_from.metadata_location();
        self.update_predecessor(&table).await
    }

    /// The build then has at least as long a turn as this took.
    pub(crate) async fn update_predecessor(&mut self, table: &Table) -> Result<(), Stop> {
        let (Some(old), Some(new)) = (self.state.serving.clone(), self.state.building.clone())
        else {
            return Ok(());
        };
        let clock = self.indexer.lake.clock();
        let started = clock.now();
        self.next_pause = Timestamp::MAX;
        match self.follow_or_sweep(table, &old, &new.recipe).await {
            // A broken index may be the very reason for the build.
            Err(Stop::IndexLost) => {}
            Err(Stop::Failed(error)) => {
                tracing::warn!(index = self.index.name, "the old generation is behind: {error}");
                self.lease.abandon_writes().await?;
            }
            outcome => outcome?,
        }
        self.next_pause = clock.now() + clock.now().duration_since(started).max(SHORTEST_TURN);
        Ok(())
    }

    async fn follow_or_sweep(
        &mut self,
        table: &Table,
        old: &Generation,
        successor: &Recipe,
    ) -> Result<(), Stop> {
        let metadata = table.metadata();
        if matches!(old.condition, Condition::Swept(_))
            || !old.recipe.can_read(metadata)
            || !old.can_step_through(metadata)
        {
            return self.sweep(table, old, successor).await;
        }
        // Rows that come now may fill a column that the recipe does not read.
        let last_column_id = metadata.last_column_id();
        self.record(&old.name, |old| old.recipe.last_column_id = last_column_id).await?;
        let source = Source::new(&self.indexer.lake, table, &old.recipe)?;
        self.follow(&source, &old.name).await?;
        self.repair(&source, &old.name).await
    }

    /// Compares the whole generation with the table, and deletes the rows that are not live.
    async fn sweep(
        &mut self,
        table: &Table,
        old: &Generation,
        successor: &Recipe,
    ) -> Result<(), Stop> {
        let swept = Condition::Swept(table.metadata().current_snapshot_id());
        if old.condition == swept && table.metadata().current_snapshot().is_some() {
            return Ok(());
        }
        // Ids come from the columns, so once those have changed only the text can be compared.
        let has_same_ids = old.recipe.can_read(table.metadata());
        let recipe = if has_same_ids { &old.recipe } else { successor };
        let recipe = Recipe { chunk_size: old.recipe.chunk_size, ..recipe.clone() };
        let identity = |chunk: &Chunk| {
            if has_same_ids { Digest::of(&[&chunk.id]) } else { text_digest(chunk) }
        };

        let mut live = BTreeSet::new();
        let source = Source::new(&self.indexer.lake, table, &recipe)?;
        let mut rows = source.live_rows(table.metadata().current_snapshot_id()).await?;
        while let Some(row) = rows.try_next().await? {
            self.lease.carry_on().await?;
            live.extend(row.chunks(recipe.chunk_size).iter().map(identity));
        }

        self.record(&old.name, |old| old.condition = Condition::Swept(None)).await?;
        self.lease.wait_until(old.visible_at()).await?;
        let (mut held, mut stale) = (Rows::new(), BTreeSet::new());
        let mut compare = |chunk: Chunk| {
            let Some(row) = row_of(&chunk.id) else { return };
            let count = held.entry(row).or_default();
            *count = (chunk.number + 1).max(*count);
            stale.extend((!live.contains(&identity(&chunk))).then_some(row));
        };
        self.indexer.search_index.scan(&old.name, &mut compare).await?;

        let mut batch = Batch::default();
        for row in stale {
            batch.delete([(row, held[&row])]);
            if batch.is_full() {
                self.deliver(old, None, take(&mut batch)).await?;
            }
        }
        self.deliver(old, None, batch).await?;
        self.record(&old.name, |old| old.condition = swept).await
    }
}
